"""Speed and fault benchmarks of the HTTP service. They talk only to processes that they start, on loopback."""

"""Score tools for a turn: embeddings and keywords, weighed by a small trained ranker."""

"""An LLM proxy that routes the tools of each request, and answers `find_tools` itself."""

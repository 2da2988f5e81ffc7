"""What a model bills for text, tools and whole requests."""

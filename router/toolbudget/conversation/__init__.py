"""Tool lists that keep the prompt cache from one turn to the next."""

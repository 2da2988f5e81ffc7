"""Lint, trim and collapse tool definitions. Nothing here needs a model, a database or the network."""

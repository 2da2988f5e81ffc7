"""Shares of the context window, records of their use, and alerts when they are overrun."""

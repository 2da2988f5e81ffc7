"""From a ranking to the tools that are sent: trimmed to the budget, and written for a provider."""

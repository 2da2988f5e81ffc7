"""Read descriptions: their sentences and lists, which of them state a rule, and which say nothing new."""

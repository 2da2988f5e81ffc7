"""A whole request made to fit its budget: tools routed, chunks chosen, old turns summarised or dropped."""

"""Score routing on a labelled suite."""

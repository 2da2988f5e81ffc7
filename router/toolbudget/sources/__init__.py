"""Tools from files, folders, stdin and Python objects."""

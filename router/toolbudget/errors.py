"""Every exception that toolbudget raises on purpose."""


class ToolbudgetError(Exception):
    """The root of the tree. Its message is fit to show to a user."""


class InputError(ToolbudgetError, ValueError):
    """The caller's input is at fault: exit code 2 on the command line, 4xx over HTTP."""


class LoadError(InputError):
    """A file or a tool definition cannot be read."""


class LimitError(InputError):
    """The input is past a documented limit of size or nesting."""


class SelectionError(InputError):
    """A name, pin or filter matches nothing, or contradicts another."""


class UnknownModelError(InputError):
    """The model's context window is not known and none was given."""


class ToolCallError(InputError):
    """A model called an unknown tool, or passed arguments that its schema rejects."""


class EncoderError(ToolbudgetError):
    """The embedding model cannot be downloaded, loaded or reached."""


def printable(text: str) -> str:
    """Tool text is untrusted, so it may not drive the terminal."""
    return text if text.isprintable() else "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)

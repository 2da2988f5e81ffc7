"""Every exception that toolbudget raises on purpose."""

import re

# GitHub's runner obeys a line that starts with `::`, and `##[` anywhere. Azure's obeys `##vso[`.
_COMMAND_LINE = re.compile(r"^( *):(?=:)")
_COMMAND = re.compile(r"##(?=(?i:vso)?\[)")
_IN_JSON = re.compile(r"[#\x7f-\x9f](?:(?<!#)|(?=#(?i:vso)?\[))")


class ToolbudgetError(Exception):
    """The root of the tree. Its message is fit to show to a user.

    Example:
        >>> try:
        ...     Router("schemas/examples").route("hi", tool_choice="get_forcast")
        ... except ToolbudgetError as error:
        ...     print(type(error).__name__)
        SelectionError
    """


class InputError(ToolbudgetError, ValueError):
    """The caller's input is at fault: exit code 2 on the command line, 4xx over HTTP.

    Example:
        >>> try:
        ...     Router("schemas/examples").route(messages=[])
        ... except InputError as error:
        ...     print(error)
        give a query, or messages with a user turn
    """


class LoadError(InputError):
    """A file or a tool definition cannot be read.

    Example:
        >>> try:
        ...     load_tools("missing.json")
        ... except LoadError as error:
        ...     print(error)
        missing.json: No such file or directory
    """


class LimitError(InputError):
    """The input is past a documented limit of size or nesting.

    Example:
        >>> schema = {"type": "object"}
        >>> for _ in range(200):
        ...     schema = {"type": "object", "properties": {"inner": schema}}
        >>> try:
        ...     load_tools([{"name": "deep", "inputSchema": schema}])
        ... except LimitError as error:
        ...     print(error)
        tools[0]: nested more than 100 levels deep
    """


class SelectionError(InputError):
    """A name, pin or filter matches nothing, or contradicts another.

    Example:
        >>> try:
        ...     Router("schemas/examples", pinned=["get_forcast"])
        ... except SelectionError as error:
        ...     print(error)
        no tool is named 'get_forcast'; did you mean 'get_forecast'?
    """


class UnknownModelError(InputError):
    """The model's context window is not known and none was given.

    Example:
        >>> try:
        ...     Router("schemas/examples").route("hi", model="home-made")
        ... except UnknownModelError as error:
        ...     print(error)
        the context window of 'home-made' is not known; pass window= or --window
    """


class ToolCallError(InputError):
    """A model called an unknown tool, or passed arguments that its schema rejects.

    Example:
        >>> try:
        ...     Router("schemas/examples").resolve("get_forecast", {})
        ... except ToolCallError as error:
        ...     print(error)
        invalid arguments for web/get_forecast: $: 'city' is a required property
    """


class DoesNotFitError(InputError):
    """What may never be cut from a request is already over its budget.

    Example:
        >>> try:
        ...     fit({"messages": [{"role": "user", "content": "word " * 3_000}]}, window=2_000)
        ... except DoesNotFitError as error:
        ...     print(str(error).partition(":")[0])
        the system prompt takes 0 tokens and the current turn 3,008
    """


class ChatError(ToolbudgetError):
    """The chat model could not be reached, or refused.

    `retry` says whether trying again may help, and `of_prompt` whether another prompt might be answered.

    Example:
        >>> try:
        ...     ChatModel("qwen3", base_url="http://127.0.0.1:8000/not-a-model")("Say hello.")
        ... except ChatError as error:
        ...     print(error.retry)
        False
    """

    def __init__(self, message: str, retry: bool = False, of_prompt: bool = False) -> None:
        super().__init__(message)
        self.retry, self.of_prompt = retry, of_prompt


class EncoderError(ToolbudgetError):
    """The embedding model cannot be downloaded, loaded or reached.

    Example:
        >>> try:
        ...     Router("schemas/examples", encoder="schemas")
        ... except EncoderError as error:
        ...     print(error)
        schemas holds none of onnx/model_quantized.onnx, model_quantized.onnx, onnx/model.onnx, model.onnx
    """


def printable(text: str) -> str:
    """A line of untrusted text that can neither drive a terminal nor command a CI runner."""
    if not text.isprintable():
        text = "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)
    return _COMMAND.sub("## ", _COMMAND_LINE.sub(r"\1: ", text))


def printable_lines(text: str) -> str:
    return "\n".join(map(printable, text.split("\n")))


def printable_json(text: str) -> str:
    """The same for JSON, whose value does not change."""
    return _IN_JSON.sub(lambda found: f"\\u{ord(found[0]):04x}", text)

"""Count a whole request, in any provider's shape."""

import hashlib
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field

from toolbudget.errors import LimitError
from toolbudget.formats.marked import MarkedBody
from toolbudget.formats.request import Request, read_request
from toolbudget.providers.tool_format import FormatName
from toolbudget.tokens.counter import Counter, counter_for
from toolbudget.tokens.marks import Mark, Marks
from toolbudget.tokens.models import prices_of
from toolbudget.tokens.sections import SECTIONS, Sections, Uncounted
from toolbudget.tool import Json, Tool

# An application sends the same tools with every request.
_SPARE_TOOLS_REMEMBERED = 20_000
_remembered: dict[bytes, int] = {}


@dataclass(frozen=True)
class RequestCount:
    """The input tokens of a request. The six sections add up to `total`.

    Example:
        >>> count = count_request({"model": "gpt-4.1", "messages": [{"role": "user", "content": "hi"}]})
        >>> count.total, count.tools
        (8, 0)
    """

    total: int
    system: int
    tools: int
    retrieval: int
    history: int
    user_message: int
    scratch: int
    per_tool: dict[str, int]
    tool_overhead: int
    """The part of `tools` that is paid once, whichever tools there are."""
    uncounted: tuple[Uncounted, ...]
    """Parts that are billed but are not in `total`."""
    high: int
    """The high end of `total`, with an allowance for each uncounted part, and for an open model's host."""
    output_limit: int | None
    model: str | None
    format: FormatName
    method: str
    error: float
    """The expected relative error: half of the recorded bills were nearer than this, and 90% than `error_p90`."""
    error_p90: float
    history_lent: int = field(default=0, compare=False, kw_only=True)
    """Of a fitted request: what the history was let take beyond its share, since no other section needed it."""

    @property
    def sections(self) -> dict[str, int]:
        return {section: getattr(self, section) for section in SECTIONS}

    @property
    def usd_per_1000(self) -> float | None:
        """US dollars for the input of 1,000 such requests, uncached."""
        usd = prices_of(self.model).usd(self.total)
        return None if usd is None else round(usd * 1000, 4)

    def to_dict(self) -> Json:
        return asdict(self) | {"uncounted": list(map(asdict, self.uncounted)), "usd_per_1000": self.usd_per_1000}


def count_request(
    body: object,
    model: str | None = None,
    *,
    retrieval: Iterable[Mark] = (),
    scratch: Iterable[Mark] = (),
    format: FormatName | None = None,
) -> RequestCount:
    """Count `body` as `model` bills it, which by default is the model that the body names.

    `retrieval` and `scratch` mark parts of it: a message's index, `tool:NAME` for that tool's results, `<name>` for
    the text in that tag, or a passage word for word.
    """
    request = read_request(body, format)
    model = model or request.model
    marks = Marks(len(request.messages), retrieval, scratch)
    count = count_with(counter_for(model, request.format.name), request, model, marks)
    marks.check_all_found()
    return count


def count_with(counter: Counter, request: Request, model: str | None, marks: Marks | None = None) -> RequestCount:
    found = Sections(request, counter, marks or Marks(0))
    per_tool: dict[str, int] = {}
    if len(_remembered) > _SPARE_TOOLS_REMEMBERED + len(found.tools):
        _remembered.clear()
    for tool in found.tools:
        per_tool[tool.name] = per_tool.get(tool.name, 0) + _tool_tokens(counter, tool)
    tokens = {section: counter.tokens(found.tallies[section]) for section in SECTIONS}
    overhead = tokens["tools"]
    tokens["tools"] = overhead + sum(per_tool.values())
    total = sum(tokens.values())
    return RequestCount(
        total=total,
        **tokens,
        per_tool=per_tool,
        tool_overhead=overhead,
        uncounted=tuple(found.uncounted),
        high=counter.high(total)
        + counter.host_prompt[bool(found.tools)]
        + sum(part.allowance for part in found.uncounted),
        output_limit=request.output_limit,
        model=model,
        format=request.format.name,
        method=counter.method,
        error=counter.error,
        error_p90=counter.error_p90,
        history_lent=min(tokens["history"], request.body.history_lent) if isinstance(request.body, MarkedBody) else 0,
    )


def _tool_tokens(counter: Counter, tool: Tool) -> int:
    try:
        content = ascii((counter.family, tool.name, tool.description, tool.schema, tool.extras))
        key = hashlib.sha256(content.encode()).digest()
        if (tokens := _remembered.get(key)) is None:
            tokens = _remembered[key] = counter.tool(tool)
    except RecursionError:
        raise LimitError(f"the schema of {tool.name!r:.80} is nested too deeply") from None
    return tokens

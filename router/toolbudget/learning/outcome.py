"""What came of an attempt to learn."""

from collections.abc import Sequence
from dataclasses import dataclass, replace


@dataclass(frozen=True)
class LearnReport:
    """What `Router.learn` found, and whether the router now uses it.

    Example:
        >>> report = Router("schemas/examples").learn([{"query": "brolly?", "needs": [["get_forecast"]]}])
        >>> report.adopted  # one row is too few to tell
        False
    """

    adopted: bool
    rows: int
    """The labelled rows that could be used, or the first calls in usage records."""
    held_out: int
    before: float
    after: float
    """Recall@5 on the held-out rows, or ready@5 on the held-out calls, without this learning and with it."""
    unknown_tools: tuple[str, ...]
    """Names that match no tool, or several. Needs that only they meet, and their calls, were passed over."""
    summary: str


def combined(reports: Sequence[LearnReport]) -> LearnReport:
    """The figures are those of the first that was adopted, and the summary has a line for each."""
    unknown = dict.fromkeys(name for report in reports for name in report.unknown_tools)
    first = next((report for report in reports if report.adopted), reports[0])
    return replace(first, unknown_tools=tuple(unknown), summary="\n".join(report.summary for report in reports))

"""What a catalog was let in with, so that only what is new or has grown fails."""

import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path

from toolbudget.atomic import check_output, write_atomically
from toolbudget.errors import InputError, LoadError
from toolbudget.lint.places import show_pointer
from toolbudget.lint.rule import LintedCatalog, Violation
from toolbudget.lint.size import measure_name
from toolbudget.lint.versioned import read_versioned

BASELINE_VERSION = 1
_LIST = re.compile(r"\[\n[\d\s,]+\]")  # kept on one line, so that a diff shows a line for a finding

Found = tuple[str, Violation]


@dataclass(frozen=True)
class Difference:
    """A tool's tokens then and now; null where it did not exist.

    Example:
        >>> (added,) = diff_tools([Tool("pay")], [Tool("pay"), Tool("cancel")]).tokens
        >>> added.tool, added.before, added.after > 0
        ('cancel', None, True)
    """

    tool: str
    before: int | None
    after: int | None


@dataclass(frozen=True)
class Comparison:
    """The linted servers against the baseline.

    Example:
        >>> since = lint_tools([Tool("cancel"), Tool("pay")], baseline=make_baseline([Tool("cancel")])).baseline
        >>> since.known, [one.tool for one in since.changed]
        (1, ['pay'])
    """

    known: int
    """How many places the baseline let pass."""
    token_difference: int
    changed: list[Difference]


@dataclass(frozen=True)
class Baseline:
    """The findings and sizes that a catalog was let in with. `make_baseline` makes one, and `Baseline.load` reads one.

    Example:
        >>> baseline = make_baseline([Tool("cancel")])
        >>> list(baseline.tools), list(baseline.known)
        (['cancel'], ['missing-description'])
    """

    tools: dict[str, int]
    """Tokens by tool id."""
    known: dict[str, dict[str, list[int]]]
    """By rule and place, the measure of each problem there."""
    counted_as: str = measure_name(None)
    files: dict[str, str] = field(default_factory=dict)
    """By tool id, its file from the baseline's folder. It tells a tool that has gone from one that was not linted."""

    @classmethod
    def of(cls, catalog: LintedCatalog, found: Iterable[Found]) -> "Baseline":
        known: dict[str, dict[str, list[int]]] = {}
        for rule, problem in found:
            known.setdefault(rule, {}).setdefault(_place(rule, problem), []).append(problem.measure)
        return cls(
            {entry.tool.id: entry.tokens for entry in catalog.entries}, known, measure_name(catalog.settings.model)
        )

    def save(self, path: str | Path) -> None:
        check_output(Path(path), "baseline", self.load)
        stored = {"version": BASELINE_VERSION} | json.loads(json.dumps(asdict(self), sort_keys=True))
        rows = json.dumps(stored, indent=2)
        write_atomically(Path(path), f"{_LIST.sub(lambda found: ''.join(found[0].split()), rows)}\n".encode())

    @classmethod
    def load(cls, path: str | Path) -> "Baseline":
        stored = read_versioned(path, "baseline", BASELINE_VERSION)
        try:
            return cls(
                {tool: int(tokens) for tool, tokens in stored["tools"].items()},
                {
                    rule: {place: [int(measure) for measure in measures] for place, measures in places.items()}
                    for rule, places in stored["known"].items()
                },
                str(stored["counted_as"]),
                {tool: str(file) for tool, file in stored.get("files", {}).items()},
            )
        except (KeyError, TypeError, AttributeError, ValueError):
            raise LoadError(
                f"{path}: not a whole baseline; restore it, or remove it and use --update-baseline"
            ) from None

    def check_measure(self, model: str | None) -> None:
        if (now := measure_name(model)) != self.counted_as:
            raise InputError(
                f"the baseline's tools were counted as {self.counted_as!r:.60} and these as {now!r}; "
                "use the --model that it was made with, or write it again with --update-baseline"
            )

    def new_or_grown(self, found: Iterable[Found]) -> Iterator[Found]:
        seen: Counter[tuple[str, str]] = Counter()
        for rule, problem in found:
            place = _place(rule, problem)
            measures = self.known.get(rule, {}).get(place, [])[seen[rule, place] :]
            seen[rule, place] += 1
            if measures and problem.measure <= measures[0]:
                continue
            before = self.tools.get(problem.entry.tool.id) if rule == "tool-too-large" else None
            before = measures[0] if measures else before
            note = "new" if before is None else f"{problem.measure - before:+,} from {before:,}"
            yield rule, replace(problem, message=f"{problem.message} ({note} since the baseline)")

    def compare(self, catalog: LintedCatalog, known: int) -> Comparison:
        now = {entry.tool.id: entry.tokens for entry in catalog.entries}
        # A hook lints only the files that changed, and the tools of the others have not gone.
        then = {
            key: tokens
            for key, tokens in self.tools.items()
            if key in now or (key.rpartition("/")[0] or None) in catalog.by_server
        }
        changed = [Difference(key, then.get(key), now.get(key)) for key in then | now if then.get(key) != now.get(key)]
        changed.sort(key=lambda one: -abs((one.after or 0) - (one.before or 0)))
        return Comparison(known, sum(now.values()) - sum(then.values()), changed)


def _place(rule: str, problem: Violation) -> str:
    """Never a line, which every edit above it would move. The share is the catalog's, whichever tool is largest."""
    return "*" if rule == "over-share" else f"{problem.entry.tool.id} {show_pointer(problem.pointer)}"

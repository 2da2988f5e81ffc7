"""Find siblings: tools of one server that do the same kind of thing with mostly the same parameters."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property

from toolbudget.lint.collapse.effects import effect_of, find_verb
from toolbudget.lint.words import split_words, stem, stems
from toolbudget.tool import Tool
from toolbudget.walk import properties

MAX_MODES = 8
_OPEN_FAMILIES = 20  # how many a tool is tried against, which keeps the search linear


@dataclass(frozen=True, eq=False)
class _Candidate:
    tool: Tool
    kind: Hashable
    """All that siblings must share: server, shape, tags, and the name up to its verb."""
    nouns: tuple[str, ...]
    parameters: frozenset[str]

    @cached_property
    def words(self) -> frozenset[str]:
        return stems(self.tool.description[:500])


def find_families(tools: Iterable[Tool]) -> Iterator[list[Tool]]:
    """The result does not depend on the order of `tools`."""
    candidates = sorted(_candidates(tools), key=lambda one: (len(one.parameters), sorted(one.parameters), one.tool.id))
    # First the actions on one thing (update_issue_*), then one action on several things (create_*).
    # Where the bare verb is a tool (git_diff), the longer names are its forms (git_diff_staged).
    bare = {one.kind for one in candidates if not one.nouns}
    by_thing = _cluster(candidates, lambda one: (one.kind, one.kind in bare or one.nouns[0]), _share_parameters)
    left = [family[0] for family in by_thing if len(family) == 1]
    for family in (*by_thing, *_cluster(left, lambda one: one.kind, _are_variants)):
        if len(family) > 1:
            yield [one.tool for one in family]


def _candidates(tools: Iterable[Tool]) -> Iterator[_Candidate]:
    kinds: dict[Hashable, list[_Candidate]] = defaultdict(list)
    for tool in tools:
        if (at := find_verb(tool)) >= 0:
            words = [stem(word) for word in split_words(tool.name)]
            nouns = tuple(word for word in words[at + 1 :] if word not in ("a", "an", "the"))
            kind = (tool.server, tool.format, frozenset(tool.tags), tuple(words[: at + 1]))
            kinds[kind].append(_Candidate(tool, kind, nouns, frozenset(properties(tool.schema))))
    # Judging a tool is the slow part, and one that shares too few parameters with any other needs no judging.
    for alike in kinds.values():
        uses = Counter(name for one in alike for name in one.parameters)
        for one in alike if alike[1:] else ():
            may_fit = 2 * sum(uses[name] > 1 for name in one.parameters) >= len(one.parameters)
            if may_fit and effect_of(one.tool) in ("read", "write"):
                yield one


def _cluster(
    candidates: list[_Candidate], key: Callable[[_Candidate], Hashable], fits: Callable[[_Candidate, _Candidate], bool]
) -> list[list[_Candidate]]:
    buckets: dict[Hashable, list[list[_Candidate]]] = defaultdict(list)
    for one in candidates:
        families = buckets[key(one)]
        for family in families[-_OPEN_FAMILIES:]:
            if len(family) < MAX_MODES and all(fits(one, other) for other in family):
                family.append(one)
                break
        else:
            families.append([one])
    return [family for families in buckets.values() for family in families]


def _overlap(first: frozenset[str], second: frozenset[str]) -> float:
    return len(first & second) / max(len(first), len(second)) if first or second else 1.0


def _share_parameters(first: _Candidate, second: _Candidate) -> bool:
    return _overlap(first.parameters, second.parameters) >= 0.5


def _are_variants(first: _Candidate, second: _Candidate) -> bool:
    if len(first.parameters & second.parameters) < 2 or _overlap(first.parameters, second.parameters) < 0.6:
        return False
    return first.nouns[-1:] == second.nouns[-1:] or _overlap(first.words, second.words) >= 0.7

"""Find the bundled example requests for a tool, whatever its user called the server."""

import json
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, lru_cache

from toolbudget.ranking.weights import DATA
from toolbudget.ranking.words import split_name, terms
from toolbudget.tool import Tool
from toolbudget.walk import properties

_ALIKE = 0.6  # overlap of signatures that settles it alone
_ALIKE_AMONG_SIBLINGS = 0.25  # ... and that does when the tool has the bundled one's siblings too
_SIBLINGS = 4


@dataclass(frozen=True)
class _Known:
    server: str
    server_size: int
    signature: frozenset[int]
    examples: tuple[str, ...]


def signature(tool: Tool) -> frozenset[int]:
    """Hashed words of the description and parameter names, which tell a tool from a namesake."""
    words = terms(tool.description[:200]) + terms(" ".join(list(map(str, properties(tool.schema)))[:12]))
    return frozenset(term % 2**16 for term in words)


def bundled_examples(tools: Sequence[Tool]) -> list[tuple[str, ...]]:
    namesakes = [_namesakes(tool.name) for tool in tools]
    siblings = Counter((tool.server, one.server) for tool, known in zip(tools, namesakes, strict=True) for one in known)
    return [_choose(tool, known, siblings) if known else () for tool, known in zip(tools, namesakes, strict=True)]


def _choose(tool: Tool, namesakes: Sequence[_Known], siblings: Counter[tuple[str | None, str]]) -> tuple[str, ...]:
    own = signature(tool)
    label = _squash(f"{tool.server or ''} {tool.name}")

    def evidence(known: _Known) -> float:
        overlap = len(own & known.signature) / max(3, (len(own) + len(known.signature)) / 2)
        has_siblings = siblings[tool.server, known.server] >= max(2, min(_SIBLINGS, known.server_size))
        is_named = _squash(known.server) in label
        return overlap + (_ALIKE - _ALIKE_AMONG_SIBLINGS) * (has_siblings + is_named)

    best = max(namesakes, key=evidence)
    return best.examples if evidence(best) >= _ALIKE else ()


@lru_cache(maxsize=200_000)
def _namesakes(name: str) -> tuple[_Known, ...]:
    """Clients put their own prefix before a name, as in `mcp__work__create_issue`."""
    for separator in (None, "__", ".", "/", ":", "_", "-"):
        bare = name.rpartition(separator)[2] if separator == "__" else name.split(separator, 1)[-1]
        if known := _bundle().get(_squash(bare)):
            return tuple(known)
    return ()


def _squash(name: str) -> str:
    return split_name(name).replace(" ", "")


@cache
def _bundle() -> dict[str, list[_Known]]:
    by_name: dict[str, list[_Known]] = {}
    for server, tools in json.loads((DATA / "examples.json").read_bytes()).items():
        for name, tool in tools.items():
            known = _Known(server, len(tools), frozenset(tool["signature"]), tuple(tool["examples"]))
            by_name.setdefault(_squash(name), []).append(known)
    return by_name

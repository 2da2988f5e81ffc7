"""Merge sibling tools into one with a `mode` parameter."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

from toolbudget.catalog import Catalog
from toolbudget.lint.collapse.families import find_families
from toolbudget.lint.collapse.mapping import CollapseMap, Group, Member
from toolbudget.lint.collapse.merge import TakenNames, can_merge, merge, mode_parameter, name_family
from toolbudget.lint.size import DEFAULT_MAX_TOOL_TOKENS, tool_tokens
from toolbudget.lint.trim import trim_tool
from toolbudget.tool import Json, Tool

__all__ = ["CollapseMap", "Collapsed", "collapse"]

# A mode is one more thing for a model to get right, so merging must beat a lossless trim by this share, and tokens.
_MIN_SAVING = 0.2
_MIN_TOKENS_SAVED = 100


@dataclass(frozen=True)
class Collapsed:
    """What `collapse` gives.

    Example:
        >>> collapsed = collapse([Tool("get_time"), Tool("send_mail")])  # these two have nothing to share
        >>> [tool.name for tool in collapsed.tools], collapsed.map.groups
        (['get_time', 'send_mail'], ())
    """

    tools: list[Tool]
    """The catalog, with each merged tool in the place of its first member."""
    map: CollapseMap

    def resolve(self, name: str, arguments: Json | str | None) -> tuple[str, Json]:
        return self.map.resolve(name, arguments)


def collapse(tools: Iterable[Tool], max_tool_tokens: int = DEFAULT_MAX_TOOL_TOKENS) -> Collapsed:
    """Merge where it is safe and saves tokens. No merged tool is larger than `max_tool_tokens`."""
    originals = {tool.id: tool for tool in tools}
    taken: dict[str | None, TakenNames] = defaultdict(TakenNames)
    for tool in originals.values():
        taken[tool.server].add(tool.name)
    groups = []
    stand_ins: dict[str, Tool] = {}
    for family in find_families(originals.values(), stand_ins):
        members = [tool for tool in (trim_tool(tool, "lossless") for tool in family) if can_merge(tool)]
        if group := _best_group(members, originals, taken[family[0].server], max_tool_tokens):
            taken[group.tool.server].add(group.tool.name)
            groups.append(group)
            stand_ins |= {member.id: group.tool for member in group.modes.values()}
    catalog = {tool.id: tool for tool in (stand_ins.get(key, tool) for key, tool in originals.items())}
    before = Catalog(list(originals.values()))
    relinked = [_relinked(tool, before, stand_ins) for tool in catalog.values()]
    return Collapsed(relinked, CollapseMap(tuple(sorted(groups, key=lambda group: group.tool.id))))


def _relinked(tool: Tool, before: Catalog, stand_ins: dict[str, Tool]) -> Tool:
    """A link to a merged tool's member becomes one to the merged tool."""

    def moved(name: str) -> str:
        linked = before.linked(tool, name)
        return stand_ins[linked.id].id if linked and linked.id in stand_ins else name

    def links(names: tuple[str, ...]) -> tuple[str, ...]:
        return tuple(name for name in dict.fromkeys(map(moved, names)) if name != tool.id)

    if not (tool.preceded_by or tool.followed_by):
        return tool
    return replace(tool, preceded_by=links(tool.preceded_by), followed_by=links(tool.followed_by))


def _best_group(members: list[Tool], originals: dict[str, Tool], taken: TakenNames, limit: int) -> Group | None:
    """Leave out the largest member until the rest are worth merging."""
    sizes = {tool.id: tool_tokens(tool) for tool in members}
    members = sorted((tool for tool in members if sizes[tool.id] < limit), key=lambda tool: (sizes[tool.id], tool.id))
    while len(members) > 1:
        name, modes = name_family(members, taken)
        merged = merge(name, modes)
        apart = sum(sizes[tool.id] for tool in members)
        if merged and tool_tokens(merged) <= min(limit, (1 - _MIN_SAVING) * apart, apart - _MIN_TOKENS_SAVED):
            return Group(merged, mode_parameter(modes), {mode: Member.of(originals[t.id]) for mode, t in modes.items()})
        members.pop()
    return None

"""Every tool that can be sent: its cost, its form for each provider, and the way back from a call."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import filterfalse
from typing import TYPE_CHECKING, NamedTuple

from toolbudget.catalog import Catalog
from toolbudget.formats.write import ProviderTool
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites
from toolbudget.providers.table import get_format
from toolbudget.selection.variants import ToolVariants
from toolbudget.tokens.counter import Counter
from toolbudget.tool import Json, Tool, is_same_definition

if TYPE_CHECKING:
    import httpx2

    from toolbudget.lint.collapse import CollapseMap


class Call(NamedTuple):
    """A model's call, as the registered tool and its checked arguments.

    Example:
        >>> tool, arguments = Router("schemas/examples").resolve("get_forecast", '{"city": "Faro"}')
        >>> tool.id, arguments
        ('web/get_forecast', {'city': 'Faro'})
    """

    tool: Tool
    arguments: Json

    def http_request(
        self, base_url: str, *, credentials: Mapping[str, str] | None = None, headers: Mapping[str, str] | None = None
    ) -> "httpx2.Request":
        """The request of a tool that was loaded from OpenAPI, ready to send. `credentials` go by security scheme."""
        from toolbudget.formats.http_request import build_request  # httpx2 is slow to import

        return build_request(self.tool, self.arguments, base_url, credentials or {}, headers or {})


class PreparedCatalog:
    """The registered tools, and the merged ones that a collapse map lets stand in for them."""

    def __init__(
        self,
        registered: Catalog,
        collapse: "CollapseMap | None" = None,
        previous: "PreparedCatalog | None" = None,
        rewrites: Rewrites = NO_REWRITES,
    ) -> None:
        self._collapse, self.rewrites = collapse, rewrites
        if rewrites.entries:
            seen = previous.catalog.by_id if previous else {}
            rewrites.warn_of_stale(tool for tool in registered.tools if seen.get(tool.id) is not tool)
        stand_ins = collapse.apply(registered.tools) if collapse else {}
        self.members: dict[str, list[str]] = defaultdict(list)
        for id, merged in stand_ins.items():
            self.members[merged.id].append(id)
        extra = {tool.id: tool for tool in stand_ins.values()}.values()
        self.catalog: Catalog = Catalog([*registered.tools, *extra]) if extra else registered
        self._variants: dict[str, ToolVariants] = previous._variants.copy() if previous else {}
        self._plain: dict[str, dict[str, int]] = {}
        """By the counter's family, what each tool costs as it was registered."""
        for family, sizes in previous._plain.copy().items() if previous else ():
            self._plain[family] = sizes.copy()
        now = self.catalog.by_id
        for id, old in previous.catalog.by_id.items() if previous else ():
            if now.get(id) is not old and not is_same_definition(old, now.get(id)):
                self._variants.pop(id, None)
                for sizes in self._plain.values():
                    sizes.pop(id, None)

    def limited_to(self, visible: Catalog) -> "PreparedCatalog":
        """As if only `visible` were registered."""
        return PreparedCatalog(
            visible, self._collapse and self._collapse.limited_to(visible.by_id), self, self.rewrites
        )

    def registered_ids(self, ids: Iterable[str]) -> list[str]:
        """The registered tools behind `ids`, each once: a merged tool stands for its members."""
        return list(dict.fromkeys(member for id in ids for member in self.members.get(id, (id,))))

    def plain_tokens(self, ids: Sequence[str], counter: Counter) -> int:
        """What these tools cost as they were registered."""
        sizes = self._plain.setdefault(counter.family, {})
        for id in filterfalse(sizes.__contains__, ids):
            sizes[id] = self._variants_of(id).registered_tokens(counter)
        return sum(map(sizes.__getitem__, ids))

    def rewritten(self, id: str) -> Tool | None:
        """The tool with the descriptions of its rewrite, if it has one."""
        return self._variants_of(id).rewritten

    def tokens(self, id: str, counter: Counter, level: str = "lossless") -> int:
        # Names differ little between providers, so count under the strictest one's.
        return self._variants_of(id).tokens(level, counter, self.catalog.name_of(id, "openai"))

    def for_provider(self, id: str, format: str, level: str = "lossless") -> ProviderTool:
        """The tool trimmed, named and repaired for a provider."""
        return self._variants_of(id).for_provider(level, get_format(format), self.catalog.name_of(id, format))

    def resolve(self, tool: Tool, arguments: Json | str | None) -> Call:
        variants = self._variants_of(tool.id)
        restored = variants.restore(arguments)
        if self._collapse and tool.id in self.members:
            id, restored = self._collapse.resolve(tool.id, restored)
            return Call(self.catalog.by_id[id], restored)
        variants.check(restored)
        return Call(tool, restored)

    def is_plainly_valid(self, id: str, arguments: Json) -> bool:
        """Whether `resolve` is sure to return them unchanged. Unlike it, this may run on an event loop."""
        return id not in self.members and self._variants_of(id).is_plainly_valid(arguments)

    def _variants_of(self, id: str) -> ToolVariants:
        if id not in self._variants:
            self._variants[id] = ToolVariants(self.catalog.by_id[id], self.rewrites)
        return self._variants[id]

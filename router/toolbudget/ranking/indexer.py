"""Index tools together with all that is known of them: their own examples and links, a file's, and the bundled ones."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from operator import attrgetter

from toolbudget.catalog import Catalog
from toolbudget.ranking.bundled import bundled_for
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.index import Index
from toolbudget.ranking.vectors import Progress, VectorStore
from toolbudget.sources.examples import NOTHING, Examples
from toolbudget.tool import Tool

_EXAMPLES = attrgetter("examples")


@dataclass(frozen=True)
class Indexer:
    encoder: Encoder
    store: VectorStore
    progress: Progress | None = None
    examples: Examples = field(default_factory=Examples)
    uses_bundled: bool = True

    def index(self, catalog: Catalog, previous: Index | None = None) -> Index:
        tools = catalog.tools
        known, known_links = bundled_for(catalog.columns) if self.uses_bundled else ({}, {})
        examples, links = list(catalog.columns(_EXAMPLES)), dict(known_links)
        from_file = dict(enumerate(self.examples.written_for(tools))) if self.examples.lines else {}

        def rows(tool: Tool, names: Sequence[str]) -> list[int]:
            linked = (catalog.linked(tool, name) for name in names)
            return list(dict.fromkeys(catalog.row_of[one.id] for one in linked if one and one is not tool))

        for row in {*from_file, *known, *catalog.columns.rows_where(_has_links)}:
            tool, written = tools[row], from_file.get(row, NOTHING)
            examples[row] += written.examples + (known[row].examples if row in known else ())
            before, after = tool.preceded_by + written.preceded_by, tool.followed_by + written.followed_by
            if (before or after) and any(own := (rows(tool, before), rows(tool, after))):
                bundled = links.get(row, ((), ()))
                first, then = (list(dict.fromkeys((*one, *more))) for one, more in zip(own, bundled, strict=True))
                links[row] = first, then
        return Index(catalog, examples, links, self.encoder, self.store, self.progress, previous)


def _has_links(tool: Tool) -> bool:
    return bool(tool.preceded_by or tool.followed_by)

"""What a rule is, what it is given and what it finds."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

from toolbudget.errors import LimitError
from toolbudget.lint.claims import Argument, Described, listed_arguments
from toolbudget.lint.settings import Settings
from toolbudget.lint.size import tool_tokens
from toolbudget.lint.trim import Trimmed, trim_with_report
from toolbudget.lint.trim.removal import SCHEMA, Removal
from toolbudget.lint.worst_turn import WorstTurn, worst_turn
from toolbudget.providers.anthropic.tools import EXAMPLES_KEY
from toolbudget.providers.mcp.clients import OUTPUT_KEY
from toolbudget.tool import Json, Pointer, Tool
from toolbudget.walk import TYPES, properties, walk

Severity = Literal["error", "warning", "advice"]
SEVERITIES: tuple[Severity, ...] = ("error", "warning", "advice")
LOSSLESS_FIX = "Run `toolbudget lint --fix` on a file; serve tools from code through ToolBudgetTrim or the gateway."
_MAX_SEARCH = 1_000_000


def _needs_search(node: Json) -> bool:
    """Whether checking it may take a walk through the whole schema."""
    return not str(node.get("$ref", "#/")).startswith("#/") or ("required" in node and "properties" not in node)


@dataclass(frozen=True, eq=False)
class LintedTool:
    """A tool, with what several rules need to know of it worked out once."""

    tool: Tool
    settings: Settings

    @cached_property
    def tokens(self) -> int:
        return tool_tokens(self.tool, self.settings.model)

    @cached_property
    def nodes(self) -> list[tuple[Pointer, Json]]:
        """Every subschema, by its pointer in the tool."""
        return self._walk(self.tool.schema, SCHEMA)

    @cached_property
    def output_nodes(self) -> list[tuple[Pointer, Json]]:
        """Every subschema of an MCP tool's output schema."""
        output = self.tool.extras.get(OUTPUT_KEY)
        return self._walk(output, (OUTPUT_KEY,)) if isinstance(output, dict) else []

    @property
    def schemas(self) -> list[list[tuple[Pointer, Json]]]:
        """The nodes of the schema of the arguments, and of the output schema if there is one. A root comes first."""
        return [self.nodes, self.output_nodes] if self.output_nodes else [self.nodes]

    @cached_property
    def keywords(self) -> set[str]:
        """All that the schema of the arguments uses, at any depth."""
        return {keyword for _, node in self.nodes for keyword in node}

    def _walk(self, schema: Json, at: Pointer) -> list[tuple[Pointer, Json]]:
        nodes = list(walk(schema, at))
        if len(nodes) ** 2 > _MAX_SEARCH and len(nodes) * sum(_needs_search(node) for _, node in nodes) > _MAX_SEARCH:
            raise LimitError(f"{self.tool.id}: too many named references or bare required lists in one schema")
        return nodes

    @cached_property
    def descriptions(self) -> list[tuple[Pointer, str]]:
        inner = ((at, node.get("description")) for at, node in self.nodes)
        return [
            (("description",), self.tool.description),
            *(((*at, "description"), text) for at, text in inner if isinstance(text, str)),
        ]

    @cached_property
    def arguments(self) -> list[Argument]:
        """The parameters that the tool's description lists."""
        return listed_arguments(self.tool.description, properties(self.tool.schema))

    @cached_property
    def described(self) -> list[Described]:
        """Each text about a parameter, at any depth."""
        schema, declared = self.tool.schema, properties(self.tool.schema)
        own = [
            Described(name, child, node, text, (*at, "properties", name, "description"))
            for at, node in self.nodes
            if "properties" in node
            for name, child in properties(node).items()
            if isinstance(child, dict) and isinstance(text := child.get("description"), str)
        ]
        return own + [
            Described(one.name, child, schema, one.text, ("description",), one.notes)
            for one in self.arguments
            if isinstance(child := declared.get(one.name), dict)
        ]

    @cached_property
    def enums(self) -> list[Any]:
        return [node["enum"] for _, node in self.nodes if "enum" in node]

    @cached_property
    def texts(self) -> list[tuple[Pointer, str]]:
        """All text that a model or a user may be shown, keys included."""
        tool = self.tool
        shown = {key: tool.extras[key] for key in ("title", "annotations", EXAMPLES_KEY) if key in tool.extras}
        pending: list[tuple[Pointer, Any]] = [
            ((), {"name": tool.name, "description": tool.description, "schema": tool.schema, **shown})
        ]
        texts = []
        for pointer, value in pending:
            for key, item in value.items() if isinstance(value, dict) else enumerate(value):
                if isinstance(key, str) and not (key.isascii() and key.isidentifier()):
                    texts.append(((*pointer, key), key))
                if isinstance(item, dict | list):
                    pending.append(((*pointer, key), item))
                elif isinstance(item, str) and item not in TYPES:
                    texts.append(((*pointer, key), item))
        return texts

    @cached_property
    def concise(self) -> Trimmed:
        return trim_with_report(self.tool, "concise")

    def removals(self, *kinds: str) -> list[Removal]:
        return [removal for removal in self.concise.removals if removal.kind in kinds]

    def release(self) -> None:
        """Keep what is asked of the catalog as a whole, and drop the rest, which is several times the tool's size."""
        _ = self.descriptions, self.enums
        for name in ("nodes", "output_nodes", "keywords", "arguments", "described", "texts", "concise"):
            vars(self).pop(name, None)


@dataclass(frozen=True)
class Violation:
    entry: LintedTool
    pointer: Pointer
    message: str
    tokens: int = 0
    """About what a fix would save."""
    severity: Severity | None = None
    """Where it is not the rule's own."""
    measure: int = 0
    """A size that may not grow past a baseline's."""


@dataclass(frozen=True)
class LintedCatalog:
    entries: list[LintedTool]
    settings: Settings

    @cached_property
    def by_server(self) -> dict[str | None, list[LintedTool]]:
        servers = defaultdict(list)
        for entry in self.entries:
            servers[entry.tool.server].append(entry)
        return servers

    @cached_property
    def worst_turn(self) -> WorstTurn:
        sizes = [(one.tool, one.tokens) for one in self.entries if not self.settings.ignores("over-share", one.tool)]
        return worst_turn(sizes, self.settings.model, self.settings.window)


def _nothing(subject: object) -> Iterable[Violation]:
    return ()


@dataclass(frozen=True)
class Rule:
    id: str
    severity: Severity
    summary: str
    fix: str
    each_tool: Callable[[LintedTool], Iterable[Violation]] = _nothing
    whole_catalog: Callable[[LintedCatalog], Iterable[Violation]] = _nothing

    @property
    def compares_tools(self) -> bool:
        return self.whole_catalog is not _nothing

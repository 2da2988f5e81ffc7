"""The forms in which one tool can be sent, each worked out once."""

from dataclasses import replace
from functools import cached_property
from typing import Any, Final, cast

from toolbudget.formats.arguments import check_arguments, parse_arguments, passes_at_once, validator_for
from toolbudget.formats.names import restore_parameters
from toolbudget.formats.write import ProviderTool, prepare
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites
from toolbudget.lint.trim import TrimLevel
from toolbudget.providers.table import FORMATS
from toolbudget.providers.tool_format import Format
from toolbudget.tokens.counter import Counter
from toolbudget.tool import Json, Tool

UNTRIMMED: Final = "none"
_AS_REGISTERED: Final = "registered"


class ToolVariants:
    def __init__(self, tool: Tool, rewrites: Rewrites = NO_REWRITES) -> None:
        self.tool, self._rewrites = tool, rewrites
        self.rewritten = None if (applied := rewrites.apply(tool)) is tool else applied
        self._trimmed: dict[str, Tool] = {UNTRIMMED: applied, _AS_REGISTERED: tool}
        self._tokens: dict[tuple[str, str, str], int] = {}
        self._prepared: dict[tuple[str, str, str], ProviderTool] = {}

    def trimmed(self, level: str) -> Tool:
        if level not in self._trimmed:
            self._trimmed[level] = self._rewrites.trim(self.tool, cast(TrimLevel, level)).tool  # which checks it
        return self._trimmed[level]

    def tokens(self, level: str, counter: Counter, name: str) -> int:
        key = level, counter.family, name
        if key not in self._tokens:
            tool = self.trimmed(level)
            self._tokens[key] = counter.tool(tool if name == tool.name else replace(tool, name=name))
        return self._tokens[key]

    def registered_tokens(self, counter: Counter) -> int:
        return self.tokens(_AS_REGISTERED if self.rewritten else UNTRIMMED, counter, self.tool.name)

    def for_provider(self, level: str, shape: Format, name: str) -> ProviderTool:
        key = level, shape.name, name
        if key not in self._prepared:
            self._prepared[key] = prepare(self.trimmed(level), shape, name)
        return self._prepared[key]

    def restore(self, arguments: Json | str | None) -> Json:
        """A model's arguments under their original names."""
        parsed = parse_arguments(arguments, self.tool.id)
        # The caller need not say which provider answered: take the renaming that explains most keys.
        readings = [restore_parameters(parsed, one.tool.schema, one.renames) for one in self._renamed]
        return max(readings, key=lambda reading: _changed_keys(parsed, reading), default=parsed)

    def check(self, arguments: Json) -> None:
        check_arguments(self.tool, arguments, self._validator)

    def is_plainly_valid(self, arguments: Json) -> bool:
        """Never before the first `check`, which does the slow work of reading the schema."""
        return "_validator" in vars(self) and not self._renamed and passes_at_once(arguments, self._validator)

    @cached_property
    def _renamed(self) -> list[ProviderTool]:
        prepared = (prepare(self.tool, shape) for shape in FORMATS.values() if shape.parameter_names)
        return [one for one in prepared if one.renames]

    @cached_property
    def _validator(self) -> Any:
        return validator_for(self.tool.schema)


def _changed_keys(before: Any, after: Any) -> int:
    if isinstance(before, dict):
        pairs = zip(before.items(), after.items(), strict=False)
        return sum((old != new) + _changed_keys(was, now) for (old, was), (new, now) in pairs)
    return sum(map(_changed_keys, before, after)) if isinstance(before, list) else 0

"""The linter's settings, from `toolbudget.toml` or `[tool.toolbudget]` in `pyproject.toml`."""

import tomllib
from dataclasses import dataclass, field
from difflib import get_close_matches
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, ClassVar

from toolbudget.errors import InputError, LoadError
from toolbudget.lint.size import DEFAULT_MAX_TOOL_TOKENS
from toolbudget.providers.table import get_format
from toolbudget.tool import Json, Tool

_FLAGS_ONLY = ("connect", "import")


@dataclass(frozen=True)
class Settings:
    """Settings of `toolbudget lint`. Paths are relative to the file that names them.

    Example:
        >>> lint_tools([Tool("cancel")], Settings(fail_on=["missing-description"])).passed
        False
    """

    __pydantic_config__: ClassVar[Json] = {"use_attribute_docstrings": True}  # for the published schema

    paths: list[str] = field(default_factory=list)
    """What to lint when the command names nothing."""
    max_tool_tokens: int = DEFAULT_MAX_TOOL_TOKENS
    """The most tokens that one tool may take."""
    target: str | None = None
    """A provider whose refusals are errors."""
    model: str | None = None
    """The model that tools are counted for, and whose share of the window the five largest must fit in."""
    window: int | None = None
    """The context window, in place of the model's own."""
    baseline: str | None = None
    """A file of known findings, which do not fail the run unless they grow."""
    ignore: list[str] = field(default_factory=list)
    """Rules to switch off."""
    fail_on: list[str] = field(default_factory=list)
    """Rules whose findings are errors."""
    per_tool_ignores: dict[str, list[str]] = field(default_factory=dict)
    """Rules to switch off for the tools whose id or name matches a glob; "*" stands for every rule."""

    def __post_init__(self) -> None:
        if self.target:
            get_format(self.target)

    def ignores(self, rule: str, tool: Tool) -> bool:
        return any(
            (rule in rules or "*" in rules) and (fnmatchcase(tool.id, glob) or fnmatchcase(tool.name, glob))
            for glob, rules in self.per_tool_ignores.items()
        )


def _is_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(item, str) for item in value)


_CHECKS = {
    **dict.fromkeys(("paths", "ignore", "fail-on"), (_is_texts, "a list of strings")),
    **dict.fromkeys(("target", "model", "baseline"), (lambda value: isinstance(value, str), "a string")),
    **dict.fromkeys(("max-tool-tokens", "window"), (lambda value: type(value) is int and value > 0, "a number over 0")),
    "per-tool-ignores": (
        lambda value: isinstance(value, dict) and all(map(_is_texts, value.values())),
        "a table of lists of rules",
    ),
}


def find_settings(start: Path) -> Settings:
    """The nearest settings in `start` or above it, up to the root of the repository."""
    for folder in (start, *start.parents):
        for name in ("toolbudget.toml", "pyproject.toml"):
            if (folder / name).is_file() and (table := _read_table(folder / name)) is not None:
                return _settings(table, folder / name)
        if (folder / ".git").exists():
            break
    return Settings()


def read_settings(path: Path) -> Settings:
    return _settings(_read_table(path) or {}, path)


def _read_table(path: Path) -> Any:
    try:
        whole = tomllib.loads(path.read_text("utf-8-sig"))
    except OSError as error:
        raise LoadError(f"{path}: {error.strerror}") from None
    except (ValueError, RecursionError) as error:
        raise LoadError(f"{path}: not valid TOML: {error}") from None
    match whole:
        case {"tool": {"toolbudget": table}}:
            return table
    return None if path.name == "pyproject.toml" else whole


def _settings(table: Json, path: Path) -> Settings:
    if not isinstance(table, dict):
        raise LoadError(f"{path}: tool.toolbudget must be a table")
    for key, value in table.items():
        if key in _FLAGS_ONLY:
            raise LoadError(f"{path}: {key} runs code, so it can only be given as the flag --{key}")
        if key not in _CHECKS:
            raise LoadError(f"{path}: unknown setting {key!r}{suggestion(key, list(_CHECKS))}")
        if not _CHECKS[key][0](value):
            raise LoadError(f"{path}: {key} must be {_CHECKS[key][1]}, not {value!r:.60}")
    values = {key.replace("-", "_"): value for key, value in table.items()}
    values["paths"] = [_beside(path, one) for one in values.get("paths", ())]
    if "baseline" in values:
        values["baseline"] = _beside(path, values["baseline"])
    try:
        return Settings(**values)
    except InputError as error:
        raise LoadError(f"{path}: {error}") from None


def _beside(settings_file: Path, path: str) -> str:
    found = settings_file.parent / path
    return str(found.relative_to(Path.cwd()) if found.is_relative_to(Path.cwd()) else found)


def suggestion(wrong: str, known: list[str]) -> str:
    close = get_close_matches(wrong, known, n=1)
    return f"; did you mean {close[0]}?" if close else f"; use one of {', '.join(known)}"

"""The options that every way in takes: `Router`, `Conversation`, `fit`, the adapters, and the commands."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypedDict, TypeVar

from toolbudget.catalog import Filter, names_or_patterns
from toolbudget.lint.rewrite.file import NO_REWRITES, Rewrites
from toolbudget.sources.examples import Examples

if TYPE_CHECKING:  # `fit` and the gateway start without the router's dependencies
    from toolbudget.ranking.encoders import Encoder
    from toolbudget.ranking.learned import Learned

T = TypeVar("T")


class PinsAndFilters(TypedDict, total=False):
    """Which tools must be sent, and which may be.

    Attributes:
        pinned: Tools that are always sent, each by its id or a bare name that is unique.
        include: Only tools that match one of these patterns, which are those of `Filter`.
        exclude: Never a tool that matches one of these.

    Example:
        >>> options: PinsAndFilters = {"pinned": ["read_file"], "exclude": ["is:destructive"]}
        >>> "files/read_file" in Router("schemas/examples").route("will it rain in Lisbon?", **options).ids
        True
    """

    pinned: Sequence[str] | None
    include: Sequence[str] | None
    exclude: Sequence[str] | None


class SharedOptions(PinsAndFilters, total=False):
    """The keywords that every way in takes, besides `pinned`, `include` and `exclude`.

    Attributes:
        examples: A file of examples and links, as `toolbudget enrich` writes.
        learned: A file that `toolbudget train` wrote, or a router's `learned`.
        encoder: A fastembed model, a model folder, an endpoint as `URL#model`, or an `Encoder`.
        bundled_examples: Whether to use the examples for well-known MCP servers.
        rewrites: A file that `toolbudget rewrite` wrote. Its descriptions are sent, and the originals are ranked.

    Example:
        >>> options: SharedOptions = {"bundled_examples": False, "exclude": ["is:destructive"]}
        >>> conversation = Conversation(**options)
    """

    examples: Examples | str | os.PathLike[str] | None
    learned: "Learned | str | os.PathLike[str] | None"
    encoder: "Encoder | str | os.PathLike[str] | None"
    bundled_examples: bool
    rewrites: Rewrites | str | os.PathLike[str] | None


@dataclass(frozen=True)
class RankingOptions:
    """The arguments of `Router` that decide how a list is ranked and worded, with their files read."""

    examples: Examples | None = None
    learned: "Learned | None" = None
    encoder: "Encoder | str | os.PathLike[str] | None" = field(default=None, repr=False)  # a URL may hold a login
    bundled_examples: bool = True
    rewrites: Rewrites = NO_REWRITES


def split_options(options: Mapping[str, Any]) -> tuple[RankingOptions, Any]:
    """The ranking options, and all the others. A bad file is reported now, and not on some later request."""
    others = {name: value for name, value in options.items() if value is not None}
    ranking = {name: others.pop(name) for name in vars(RankingOptions()) if name in others}
    if isinstance(path := ranking.get("examples"), str | os.PathLike):
        ranking["examples"] = _read(Examples.load, path)
    if isinstance(path := ranking.get("rewrites"), str | os.PathLike):
        ranking["rewrites"] = _read(Rewrites.load, path)
    if isinstance(path := ranking.get("learned"), str | os.PathLike):
        from toolbudget.ranking.learned import Learned

        ranking["learned"] = _read(Learned.load, path)
    return RankingOptions(**ranking), others


def pins_and_filter(options: Mapping[str, Any]) -> tuple[tuple[str, ...], Filter]:
    pinned, include, exclude = (names_or_patterns(options.get(name)) for name in ("pinned", "include", "exclude"))
    return pinned, Filter(include, exclude)


def refuse_unknown(options: Mapping[str, Any], known: Iterable[str]) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"unknown option {min(unknown)!r}; the options are {', '.join(known)}")


def _read(load: Callable[[str], T], path: str | os.PathLike[str]) -> T:
    """A file that has not changed gives the same object, so that those who name it share their routers."""
    if not Path(path).is_file():
        return load(os.fspath(path))
    stat = Path(path).stat()
    loaded: T = _load_once(load, os.fspath(path), (stat.st_ino, stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size))
    return loaded


@lru_cache(8)
def _load_once(load: Callable[[str], Any], path: str, stamp: tuple[int, ...]) -> Any:
    return load(path)

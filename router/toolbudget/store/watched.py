"""A registry that is served from files. It belongs to one process, and its tools never enter the database."""

import logging
from collections.abc import Sequence
from pathlib import Path

from toolbudget.catalog import Catalog, Filter, check_patterns
from toolbudget.errors import InputError
from toolbudget.sources.document import STDIN
from toolbudget.sources.load import check_unique, find_files, load_tools
from toolbudget.store.definitions import digest_of
from toolbudget.store.live import Registries
from toolbudget.store.registry import DEFAULT_REGISTRY, Entry, Registry
from toolbudget.tool import Tool

_log = logging.getLogger("toolbudget")
Stamps = dict[str | Path, tuple[int, ...]]


class WatchedFiles:
    """Reads the files at once, so that a bad one stops the start."""

    def __init__(self, paths: Sequence[str], pinned: Sequence[str], filter: Filter) -> None:
        self._paths, self._pinned, self._filter = paths, pinned, filter
        self._owner = f"files:{digest_of(ascii(sorted(str(Path(path).absolute()) for path in paths)))}"
        self._parsed: dict[str | Path, tuple[tuple[int, ...], list[Tool]]] = {}
        self._seen = self._stamp()
        self._tried: Stamps | None = None
        self._read(self._seen)
        self.error: str | None = None
        """Why the files as they stand are not being served."""

    def update(self, registries: Registries) -> None:
        """Serve the files if they have changed, and then stood still since the last call."""
        stamps = self._stamp() if self._tried else self._seen
        is_still, self._seen = stamps == self._seen, stamps
        if self._tried and (stamps == self._tried or not is_still):
            return
        try:
            tools = self._read(stamps)
        except InputError as error:
            self.error = str(error)
            _log.warning("still serving the last good tools: %s", error)
        else:
            self._serve(registries, tools, digest_of(ascii(stamps)))  # if this fails, the next call tries again
            self.error = None
        self._tried = stamps

    def _serve(self, registries: Registries, tools: Sequence[Tool], version: str) -> None:
        name = DEFAULT_REGISTRY
        with registries.changing(name):
            old = registries.held(name)
            router, entries = registries.index(name, tools, old), {tool.id: Entry(tool) for tool in tools}
            weights = old.weights if old else None
            registries.hold(Registry(name, version, router, entries, files=self._owner, weights=weights))
        _log.info("registry loaded", extra={"fields": {"registry": name, "tools": len(tools)}})

    def _stamp(self) -> Stamps:
        stamps: Stamps = {}
        for path in self._paths:
            try:
                for file in find_files(path):
                    is_stream = file == STDIN or Path(file).is_fifo()  # which can be read only once
                    stat = None if is_stream else Path(file).stat()
                    stamps[file] = (stat.st_mtime_ns, stat.st_ctime_ns, stat.st_size, stat.st_ino) if stat else ()
            except (OSError, InputError):
                stamps[path] = (-1,)  # reading it will say what is wrong
        return stamps

    def _read(self, stamps: Stamps) -> Sequence[Tool]:
        """A pattern or a pin that fits none of the tools is taken for a mistake."""
        self._parsed = {file: parsed for file, parsed in self._parsed.items() if stamps.get(file) == parsed[0]}
        for file, stamp in stamps.items():
            if file not in self._parsed:
                self._parsed[file] = stamp, load_tools(file)
        tools = [tool for file in stamps for tool in self._parsed[file][1]]
        check_unique(tools)
        check_patterns([self._filter], tools)
        allowed = Catalog([tool for tool in tools if self._filter.allows(tool)])
        for name in self._pinned:
            allowed.find(name)
        return tools

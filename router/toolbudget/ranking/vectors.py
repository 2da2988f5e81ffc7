"""Embed each text once: vectors are kept by model and content."""

import hashlib
import logging
import os
import sqlite3
import zlib
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import cache
from pathlib import Path
from typing import Protocol

import numpy as np

from toolbudget.config import cache_dir
from toolbudget.ranking.encoders import Encoder
from toolbudget.ranking.weights import DATA, Floats

Progress = Callable[[int, int], None]
"""Told how many texts have been embedded, and of how many."""
_log = logging.getLogger("toolbudget")
_BATCH = 32
_CHECK_BYTES = 4
_VERSION = 2  # of the stored form, so that two releases which share a store never read each other's entries
THREADS = min(8, os.cpu_count() or 1)


class VectorStore(Protocol):
    """Keeps embeddings and keywords, for `Router(vectors=)`. A key has 32 characters, and covers model and text.

    Example:
        >>> class InMemory(dict):
        ...     def get(self, keys):
        ...         return {key: self[key] for key in keys if key in self}
        ...     put = dict.update
        >>> router = Router("schemas/examples", vectors=InMemory())
    """

    def get(self, keys: Sequence[str]) -> Mapping[str, bytes]: ...

    def put(self, vectors: Mapping[str, bytes]) -> None:
        """It replaces what a key held."""


def read_checked(store: VectorStore, keys: Sequence[str]) -> dict[str, bytes]:
    """A damaged entry counts as missing, and so is made again."""
    stored = store.get(keys).items()
    return {
        key: body for key, data in stored if isinstance(data, bytes) and data == _sealed(body := data[_CHECK_BYTES:])
    }


def write_checked(store: VectorStore, entries: Mapping[str, bytes]) -> None:
    store.put({key: _sealed(data) for key, data in entries.items()})


def _sealed(data: bytes) -> bytes:
    return zlib.crc32(data, 1).to_bytes(_CHECK_BYTES) + data


class DiskVectors:
    """A SQLite file in the cache folder. It is only a cache, so trouble with it costs time and nothing else."""

    def __init__(self, path: Path | None = None) -> None:
        self._path = path or cache_dir() / "vectors.db"

    def get(self, keys: Sequence[str]) -> Mapping[str, bytes]:
        found: dict[str, bytes] = {}
        try:
            with closing(self._connect()) as database:
                for chunk in (keys[at : at + 900] for at in range(0, len(keys), 900)):
                    marks = ",".join("?" * len(chunk))
                    found.update(database.execute(f"SELECT key, vector FROM vectors WHERE key IN ({marks})", chunk))
        except (sqlite3.Error, OSError) as error:
            if not self._is_discarded(error):
                _log.warning("cannot use the vector cache %s (%s); it is safe to delete", self._path, error)
        return found

    def put(self, vectors: Mapping[str, bytes]) -> None:
        try:
            with closing(self._connect()) as database, database:
                database.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", vectors.items())
        except (sqlite3.Error, OSError) as error:
            self._is_discarded(error)
            _log.debug("vectors were not cached: %s", error)

    def _is_discarded(self, error: Exception) -> bool:
        """Remove a file that is damaged, rather than busy or forbidden."""
        if getattr(error, "sqlite_errorname", "").startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            with suppress(OSError):
                self._path.unlink(missing_ok=True)
                return True
        return False

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=30)
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)")
        return database


def content_key(*parts: object) -> str:
    return hashlib.sha256(ascii((_VERSION, *parts)).encode()).hexdigest()[:32]


@cache
def _shipped() -> dict[str, Floats]:
    """The bundled examples under the default encoder, which would otherwise be most of a first index."""
    with np.load(DATA / "examples.npz") as arrays:
        return dict(zip(arrays["keys"].astype(str).tolist(), arrays["vectors"], strict=True))


def embed_groups(
    groups: Sequence[tuple[str, ...]], encoder: Encoder, store: VectorStore, progress: Progress | None = None
) -> list[Floats]:
    """The mean vector of each group of texts. What is done is stored as it goes, so an interrupted run resumes."""
    keys, shipped = [content_key(encoder.key, *group) for group in groups], _shipped()
    known = {key: shipped[key].astype(np.float32).tobytes() for key in keys if key in shipped}
    if others := [key for key in keys if key not in known]:
        known.update(read_checked(store, others))
    missing = list({key: group for key, group in zip(keys, groups, strict=True) if key not in known}.items())
    batches = [missing[at : at + _BATCH] for at in range(0, len(missing), _BATCH)]

    def embed(batch: list[tuple[str, tuple[str, ...]]]) -> dict[str, bytes]:
        vectors = encoder.embed([text for _, group in batch for text in group]).astype(np.float32)
        parts = np.split(vectors, np.cumsum([len(group) for _, group in batch])[:-1])
        return {key: part.mean(0).tobytes() for (key, _), part in zip(batch, parts, strict=True)}

    done, total, unsaved = 0, sum(len(group) for _, group in missing), {}
    pool = ThreadPoolExecutor(THREADS)
    try:
        for batch, vectors in zip(batches, pool.map(embed, batches), strict=True):
            unsaved.update(vectors)
            done += sum(len(group) for _, group in batch)
            if len(unsaved) >= 8 * _BATCH or done == total:
                write_checked(store, unsaved)
                known.update(unsaved)
                unsaved = {}
            if progress:
                progress(done, total)
    finally:
        pool.shutdown(cancel_futures=True)
    return [np.frombuffer(known[key], np.float32) for key in keys]

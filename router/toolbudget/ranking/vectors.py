"""Embed each text once: vectors are kept by model and content."""

import hashlib
import logging
import os
import sqlite3
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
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
THREADS = min(8, os.cpu_count() or 1)


class VectorStore(Protocol):
    """It holds tools' keywords too. Keys are 32 characters, and cover the model as well as the text."""

    def get(self, keys: Sequence[str]) -> Mapping[str, bytes]: ...

    def put(self, vectors: Mapping[str, bytes]) -> None: ...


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
            _log.warning("cannot use the vector cache %s (%s); it is safe to delete", self._path, error)
        return found

    def put(self, vectors: Mapping[str, bytes]) -> None:
        try:
            with closing(self._connect()) as database, database:
                database.executemany("INSERT OR IGNORE INTO vectors VALUES (?, ?)", vectors.items())
        except (sqlite3.Error, OSError) as error:
            _log.debug("vectors were not cached: %s", error)

    def _connect(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        database = sqlite3.connect(self._path, timeout=30)
        database.execute("CREATE TABLE IF NOT EXISTS vectors (key TEXT PRIMARY KEY, vector BLOB NOT NULL)")
        return database


def content_key(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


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
        known.update(store.get(others))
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
                store.put(unsaved)
                known.update(unsaved)
                unsaved = {}
            if progress:
                progress(done, total)
    finally:
        pool.shutdown(cancel_futures=True)
    return [np.frombuffer(known[key], np.float32) for key in keys]

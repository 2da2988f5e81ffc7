"""Limits and locations that every layer shares."""

import os
from pathlib import Path

from platformdirs import user_cache_path

MAX_FILE_BYTES = 256 * 2**20
MAX_NESTING = 100
MAX_QUERY_CHARS = 1_000_000


def cache_dir() -> Path:
    """Where models and vectors are kept. Everything in it can be rebuilt."""
    return Path(os.environ.get("TOOLBUDGET_CACHE") or user_cache_path("toolbudget"))

"""Read back the versioned files that these commands write."""

from pathlib import Path

from toolbudget.errors import LoadError
from toolbudget.sources.document import read_document
from toolbudget.tool import Json


def read_versioned(path: str | Path, what: str, version: int) -> Json:
    match read_document(path).values:
        case [{"version": int(found)} as stored] if found <= version:
            return dict(stored)
        case [{"version": int(found)}]:
            raise LoadError(f"{path}: this {what} has version {found}, newer than {version}; upgrade toolbudget")
    raise LoadError(f"{path}: not a {what}: it has no version")

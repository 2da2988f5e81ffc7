"""Files that these commands write, and the versioned ones that they read back."""

import os
import shutil
from pathlib import Path
from uuid import uuid4

from toolbudget.errors import InputError, LoadError
from toolbudget.sources.document import read_document
from toolbudget.tool import Json


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one. A link stays a link, and the file keeps its permissions."""
    target = Path(os.path.realpath(path))
    draft = target.with_name(f".{uuid4().hex}.tmp")
    try:
        if path.exists() and not path.is_file():  # such as /dev/stdout, which must not be replaced
            path.write_bytes(data)
            return
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(data)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if draft.exists():
            draft.unlink()
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None


def read_versioned(path: str | Path, what: str, version: int) -> Json:
    match read_document(path).values:
        case [{"version": int(found)} as stored] if found <= version:
            return dict(stored)
        case [{"version": int(found)}]:
            raise LoadError(f"{path}: this {what} has version {found}, newer than {version}; upgrade toolbudget")
    raise LoadError(f"{path}: not a {what}: it has no version")

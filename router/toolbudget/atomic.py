"""Replace a file in one step."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from uuid import uuid4

from toolbudget.errors import InputError


def write_atomically(path: Path, data: bytes) -> None:
    """A reader sees the old file or the new one. A link stays a link, and the file keeps its permissions."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid4().hex}.tmp"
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
        raise InputError(f"{path}: cannot be written: {error.strerror}") from None
    finally:
        with suppress(OSError):
            draft.unlink()

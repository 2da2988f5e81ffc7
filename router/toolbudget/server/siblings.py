"""Workers share a port, so the request after a write may reach any of them. The writer waits until all have it."""

import os
import time
from contextlib import suppress
from pathlib import Path

from filelock import FileLock

_PATIENCE_SECONDS = 5.0
_DEAD_SECONDS = 15.0


class Siblings:
    """Each worker has a file, whose time says that it serves everything that was committed before then."""

    def __init__(self, folder: Path) -> None:
        self._own = folder / f"{os.getpid()}.worker"
        self.turn = FileLock(folder / "turn")
        """Held while indexing files, so that one worker embeds them and the others find the vectors."""

    def caught_up(self, moment: float) -> None:
        with suppress(OSError):  # the others then stop waiting for this worker
            self._own.open("a").close()
            os.utime(self._own, (moment, moment))

    def wait(self) -> None:
        now = time.time()
        while time.time() < now + _PATIENCE_SECONDS:
            others = (path for path in self._own.parent.glob("*.worker") if path != self._own)
            if not any(now - _DEAD_SECONDS < path.stat().st_mtime < now for path in others):
                return
            time.sleep(0.01)

"""Progress on stderr, for jobs that turn out to be long."""

import sys
import time

_QUIET_SECONDS = 2.0


class StderrProgress:
    """One updating line on a terminal, and a line every few seconds in a log."""

    def __init__(self, label: str) -> None:
        self._label = label
        self._last: float | None = None
        self._has_shown = False

    def __call__(self, done: int, total: int) -> None:
        now, is_terminal, is_done = time.monotonic(), sys.stderr.isatty(), done >= total
        self._last = self._last or now
        pause = _QUIET_SECONDS if not self._has_shown else 0.2 if is_terminal else 5.0
        if self._has_shown if is_done else now - self._last >= pause:
            end = "\r" if is_terminal and not is_done else "\n"
            print(f"{self._label}: {done:,} of {total:,}", end=end, file=sys.stderr, flush=True)
            self._last, self._has_shown = now, True
        if is_done:
            self._last, self._has_shown = None, False

"""One JSON object a line on stderr. No query, body, URL or key is ever in it."""

import json
import logging
import os
import threading
import time
import traceback
from collections import deque
from contextlib import suppress
from contextvars import ContextVar
from datetime import UTC, datetime

REQUEST_ID: ContextVar[str | None] = ContextVar("request_id", default=None)
_BACKLOG = 20_000
_FLUSH_SECONDS = 0.1


class JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        line = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "message": record.getMessage(),
            "request_id": REQUEST_ID.get(),
            **getattr(record, "fields", {}),
        }
        if record.exc_info and record.exc_info[0]:
            # Where it failed, but not the exception's message, which may quote a request.
            frames = traceback.extract_tb(record.exc_info[2])
            line["exception"] = record.exc_info[0].__name__
            line["stack"] = [f"{frame.filename}:{frame.lineno} {frame.name}" for frame in frames]
        return json.dumps({name: value for name, value in line.items() if value is not None}, default=str)


class BackgroundHandler(logging.Handler):
    """Writes from its own thread, so that a reader who stalls costs the oldest lines and never a request."""

    def __init__(self) -> None:
        super().__init__()
        self._lines: deque[str] = deque(maxlen=_BACKLOG)
        self.setFormatter(JsonFormatter())
        threading.Thread(target=self._write_forever, name="log", daemon=True).start()

    def emit(self, record: logging.LogRecord) -> None:
        self._lines.append(self.format(record))

    def flush(self) -> None:
        deadline = time.monotonic() + 5 * _FLUSH_SECONDS
        while self._lines and time.monotonic() < deadline:
            time.sleep(_FLUSH_SECONDS / 2)
        time.sleep(0.01)

    def _write_forever(self) -> None:
        while True:
            time.sleep(_FLUSH_SECONDS)
            while self._lines:
                with suppress(OSError):  # a full disk or a closed pipe
                    os.write(2, f"{self._lines.popleft()}\n".encode())  # whole lines, since workers share the stream


def log_as_json() -> None:
    logging.basicConfig(handlers=[BackgroundHandler()], level=logging.WARNING, force=True)
    logging.getLogger("toolbudget").setLevel(logging.INFO)
    logging.captureWarnings(True)


class LoggedProgress:
    def __init__(self) -> None:
        self._last = 0.0

    def __call__(self, done: int, total: int) -> None:
        if done < total and time.monotonic() - self._last > 5:
            self._last = time.monotonic()
            logging.getLogger("toolbudget").info("embedding", extra={"fields": {"done": done, "total": total}})

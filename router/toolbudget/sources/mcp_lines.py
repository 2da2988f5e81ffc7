"""Write MCP messages as the stdio transport frames them."""

from collections.abc import Callable

import anyio.abc
from mcp.shared.message import SessionMessage

from toolbudget.providers.values import write_json


class LineWriter(anyio.abc.ObjectSendStream[SessionMessage]):
    """Never blocks, so that a peer that has stopped reading cannot hold up a cancellation."""

    def __init__(self, write: Callable[[bytes], object]) -> None:
        self._write = write

    async def send(self, item: SessionMessage) -> None:
        # Pydantic's own writer takes two to five times as long over a large result.
        given = item.message.model_fields_set
        self._write(write_json({name: value for name, value in item.message if name in given}) + b"\n")

    async def aclose(self) -> None:
        """The pipe is closed by its owner."""

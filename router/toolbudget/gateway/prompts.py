"""The prompts of all the servers as one list. A name that two servers use becomes `server/name`."""

from collections import Counter

from mcp import MCPError
from mcp_types import INVALID_PARAMS

from toolbudget.gateway.backend import Backend, with_outages
from toolbudget.gateway.core import Gateway
from toolbudget.gateway.listing import as_tool
from toolbudget.tool import Json


class Prompts:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway

    async def entries(self) -> Json:
        await self._gateway.started()
        await self._gateway.read_lists("prompts", again=True)
        by_id = self._by_id()
        uses = Counter(name for _, name in by_id.values()) + Counter(by_id.keys())
        return {
            "prompts": [
                backend.relay.prompts.entries[name] | {"name": name if uses[name] == 1 else id}
                for id, (backend, name) in by_id.items()
            ]
        }

    async def locate(self, name: str) -> tuple[Backend, str]:
        """The server of a prompt, and its own name for it."""
        if not self._look_up(name):
            await self._gateway.look_for("prompts", lambda: bool(self._look_up(name)))
        found = self._look_up(name)
        if len(found) > 1:
            ids = ", ".join(f"{backend.name}/{name}" for backend, _ in found[:10])
            raise MCPError(INVALID_PARAMS, f"several servers have this prompt; use one of {ids}")
        if not found:
            backends = self._gateway.backends.values()
            raise MCPError(INVALID_PARAMS, with_outages(f"no prompt is named {name!r:.100}", backends))
        return found[0]

    def _look_up(self, name: str) -> list[tuple[Backend, str]]:
        by_id = self._by_id()
        return [by_id[name]] if name in by_id else [one for one in by_id.values() if one[1] == name]

    def _by_id(self) -> dict[str, tuple[Backend, str]]:
        return {
            f"{backend.name}/{name}": (backend, name)
            for backend in self._gateway.backends.values()
            for name in backend.relay.prompts.entries
            if self._gateway.filter.allows(as_tool(backend.name, name))
        }

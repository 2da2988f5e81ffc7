"""The resources of all the servers as one set.

A URI stays as it is, since servers also write their URIs in text. Only one that another server uses too is qualified.
"""

from collections.abc import Iterator

from cachetools import LRUCache
from mcp import MCPError
from mcp_types import INVALID_PARAMS

from toolbudget.catalog import Filter
from toolbudget.gateway.backend import Backend, with_outages
from toolbudget.gateway.core import CLASH_SECONDS, Gateway
from toolbudget.gateway.listing import as_tool
from toolbudget.gateway.relay import Relay
from toolbudget.gateway.uris import SCHEME, closest, expansions, fits, own_uri, qualified
from toolbudget.providers.mcp import CONTENTS_KEY
from toolbudget.providers.values import objects, value_at
from toolbudget.tool import Json

_MOST_LINKS = 10_000


class Resources:
    def __init__(self, gateway: Gateway) -> None:
        self._gateway = gateway
        self._linked = LRUCache[str, str](_MOST_LINKS)
        """The server whose result held a URI that no list need have."""
        self._seen: dict[str, Relay] = {}
        """Also those that an edit has taken out, whose URIs must not be taken for another server's."""

    async def entries(self, method: str) -> Json:
        await self._gateway.started()
        await self._gateway.read_lists("resources", again=True)
        key, entries = "resources" if method == "resources/list" else "resourceTemplates", []
        for relay in self._relays():
            listing = relay.resources if key == "resources" else relay.templates
            for uri, entry in listing.entries.items():
                if self._allows(relay, uri):
                    entries.append(entry | {listing.id_key: self._publish(relay, uri)})
        return {key: entries}

    async def locate(self, uri: str) -> tuple[Backend, str]:
        """The server of a URI or a template that a client sent, and its own form of it."""
        gateway = self._gateway
        named = [one for one in gateway.backends.values() if own_uri(one.name, uri) != uri]
        if not named and self._linked.get(uri) not in gateway.backends:
            has_several = len(self._relays()) > 1 or len(self._seen) > 1
            if (has_several or not gateway.are_settled()) and not self._claimants(uri):
                await gateway.look_for("resources", lambda: bool(self._claimants(uri)))
            elif has_several:
                await gateway.read_lists("resources", seconds=CLASH_SECONDS)
        owners = [one.name for one in named] or self._owners(uri)
        if gateway.filter != Filter():
            await gateway.until(lambda: not any(one.is_coming for one in named), gateway.timing.wait)
            await gateway.read_lists("resources", servers=owners)
        owners = [name for name in owners if name in gateway.backends]  # an edit may have come meanwhile
        owners = [name for name in owners if self._allows(gateway.backends[name].relay, own_uri(name, uri))]
        if len(owners) > 1:
            forms = ", ".join(qualified(name, uri) for name in owners[:10])
            raise MCPError(INVALID_PARAMS, f"several servers may have this resource; use one of {forms}", {"uri": uri})
        if not owners:
            raise MCPError(INVALID_PARAMS, with_outages("Resource not found", gateway.backends.values()), {"uri": uri})
        return gateway.backends[owners[0]], own_uri(owners[0], uri)

    async def publish_in(self, result: Json, server: str, asked_for: str | None = None) -> None:
        """Make the URIs in a server's result ones that lead back to it."""
        backend, holders = self._gateway.backends.get(server), list(_uri_holders(result))
        if not holders or not backend or "resources" not in backend.relay.offers:
            return
        if len(self._relays()) > 1:
            await self._gateway.read_lists("resources", seconds=CLASH_SECONDS)
        for holder in holders:
            uri = holder["uri"]
            if asked_for and uri == own_uri(server, asked_for):
                holder["uri"] = asked_for
            elif not uri.startswith(("http://", "https://")) or _claims(backend.relay, uri):  # or it is a web link
                holder["uri"] = self._publish(backend.relay, uri)
                if holder["uri"] == uri:
                    self._linked[uri] = server

    def filter_completions(self, relay: Relay, template: str, params: Json, result: Json) -> Json:
        """A server's completions of a template, less the values that would give a resource that is filtered out."""
        if self._gateway.filter == Filter() or not isinstance(values := value_at(result, "completion.values"), list):
            return result
        chosen, name = value_at(params, "context.arguments") or {}, params["argument"]["name"]
        given = ((one, expansions(template, chosen | {name: str(one)})) for one in values)
        kept = [one for one, uris in given if all(self._allows(relay, uri) for uri in uris)]
        if len(kept) == len(values):
            return result
        return result | {"completion": {"values": kept, "hasMore": result["completion"].get("hasMore") is True}}

    def _publish(self, relay: Relay, uri: str) -> str:
        is_taken = self._linked.get(uri, relay.server) != relay.server or uri.startswith(SCHEME)
        clashes = is_taken or any(_claims(other, uri) for other in self._relays() if other is not relay)
        return qualified(relay.server, uri) if clashes else uri

    def _owners(self, uri: str) -> list[str]:
        if (linked := self._linked.get(uri)) in self._gateway.backends:
            return [str(linked)]
        if claimants := self._claimants(uri):
            return claimants
        if earlier := [linked] if linked else [name for name, relay in self._seen.items() if _claims(relay, uri)]:
            return earlier
        relays, scheme = self._relays(), uri.partition(":")[0] + ":"
        owners = [
            relay
            for relay in relays
            if any(one.startswith(scheme) for one in (*relay.resources.entries, *relay.templates.entries))
        ]
        return [relay.server for relay in owners or (relays if len(relays) == 1 else ())]

    def _claimants(self, uri: str) -> list[str]:
        return [relay.server for relay in self._relays() if _claims(relay, uri)]

    def _allows(self, relay: Relay, uri: str) -> bool:
        """A filter may name it by its URI or its name, or by those of a template that gives it."""
        if (filter := self._gateway.filter) == Filter():
            return True
        known = relay.templates.entries
        entry = relay.resources.entries.get(uri) or known.get(uri)
        templates = {} if entry else {key: known[key] for key in closest(uri, known)}
        aliases = (uri, *templates, *(one["name"] for one in templates.values()))
        if not (relay.resources.is_read and relay.templates.is_read) and self._excludes_by_name(relay.server):
            return False  # or an excluded name could slip through
        return filter.allows(as_tool(relay.server, entry["name"] if entry else uri, *aliases))

    def _excludes_by_name(self, server: str) -> bool:
        others = (f"{name}/" for name in self._gateway.backends if name != server)
        unrelated = ("server:", "is:", *others)
        return not all(pattern.startswith(unrelated) for pattern in self._gateway.filter.exclude)

    def _relays(self) -> list[Relay]:
        relays = {name: one.relay for name, one in self._gateway.backends.items() if "resources" in one.relay.offers}
        self._seen |= relays
        return list(relays.values())


def _claims(relay: Relay, uri: str) -> bool:
    """`uri` may be a template itself."""
    return uri in relay.resources.entries or any(
        fits(uri, one) or ("{" in uri and fits(one, uri)) for one in relay.templates.entries
    )


def _uri_holders(result: Json) -> Iterator[Json]:
    """The links and embedded resources of a tool's result or a prompt, and the parts of a resource."""
    parts = objects(result.get(CONTENTS_KEY))
    blocks = objects(result.get("content")) + objects([one.get("content") for one in objects(result.get("messages"))])
    parts += objects([block if block.get("type") == "resource_link" else block.get("resource") for block in blocks])
    return (part for part in parts if isinstance(part.get("uri"), str))

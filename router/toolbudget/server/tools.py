"""`/v1/registries/{registry}/tools/{id}`: one tool of a registry."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel

from toolbudget.errors import LoadError
from toolbudget.notes import uses_notes
from toolbudget.server import etags
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import answer, body_value, described_body
from toolbudget.server.etags import IfMatch, IfNoneMatch, etag
from toolbudget.server.registries import TOOL_SCHEMA
from toolbudget.server.service import RegistryName, enter
from toolbudget.store.definitions import definition_of, read_sent
from toolbudget.store.editing import Edit
from toolbudget.store.errors import ForbiddenError
from toolbudget.store.view import may_add
from toolbudget.tool import Json, Tool

router = APIRouter(prefix="/v1/registries/{registry}/tools", tags=["registries"])
ToolId = Annotated[str, Path(min_length=1, description="`server/name`, or the name of a tool with no server.")]


class WriteAnswer(BaseModel):
    id: str
    registry_version: str


@router.get("/{id:path}", response_model=Json)
def read_tool(registry: RegistryName, id: ToolId, request: Request) -> Response:
    held, within = enter(request, "route", registry).registries.current(registry), grant_of(request).within
    tool, view = held.tool(id, within), held.view(within)
    return answer(definition_of(view.shown(tool)), headers=etag(view.tool_version(tool)))


@router.put(
    "/{id:path}",
    response_model=WriteAnswer,
    responses={201: {"model": WriteAnswer}},
    openapi_extra=described_body(TOOL_SCHEMA),
)
async def put_tool(
    registry: RegistryName, id: ToolId, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """Add or change one tool, creating the registry if need be. `If-Match` takes the tool's ETag or the registry's."""
    service, within = enter(request, "write", registry), grant_of(request).within

    def change(edit: Edit) -> Response:
        tool = _read_one(body_value(request), id)
        view = edit.old.view(within) if edit.old else None
        old = edit.existing().tool(id) if view and id in view.catalog.by_id else None
        if within and not within.allows(tool):
            raise ForbiddenError(f"this key's tool filter does not allow {id!r:.100}")
        if within and not old and not may_add(within, id, edit.old.tools() if edit.old else ()):
            raise ForbiddenError(
                f"this key cannot add {id!r:.100}, since its filter could hide a tool with that id; "
                "add it with a key that has no filter, or one that filters by id or server"
            )
        whole, own = [view.version] if view else [], [view.tool_version(old)] if view and old else []
        etags.check(None, if_none_match, *own)
        etags.check(if_match, None, *(own if if_match == "*" else own + whole))
        edit.put(view.with_unseen_links(tool, old) if view and old else tool)
        saved = edit.save()
        view = saved.view(within)
        headers = etag(view.tool_version(saved.tool(id)))
        return answer({"id": id, "registry_version": view.version}, 200 if old else 201, headers)

    return await service.edit(registry, change)


@router.delete("/{id:path}", status_code=204)
async def delete_tool(registry: RegistryName, id: ToolId, request: Request, if_match: IfMatch = None) -> None:
    service, within = enter(request, "write", registry), grant_of(request).within

    def change(edit: Edit) -> None:
        old = edit.existing()
        view = old.view(within)
        etags.check(if_match, None, view.tool_version(old.tool(id, within)), view.version)
        edit.remove(id)
        edit.save()

    await service.edit(registry, change)


def _read_one(body: Any, id: str) -> Tool:
    tools, _ = read_sent([body])
    if len(tools) != 1:
        raise LoadError(f"expected one tool, found {len(tools)}")
    tool = tools[0]
    if uses_notes(tool):
        raise LoadError("the tool refers to another tool's note from `trim --dedupe`; send the whole list at once")
    if not tool.server and id.endswith(f"/{tool.name}"):
        tool = replace(tool, server=id.removesuffix(f"/{tool.name}"))
    if tool.id != id:
        raise LoadError(f"the URL names {id!r:.100}, but the body is the tool {tool.id!r:.100}")
    return tool

"""`/v1/registries/{registry}/tools/{id}`: one tool of a registry."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Path, Request, Response
from pydantic import BaseModel

from toolbudget.errors import LoadError
from toolbudget.server import etags
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import answer, body_value, described_body
from toolbudget.server.etags import IfMatch, IfNoneMatch, etag, tool_version
from toolbudget.server.registries import TOOL_SCHEMA
from toolbudget.server.service import RegistryName, enter
from toolbudget.store.definitions import definition_of, read_sent
from toolbudget.store.editing import Edit
from toolbudget.store.errors import ForbiddenError
from toolbudget.tool import Json, Tool

router = APIRouter(prefix="/v1/registries/{registry}/tools", tags=["registries"])
ToolId = Annotated[str, Path(min_length=1, description="`server/name`, or the name of a tool with no server.")]


class Written(BaseModel):
    id: str
    registry_version: str


@router.get("/{id:path}", response_model=Json)
def read_tool(registry: RegistryName, id: ToolId, request: Request) -> Response:
    tool = enter(request, "route", registry).registries.current(registry).tool(id, grant_of(request).within)
    return answer(definition_of(tool), headers=etag(tool_version(tool)))


@router.put(
    "/{id:path}", response_model=Written, responses={201: {"model": Written}}, openapi_extra=described_body(TOOL_SCHEMA)
)
async def put_tool(
    registry: RegistryName, id: ToolId, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """Add or change one tool, creating the registry if need be. `If-Match` takes the tool's ETag or the registry's."""
    service, within = enter(request, "write", registry), grant_of(request).within

    def change(edit: Edit) -> Response:
        tool = _read_one(body_value(request), id)
        old = edit.old.entries.get(id) if edit.old else None
        if within and not (within.allows(tool) and (not old or within.allows(old.tool))):
            raise ForbiddenError(f"this key's tool filter does not allow {id!r:.100}")
        whole, own = [edit.old.version] if edit.old else [], [tool_version(old.tool)] if old else []
        etags.check(None, if_none_match, *own)
        etags.check(if_match, None, *(own if if_match == "*" else own + whole))
        edit.put(tool)
        saved = edit.save()
        return answer(
            {"id": id, "registry_version": saved.version}, 200 if old else 201, etag(tool_version(saved.tool(id)))
        )

    return await service.edit(registry, change)


@router.delete("/{id:path}", status_code=204)
async def delete_tool(registry: RegistryName, id: ToolId, request: Request, if_match: IfMatch = None) -> None:
    service, within = enter(request, "write", registry), grant_of(request).within

    def change(edit: Edit) -> None:
        old = edit.existing()
        etags.check(if_match, None, tool_version(old.tool(id, within)), old.version)
        edit.remove(id)
        edit.save()

    await service.edit(registry, change)


def _read_one(body: Any, id: str) -> Tool:
    tools, _ = read_sent([body])
    if len(tools) != 1:
        raise LoadError(f"expected one tool, found {len(tools)}")
    tool = tools[0]
    if not tool.server and id.endswith(f"/{tool.name}"):
        tool = replace(tool, server=id.removesuffix(f"/{tool.name}"))
    if tool.id != id:
        raise LoadError(f"the URL names {id!r:.100}, but the body is the tool {tool.id!r:.100}")
    return tool

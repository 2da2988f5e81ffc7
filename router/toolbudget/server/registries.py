"""`/v1/registries`: whole registries, their policies, and export and import."""

from typing import Annotated

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel, Field

from toolbudget.errors import LoadError
from toolbudget.providers.mcp import SCHEMA_KEY
from toolbudget.server import etags
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import ParsedRoute, answer, answer_list, body_value, described_body
from toolbudget.server.etags import IfMatch, IfNoneMatch, etag
from toolbudget.server.service import RegistryName, enter, service_of
from toolbudget.store.archive import VERSION, VERSION_KEY, export_registry, import_registry
from toolbudget.store.definitions import definition_of, read_sent
from toolbudget.store.editing import Edit
from toolbudget.store.errors import ConflictError, StaleError
from toolbudget.store.policy import LintPolicy
from toolbudget.store.registry import Registry
from toolbudget.tool import Json

router = APIRouter(prefix="/v1/registries", tags=["registries"], route_class=ParsedRoute)
TOOL_SCHEMA = {
    "type": "object",
    "description": "A tool in any provider's shape, which may also carry `server`, `tags`, `examples` and links.",
    "properties": {"name": {"type": "string"}, "description": {"type": "string"}, SCHEMA_KEY: {"type": "object"}},
}
_TOOLS = {"tools": {"type": "array", "items": TOOL_SCHEMA}}
_EXPORT = {VERSION_KEY: {"const": VERSION}, **_TOOLS, "policy": {"type": "object"}, "feedback": {"type": "array"}}


class RegistryAnswer(BaseModel):
    name: str
    version: str
    tools: int
    excluded: int = Field(description="How many of them the service's `--include` and `--exclude` leave out.")
    pinned: list[str] = Field(description="Those that the service's `--pin` names.")
    read_only: bool
    policy: LintPolicy
    file_error: str | None = Field(None, description="Why the `--tools` files, as they stand, are not being served.")
    learned: bool = Field(description="Whether it routes with weights learned from feedback or usage.")


class Replaced(RegistryAnswer):
    passed_over: list[int] = Field(description="The entries that held no function tool, and so were not stored.")


class RegistryList(BaseModel):
    registries: list[RegistryAnswer]
    indexing: list[str] = Field(description="The registries that exist, but cannot be served until they are indexed.")


class ToolPage(BaseModel):
    tools: list[Json]
    total: int
    next: str | None = Field(description="The `cursor` of the next page.")


@router.get("", response_model=RegistryList)
def list_registries(request: Request) -> Response:
    """The registries that this key reaches."""
    grant, service = grant_of(request), service_of(request)
    existing, held = service.upkeep.names, service.registries.all()
    indexing = sorted(filter(grant.reaches, existing - {registry.name for registry in held}))
    return answer(
        {"registries": [_info(one, request) for one in held if grant.reaches(one.name)], "indexing": indexing}
    )


@router.get("/{registry}", response_model=RegistryAnswer)
def read_registry(registry: RegistryName, request: Request) -> Response:
    return _described(enter(request, "route", registry).registries.current(registry), request)


@router.delete("/{registry}", status_code=204)
async def delete_registry(registry: RegistryName, request: Request, if_match: IfMatch = None) -> None:
    """Delete a registry with its feedback, weights and usage."""
    await enter(request, "admin", registry, whole=True).edit(registry, lambda edit: _checked(edit, if_match).delete())


@router.get("/{registry}/tools", response_model=ToolPage, responses={304: {"description": "Not changed"}})
def read_registry_tools(
    registry: RegistryName,
    request: Request,
    limit: Annotated[int | None, Query(ge=1, description="Without it, all the tools.")] = None,
    cursor: Annotated[str | None, Query(pattern=r"^[0-9a-f]+\.[0-9]{1,9}$")] = None,
    if_none_match: IfNoneMatch = None,
) -> Response:
    """The tools as they were registered. Pages never mix two versions: after a write, an older cursor gets 412."""
    held = enter(request, "route", registry).registries.current(registry).view(grant_of(request).within)
    version, _, offset = (cursor or f"{held.version}.0").partition(".")
    if version != held.version:
        raise StaleError("the registry has changed since the first page; start again")
    if etags.names_any(if_none_match, version):
        return Response(status_code=304, headers=etag(version))
    tools, start = held.catalog.tools, int(offset)
    end = start + (limit or len(tools))
    rest = {"total": len(tools), "next": f"{version}.{end}" if end < len(tools) else None}
    return answer_list("tools", (definition_of(held.shown(tool)) for tool in tools[start:end]), rest, etag(version))


@router.put(
    "/{registry}/tools",
    response_model=Replaced,
    responses={201: {"model": Replaced}},
    openapi_extra=described_body({"type": "object", "required": ["tools"], "properties": _TOOLS}),
)
async def replace_registry_tools(
    registry: RegistryName, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """Create a registry, or replace all its tools. Only the tools that changed are embedded."""
    service, body = enter(request, "write", registry, whole=True), body_value(request)
    if not isinstance(body, dict) or not isinstance(body.get("tools"), list):
        raise LoadError('expected {"tools": [...]}')

    def change(edit: Edit) -> Response:
        tools, passed_over = read_sent(body["tools"])
        _checked(edit, if_match, if_none_match).replace(tools)
        return _described(edit.save(), request, 200 if edit.old else 201, passed_over=passed_over)

    return await service.edit(registry, change)


@router.put("/{registry}/policy", response_model=RegistryAnswer)
async def set_policy(
    registry: RegistryName, policy: LintPolicy, request: Request, if_match: IfMatch = None
) -> Response:
    """Set the lint policy, creating the registry if need be. It holds for tools that are added or changed later."""

    def change(edit: Edit) -> Response:
        _checked(edit, if_match).policy = policy
        return _described(edit.save(), request)

    return await enter(request, "admin", registry, whole=True).edit(registry, change)


@router.get("/{registry}/export", response_model=Json)
def export(registry: RegistryName, request: Request) -> Response:
    """The tools, policy and feedback as one document."""
    service = enter(request, "admin", registry, whole=True)
    if registry == service.registries.reserved:
        raise ConflictError(f"the registry {registry!r} is served from files; copy those instead")
    return Response(export_registry(service.database, registry), media_type="application/json")


@router.put(
    "/{registry}/export",
    response_model=RegistryAnswer,
    openapi_extra=described_body({"type": "object", "required": [VERSION_KEY, "tools"], "properties": _EXPORT}),
)
async def restore(
    registry: RegistryName, request: Request, if_match: IfMatch = None, if_none_match: IfNoneMatch = None
) -> Response:
    """Import an export, in place of the registry's tools, policy and feedback."""
    service, body = enter(request, "admin", registry, whole=True), body_value(request)
    return await service.edit(
        registry, lambda edit: _described(import_registry(_checked(edit, if_match, if_none_match), body), request)
    )


def _checked(edit: Edit, if_match: str | None, if_none_match: str | None = None) -> Edit:
    etags.check(if_match, if_none_match, *([edit.old.version] if edit.old else []))
    return edit


def _described(registry: Registry, request: Request, status: int = 200, **more: object) -> Response:
    info = _info(registry, request)
    return answer(info | more, status, etag(info["version"]))


def _info(registry: Registry, request: Request) -> Json:
    grant, files = grant_of(request), service_of(request).files
    error = files.error if files and registry.files else None
    if error and grant.within:  # the message may quote a tool that this key must not see
        error = "The service's log says why."
    count = len(registry.tools(grant.within))
    return {
        "name": registry.name,
        "version": registry.view(grant.within).version,
        "tools": count,
        "excluded": count - len(registry.scope(grant.within).tools),
        "pinned": registry.pins(grant.within),
        "read_only": bool(registry.files),
        "policy": registry.policy.model_dump(),
        "file_error": error,
        "learned": registry.router.learned is not None,
    }

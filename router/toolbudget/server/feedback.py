"""`POST /v1/feedback`, and training on it."""

from dataclasses import asdict
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from pydantic import BaseModel
from starlette.concurrency import run_in_threadpool

from toolbudget.errors import InputError
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import answer, body_rows, described_body
from toolbudget.server.service import RegistryName, enter
from toolbudget.store import training
from toolbudget.store.feedback import add_feedback, label_rows, remove_feedback, replace_feedback, rows_to_undo
from toolbudget.store.live import no_registry
from toolbudget.store.registry import DEFAULT_REGISTRY, NAME_PATTERN, check_name
from toolbudget.store.rows import read_version
from toolbudget.tool import Json

router = APIRouter(tags=["learning"])
RegistryQuery = Annotated[str | None, Query(pattern=NAME_PATTERN, description="Or a `registry` key in the body.")]
_NAMES = {"type": "array", "items": {"type": "string"}, "minItems": 1}
_ROW = {
    "type": "object",
    "required": ["query", "needs"],
    "properties": {
        "query": {"type": "string"},
        "needs": {"type": "array", "items": {"anyOf": [_NAMES, {"type": "string"}]}},
        "messages": {"type": "array"},
    },
    "examples": [{"query": "give the customer their money back", "needs": [["billing/refund_payment"]]}],
}


class Accepted(BaseModel):
    accepted: int


class Removed(BaseModel):
    removed: int


def rows_body(key: str, row: Json) -> Json:
    rows = {"type": "array", "items": row}
    wrapped = {"type": "object", "required": [key], "properties": {key: rows, "registry": {"type": "string"}}}
    return described_body({"anyOf": [row, rows, wrapped]})


def rows_and_registry(request: Request, key: str, in_query: str | None) -> tuple[list[Any], str]:
    rows, whole = body_rows(request, key)
    named = (holder.get("registry") for holder in (whole, *rows) if isinstance(holder, dict))
    names = {str(name) for name in (in_query, *named) if name is not None} or {DEFAULT_REGISTRY}
    if len(names) > 1:
        raise InputError("the request names more than one registry")
    check_name(name := names.pop())
    return rows, name


@router.post("/v1/feedback", response_model=Accepted, openapi_extra=rows_body("rows", _ROW))
def send_feedback(request: Request, registry: RegistryQuery = None) -> Response:
    """Store requests with the tools they needed. They are learned from in the background."""
    rows, name = rows_and_registry(request, "rows", registry)
    service = enter(request, "write", name)
    held = service.registries.current(name)
    rows = label_rows(rows, held, grant_of(request).within)
    with service.database.writing() as connection:
        if not held.files and not read_version(connection, name):  # or the queries would outlive their registry
            raise no_registry(name)
        add_feedback(connection, held.owner, rows)
    return answer({"accepted": len(rows)})


@router.post("/v1/feedback/undo", response_model=Removed, openapi_extra=rows_body("rows", _ROW))
def undo_feedback(request: Request, registry: RegistryQuery = None) -> Response:
    """Take back rows that were sent as feedback. If they were already learned from, the rest is learned anew."""
    rows, name = rows_and_registry(request, "rows", registry)
    service = enter(request, "write", name)
    held = service.registries.current(name)
    rows = rows_to_undo(rows, held, grant_of(request).within)
    with service.database.writing() as connection:
        removed = remove_feedback(connection, held.owner, rows)
    training.load_weights(service.registries, name)
    return answer({"removed": removed})


@router.post("/v1/registries/{registry}/train", response_model=Json)
async def train(registry: RegistryName, request: Request) -> Response:
    """Learn from the stored feedback and usage now, and report whether the result was better and so was adopted."""
    service = enter(request, "write", registry, whole=True)
    held = await run_in_threadpool(service.registries.current, registry)

    def job() -> Response:
        with service.database.lock(training.training_lock(held)):
            return answer(asdict(training.train(service.registries, held)))

    return await service.writing(job)


@router.delete("/v1/registries/{registry}/feedback", status_code=204)
async def forget_feedback(registry: RegistryName, request: Request) -> None:
    """Delete the stored feedback, and all that was learned. The usage that is still stored is learned from again."""
    service = enter(request, "admin", registry, whole=True)

    def job() -> None:
        owner = service.registries.current(registry).owner
        with service.database.writing() as connection:
            replace_feedback(connection, owner, [])
        training.load_weights(service.registries, registry)

    await service.writing(job)

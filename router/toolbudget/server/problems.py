"""Every error is answered with an RFC 9457 problem document."""

import json
from collections.abc import Mapping
from http import HTTPStatus
from typing import Any

from fastapi import FastAPI, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field
from starlette.exceptions import HTTPException

from toolbudget.errors import InputError, ToolbudgetError
from toolbudget.store.errors import ConflictError, ForbiddenError, NotFoundError, PolicyError, StaleError
from toolbudget.tool import Json

MEDIA_TYPE = "application/problem+json"
_STATUSES = {NotFoundError: 404, ForbiddenError: 403, ConflictError: 409, StaleError: 412, InputError: 422}
_MOST_ERRORS = 20


class Problem(BaseModel):
    type: str = "about:blank"
    title: str
    status: int
    detail: str
    code: str | None = Field(default=None, description="The library's exception, such as `ToolCallError`.")
    errors: list[Json] | None = Field(default=None, description="Each field that is not valid.")
    findings: list[Json] | None = Field(default=None, description="Why a lint policy refused a write.")


def problem(status: int, detail: str, headers: Mapping[str, str] | None = None, **members: Any) -> Response:
    body = {"type": "about:blank", "title": HTTPStatus(status).phrase, "status": status, "detail": detail, **members}
    retry = {"Retry-After": "1"} if status in (429, 503) else {}
    return Response(json.dumps(body), status, {**retry, **(headers or {})}, MEDIA_TYPE)


def problem_for(error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return problem(error.status_code, str(error.detail), error.headers)
    if isinstance(error, RequestValidationError):
        # Without the offending input, which may be a user's text and may be huge.
        errors = [{"loc": one["loc"], "msg": one["msg"]} for one in error.errors()[:_MOST_ERRORS]]
        detail = "; ".join(f"{'.'.join(map(str, one['loc'])):.100}: {one['msg']}" for one in errors[:3])
        return problem(422, detail, errors=errors)
    # What is not the caller's fault is the database's or the encoder's.
    status = next((status for kind, status in _STATUSES.items() if isinstance(error, kind)), 503)
    members = {"findings": error.findings} if isinstance(error, PolicyError) else {}
    return problem(status, str(error), None, code=type(error).__name__, **members)


def answer_with_problems(app: FastAPI) -> None:
    async def handle(_: Request, error: Exception) -> Response:
        return problem_for(error)

    for kind in (HTTPException, RequestValidationError, ToolbudgetError):
        app.add_exception_handler(kind, handle)

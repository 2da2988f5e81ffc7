"""`/v1/usage`: take usage records in, and report them against the shares."""

from dataclasses import replace
from typing import Annotated, Any

from fastapi import APIRouter, Query, Request, Response
from fastapi.exceptions import RequestValidationError
from pydantic import ValidationError

from toolbudget.budget.report import UsageReport, usage_report
from toolbudget.budget.series import ready_series, share_series
from toolbudget.budget.usage import UsageRecord
from toolbudget.errors import LimitError
from toolbudget.server.access import grant_of
from toolbudget.server.alerts import LOOK_BACK
from toolbudget.server.bodies import answer
from toolbudget.server.feedback import Accepted, RegistryQuery, rows_and_registry, rows_body
from toolbudget.server.service import Service, enter
from toolbudget.store.live import no_registry
from toolbudget.store.registry import DEFAULT_REGISTRY, NAME_PATTERN
from toolbudget.store.usage import add_usage, read_usage
from toolbudget.tool import Json

router = APIRouter(tags=["usage"])
MAX_RECORDS = 50_000


@router.post(
    "/v1/usage",
    response_model=Accepted,
    openapi_extra=rows_body("records", {"$ref": "#/components/schemas/UsageRecord"}),
)
def send_usage(request: Request, registry: RegistryQuery = None) -> Response:
    """Store usage records. They hold counts and names; any other key is dropped. One that is sent again counts once.

    Their calls are learned from in the background, if the key has the write scope and no filter.
    """
    rows, name = rows_and_registry(request, "records", registry)
    service = enter(request, "route", name)
    if len(rows) > MAX_RECORDS:
        raise LimitError(f"send at most {MAX_RECORDS:,} records at once, not {len(rows):,}")
    _require_known(service, name)
    records = [_read_record(row, at) for at, row in enumerate(rows)]
    grant = grant_of(request)
    may_teach = grant.allows("write") and not grant.within  # what is learned changes what everyone is routed to
    for record in add_usage(service.database, name, records, may_teach):
        service.metrics.count_usage(name, record, service.settings.budget)
    return answer({"accepted": len(records)})


@router.get("/v1/usage", response_model=Json)
def report_usage(
    request: Request,
    registry: Annotated[str, Query(pattern=NAME_PATTERN)] = DEFAULT_REGISTRY,
    latest: Annotated[int, Query(ge=1, le=MAX_RECORDS, description="How many of the newest records.")] = LOOK_BACK,
) -> Response:
    """What `toolbudget report --json` prints for all replicas' records, plus `series` and `ready_series` over time."""
    service = enter(request, "route", registry)
    _require_known(service, registry)
    records, budget = read_usage(service.database, registry, latest), service.settings.budget
    held, within = service.registries.held(registry), grant_of(request).within
    tools = held.scope(within).tools if held else ()
    report = usage_report(records, budget, tools=tools)
    if within:
        report = _naming_only(report, {tool.id for tool in tools})
    return answer(report.to_dict() | {"series": share_series(records, budget), "ready_series": ready_series(records)})


def _naming_only(report: UsageReport, ids: set[str]) -> UsageReport:
    """For a key that may not see every tool."""
    if use := report.tool_use:
        searched = tuple(tool for tool in use.most_searched if tool.name in ids)
        use = replace(use, most_searched=searched, never_used=tuple(id for id in use.never_used if id in ids))
    return replace(report, alerts=tuple(replace(alert, grew=None) for alert in report.alerts), tool_use=use)


def _require_known(service: Service, name: str) -> None:
    """The default takes usage even with no tools. Any other name may be a slip, which would read as no alerts."""
    if name != DEFAULT_REGISTRY and not service.exists(name):
        raise no_registry(name)


def _read_record(row: Any, at: int) -> UsageRecord:
    try:
        return UsageRecord.model_validate(row)
    except ValidationError as error:
        raise RequestValidationError([one | {"loc": ("records", at, *one["loc"])} for one in error.errors()]) from None

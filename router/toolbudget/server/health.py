"""`/healthz`, `/readyz` and `/metrics`."""

from collections.abc import Iterator

from fastapi import APIRouter, Request, Response
from prometheus_client import CONTENT_TYPE_PLAIN_0_0_4, Metric
from prometheus_client.core import GaugeMetricFamily

from toolbudget.budget.shares import SHARES
from toolbudget.server.access import grant_of
from toolbudget.server.bodies import answer
from toolbudget.server.problems import problem
from toolbudget.server.service import Service, service_of
from toolbudget.store.errors import ForbiddenError
from toolbudget.store.registry import DEFAULT_REGISTRY
from toolbudget.tool import Json

router = APIRouter(tags=["operations"])
_PUBLIC: Json = {"security": []}


@router.get("/healthz", response_model=dict[str, str], openapi_extra=_PUBLIC)
async def healthz() -> Response:
    """The process is alive."""
    return answer({"status": "ok"})


@router.get("/readyz", response_model=dict[str, str], openapi_extra=_PUBLIC)
async def readyz(request: Request) -> Response:
    """Every registry is loaded. It stays ready while the database is down, because routing goes on."""
    upkeep = service_of(request).upkeep
    if not upkeep.is_ready:
        return problem(503, "the registries are still being indexed")
    return answer({"status": "ready", "database": "up" if upkeep.database_is_up else "down"})


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
def metrics(request: Request) -> Response:
    """Prometheus metrics."""
    if "*" not in (grant := grant_of(request)).registries or grant.within:
        raise ForbiddenError("the metrics cover every registry and tool, so they need a key for them all")
    service = service_of(request)
    return Response(service.metrics.render(_gauges(service)), media_type=CONTENT_TYPE_PLAIN_0_0_4)


def _gauges(service: Service) -> Iterator[Metric]:
    is_up, is_stale = service.upkeep.database_is_up, bool(service.files and service.files.error)
    yield GaugeMetricFamily("toolbudget_ready", "1 once every registry is loaded.", service.upkeep.is_ready)
    yield GaugeMetricFamily("toolbudget_database_up", "1 while the database answers.", is_up)
    yield GaugeMetricFamily("toolbudget_files_stale", "1 while an edit of the --tools files is broken.", is_stale)
    sizes = {registry.name: len(registry.scope(None).tools) for registry in service.registries.all()}
    tools = GaugeMetricFamily("toolbudget_registry_tools", "Tools being served.", labels=["registry"])
    for name, size in sizes.items():
        tools.add_metric([name], size)
    yield tools
    text = "1 while a section is over its share too often, across all replicas."
    alerts = GaugeMetricFamily("toolbudget_alert", text, labels=["registry", "section"])
    for name in sorted({DEFAULT_REGISTRY, *sizes}):
        firing = {alert.section for alert in service.alerts.active(name)}
        for section in SHARES:
            alerts.add_metric([name, section], section in firing)
    yield alerts

"""Put the endpoints together behind the gate."""

from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from fastapi import FastAPI
from pydantic.json_schema import models_json_schema

from toolbudget import __version__
from toolbudget.budget.usage import UsageRecord
from toolbudget.docstrings import drop_examples
from toolbudget.server import (
    count,
    feedback,
    fit,
    health,
    insight,
    lint,
    page,
    registries,
    replay,
    route,
    tools,
    trim,
    usage,
)
from toolbudget.server.gate import Gate
from toolbudget.server.problems import MEDIA_TYPE, Problem, answer_with_problems
from toolbudget.server.service import Service
from toolbudget.tool import Json

ROUTERS = [
    route.router,
    replay.router,
    count.router,
    fit.router,
    lint.router,
    trim.router,
    registries.router,
    tools.router,
    feedback.router,
    usage.router,
    insight.router,
    health.router,
    page.router,
]
_PROBLEM = {"content": {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}}


class ServiceApp(FastAPI):
    """The endpoints alone, which is enough to describe them."""

    def __init__(self) -> None:
        super().__init__(
            title="toolbudget",
            summary="Pick the few tools an LLM turn needs, and keep them inside a token budget.",
            version=__version__,
            docs_url=None,  # it would load Swagger UI from a CDN; `page` serves it instead
            redoc_url=None,
            swagger_ui_oauth2_redirect_url=None,
            redirect_slashes=False,
            lifespan=_running,
            generate_unique_id_function=lambda route: route.name,
            responses={
                "4XX": {"description": "The request is at fault", **_PROBLEM},
                503: {"description": "Try again after Retry-After", **_PROBLEM},
            },
            telemetry={"logs": False},  # its logs carry exceptions' messages, which may quote a request
        )
        for router in ROUTERS:
            self.include_router(router)
        answer_with_problems(self)

    def openapi(self) -> Json:
        spec = super().openapi()
        _, shared = models_json_schema(
            [(Problem, "validation"), (UsageRecord, "validation")], ref_template="#/components/schemas/{model}"
        )
        spec["components"]["schemas"] |= shared["$defs"]
        drop_examples(spec["components"]["schemas"].values())
        spec["components"]["securitySchemes"] = {"key": {"type": "http", "scheme": "bearer"}}
        spec["security"] = [{"key": []}, {}]
        return spec


def create_app(service: Service) -> FastAPI:
    app = ServiceApp()
    app.state.service = service
    app.add_middleware(Gate, service)
    return app


@asynccontextmanager
async def _running(app: FastAPI) -> AsyncIterator[None]:
    app.state.service.upkeep.start()
    try:
        yield
    finally:
        app.state.service.close()

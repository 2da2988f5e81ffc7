"""The parts of one running service, and the ways in which endpoints reach them."""

import asyncio
import contextvars
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Annotated, TypeVar

import fastapi
from fastapi import Request
from starlette.concurrency import run_in_threadpool

from toolbudget.errors import InputError
from toolbudget.fitting.rerank import CrossEncoder
from toolbudget.ranking.encoders import EndpointEncoder, get_encoder
from toolbudget.server.access import Keyring, grant_of
from toolbudget.server.alerts import Alerts
from toolbudget.server.bodies import SMALL_BYTES
from toolbudget.server.logs import LoggedProgress
from toolbudget.server.metrics import Metrics
from toolbudget.server.settings import ServerSettings
from toolbudget.server.siblings import Siblings
from toolbudget.server.upkeep import Upkeep
from toolbudget.shared_options import PinsAndFilters, pins_and_filter, split_options
from toolbudget.store.database import Database
from toolbudget.store.editing import Edit, editing
from toolbudget.store.keys import KeyScope
from toolbudget.store.live import Registries, no_registry, still_indexing
from toolbudget.store.registry import DEFAULT_REGISTRY, NAME_PATTERN, Registry
from toolbudget.store.rows import read_version
from toolbudget.store.watched import WatchedFiles
from toolbudget.tokens.models import model_info
from toolbudget.turns import in_turn

RegistryName = Annotated[str, fastapi.Path(pattern=NAME_PATTERN, examples=[DEFAULT_REGISTRY])]
_INDEXING_SECONDS = 3.0
_ROUTERS, _WRITERS = 3, 8
T = TypeVar("T")


class Service:
    """Whatever is wrong with the settings, files, database or encoder is raised here, before anything listens."""

    def __init__(self, settings: ServerSettings, workers_folder: Path | None = None) -> None:
        self.settings = settings
        model_info(settings.model)
        self.ranking, others = split_options(settings.options)
        self.pins_and_filters: PinsAndFilters = others
        self.files = WatchedFiles(settings.tools, *pins_and_filter(others)) if settings.tools else None
        self.database = Database(settings.database)
        self.keyring = Keyring(self.database, settings)
        encoder = get_encoder(self.ranking.encoder)
        self.registries = Registries(
            self.database,
            encoder,
            self.ranking,
            pins_and_filters=others,
            model=settings.model,
            progress=LoggedProgress(),
        )
        self.registries.reserved = DEFAULT_REGISTRY if self.files else None
        self.reranker = CrossEncoder(settings.reranker) if settings.reranker else None
        if self.reranker:
            self.reranker("load it now", ["so that no request starts a download"])
        self.metrics, self.alerts = Metrics(), Alerts(self.database, settings.budget)
        self._siblings = Siblings(workers_folder) if workers_folder else None
        self.upkeep = Upkeep(settings, self.registries, self.keyring, self.files, self._siblings)
        # The model runs outside the interpreter's lock and the rest inside it, so a few threads fill a process.
        # With three, one is ready for its turn whenever another goes into the model.
        self._routers = ThreadPoolExecutor(32 if isinstance(encoder, EndpointEncoder) else _ROUTERS, "route")
        self._writers = ThreadPoolExecutor(_WRITERS, "write")

    def close(self) -> None:
        self.upkeep.stop()
        for pool in (self._routers, self._writers):
            pool.shutdown(wait=False, cancel_futures=True)
        self.database.close()

    async def routable(self, name: str) -> Registry:
        """The version in memory. Only for a name that is not there is the database asked."""
        if registry := self.registries.held(name):
            return registry
        if not await run_in_threadpool(self.exists, name):
            raise no_registry(name)
        deadline = time.monotonic() + _INDEXING_SECONDS
        while not (registry := self.registries.held(name)):
            if time.monotonic() > deadline:
                raise still_indexing(name)
            await asyncio.sleep(0.02)
        return registry

    def exists(self, name: str) -> bool:
        if name == self.registries.reserved or self.registries.held(name):
            return True
        with self.database.reading() as connection:
            return read_version(connection, name) is not None

    async def routing(self, request: Request, job: Callable[[], T]) -> T:
        if request.scope["state"]["size"] > SMALL_BYTES:
            return await run_in_threadpool(job)
        return await _run_in(self._routers, lambda: in_turn(job))

    async def writing(self, job: Callable[[], T]) -> T:
        """Once this returns, every worker of this service serves the change."""

        def write() -> T:
            result = job()
            if self._siblings:
                self._siblings.wait()
            return result

        return await _run_in(self._writers, write)

    async def edit(self, name: str, change: Callable[[Edit], T]) -> T:
        def job() -> T:
            with editing(self.registries, name) as edit:
                return change(edit)

        return await self.writing(job)


def service_of(request: Request) -> Service:
    service: Service = request.app.state.service
    return service


def enter(request: Request, scope: KeyScope, registry: str, *, whole: bool = False) -> Service:
    """Check that the caller may do this to the registry. `whole` is for what reaches past a key's tool filter."""
    grant = grant_of(request)
    request.scope["state"]["registry"] = registry
    (grant.require_whole if whole else grant.require)(scope, registry)
    # Feedback and usage read it from the URL, so callers will try that elsewhere, and would get another's tools.
    if request.scope["query_string"] and request.query_params.get("registry", registry) != registry:
        raise InputError('this endpoint does not read ?registry=; name it in the path, or as "registry" in the body')
    return service_of(request)


async def _run_in(pool: ThreadPoolExecutor, job: Callable[[], T]) -> T:
    return await asyncio.get_running_loop().run_in_executor(pool, contextvars.copy_context().run, job)

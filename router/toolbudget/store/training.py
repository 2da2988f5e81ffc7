"""Learn from stored feedback on one replica, and bring the weights to all."""

import copy
import logging
import secrets
from dataclasses import replace
from typing import TYPE_CHECKING

from sqlalchemy import ColumnElement, Connection, select

from toolbudget.errors import LoadError
from toolbudget.ranking.learned import Learned
from toolbudget.store.errors import ConflictError
from toolbudget.store.feedback import count_feedback, read_feedback
from toolbudget.store.live import Registries
from toolbudget.store.registry import Registry
from toolbudget.store.tables import feedback, weights

if TYPE_CHECKING:
    from toolbudget.learning.training import LearnReport

LATEST_ROWS = 50_000
LEAST_NEW_ROWS = 10
_log = logging.getLogger("toolbudget")


def is_due(registries: Registries, registry: Registry) -> bool:
    """Once the feedback has grown by a tenth, so that all the training together takes time in step with it."""
    with registries.database.reading() as connection:
        query = select(weights.c.last_feedback, weights.c.rows).where(_own(registries, registry))
        trained = connection.execute(query).first()
        if not trained and registry.weights:  # they are an earlier encoder's
            return count_feedback(connection, registry.owner) > 0
        last, rows = trained or (0, 0)
        return count_feedback(connection, registry.owner, last) >= max(LEAST_NEW_ROWS, rows // 10)


def train(registries: Registries, registry: Registry) -> "LearnReport":
    """The caller holds `training_lock`. Weights that are no better leave the earlier ones in place."""
    database, own = registries.database, _own(registries, registry)
    with database.reading() as connection:
        rows = read_feedback(connection, registry.owner, LATEST_ROWS)
    if not rows:
        raise ConflictError(f"the registry {registry.name!r} has no feedback to learn from")
    router = copy.copy(registry.router)
    report = router.learn(list(rows.values()))
    values: dict[str, object] = {"last_feedback": max(rows), "rows": len(rows)}
    if report.adopted and router.learned:
        values |= {"version": secrets.token_hex(12), "data": router.learned.to_bytes()}
    with database.writing() as connection:
        if not connection.scalar(select(feedback.c.id).where(feedback.c.id == max(rows))):
            raise ConflictError(f"the feedback of {registry.name!r} was deleted while it was being learned")
        if not connection.execute(weights.update().where(own).values(values)).rowcount:
            connection.execute(
                weights.insert(), values | {"registry": registry.owner, "encoder": registries.encoder.key}
            )
    load_weights(registries, registry.name)
    _log.info(report.summary, extra={"fields": {"registry": registry.name}})
    return report


def training_lock(registry: Registry) -> str:
    return f"training {registry.owner}"


def weight_versions(connection: Connection, encoder: str) -> dict[str, str | None]:
    """By owner. Until this encoder has its own, the latest of another serve, for what they learned from words."""
    query = select(weights.c.registry, weights.c.version).where(weights.c.version.is_not(None))
    best_last = weights.c.encoder == encoder, weights.c.last_feedback, weights.c.encoder
    return dict(connection.execute(query.order_by(*best_last)).all())


def load_weights(registries: Registries, name: str) -> None:
    with registries.changing(name):
        if not (registry := registries.held(name)):
            return
        with registries.database.reading() as connection:
            if (version := weight_versions(connection, registries.encoder.key).get(registry.owner)) == registry.weights:
                return
            query = select(weights.c.data).where(weights.c.registry == registry.owner, weights.c.version == version)
            data = connection.scalar(query)
        router = copy.copy(registry.router)
        try:
            router.learned = Learned.from_bytes(data) if data else None
        except LoadError as error:  # trying again would not help, and this process would never count as caught up
            _log.warning("routing without what was learned: %s", error, extra={"fields": {"registry": name}})
            router.learned = None
        registries.hold(replace(registry, router=router, weights=version))


def _own(registries: Registries, registry: Registry) -> ColumnElement[bool]:
    return (weights.c.registry == registry.owner) & (weights.c.encoder == registries.encoder.key)

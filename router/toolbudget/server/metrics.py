"""Prometheus metrics. With several workers, counters are summed over them all."""

import os
from collections.abc import Iterable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Histogram, Metric, ProcessCollector, generate_latest
from prometheus_client.multiprocess import MultiProcessCollector

from toolbudget.budget.alerts import shares_of
from toolbudget.budget.shares import SHARES, Budget
from toolbudget.budget.usage import UsageRecord
from toolbudget.selection.result import Cost

MULTIPROCESS_VARIABLE = "PROMETHEUS_MULTIPROC_DIR"
_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_SHARES = (0.0025, 0.005, 0.01, 0.02, 0.05, 0.08, 0.15, 0.2, 0.3, 0.5, 0.75, 1)
_METHODS = ("GET", "HEAD", "POST", "PUT", "DELETE")


class Metrics:
    def __init__(self) -> None:
        self._registry = CollectorRegistry()
        ProcessCollector(registry=self._registry)

        def counter(name: str, text: str, *labels: str) -> Counter:
            return Counter(name, text, labels, "toolbudget", registry=self._registry)

        def histogram(name: str, text: str, buckets: tuple[float, ...], *labels: str) -> Histogram:
            return Histogram(name, text, labels, "toolbudget", registry=self._registry, buckets=buckets)

        # Looking a series up by its labels costs more than counting in it.
        self._requests = cache(counter("requests", "HTTP requests.", "method", "route", "status").labels)
        self._seconds = cache(histogram("request_seconds", "Time to answer.", _SECONDS, "method", "route").labels)
        self._routes = cache(
            counter("routes", "Turns routed, by standing against the band.", "registry", "status").labels
        )
        self._sent = cache(counter("route_tokens", "Tokens of the picked tools.", "registry").labels)
        self._saved = cache(counter("route_tokens_saved", "Tokens saved against sending all.", "registry").labels)
        self._share = cache(
            histogram("route_share", "The picked tools' share of the window.", _SHARES, "registry").labels
        )
        self._tokens = cache(counter("usage_tokens", "Tokens in usage records.", "registry", "section").labels)
        self._shares = cache(
            histogram("usage_share", "Shares of the window in usage records.", _SHARES, "registry", "section").labels
        )

    def count_request(self, method: str, route: str, status: int, seconds: float) -> None:
        method = method if method in _METHODS else "other"
        self._requests(method, route, status).inc()
        self._seconds(method, route).observe(seconds)

    def count_route(self, registry: str, cost: Cost) -> None:
        self._routes(registry, cost.status).inc()
        self._sent(registry).inc(cost.tokens)
        self._saved(registry).inc(max(0, cost.saved))
        self._share(registry).observe(cost.share)

    def count_usage(self, registry: str, record: UsageRecord, budget: Budget) -> None:
        for section, tokens in record.tokens:
            self._tokens(registry, section).inc(tokens)
        if window := record.window_under(budget):
            for section, share in zip(SHARES, shares_of(record.tokens, window), strict=True):
                self._shares(registry, section).observe(share)

    def render(self, gauges: Iterable[Metric]) -> bytes:
        registry = self._registry
        if MULTIPROCESS_VARIABLE in os.environ:
            MultiProcessCollector(registry := CollectorRegistry())  # type: ignore[no-untyped-call]
        return generate_latest(registry) + generate_latest(_Fixed(gauges))


class _Fixed:
    def __init__(self, metrics: Iterable[Metric]) -> None:
        self._metrics = metrics

    def collect(self) -> Iterable[Metric]:
        return self._metrics

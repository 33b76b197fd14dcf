"""Prometheus metrics. They name tokens and tools, and never a scope or anything stored."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from prometheus_client import CollectorRegistry, Counter, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest
from prometheus_client.metrics_core import Metric

from capsa import Token

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
_BUCKETS = (0.002, 0.005, 0.01, 0.025, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10)


class ServerMetrics:
    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self._requests = Counter(
            "capsa_http_requests", "Requests, by HTTP status.", ["token", "code"], registry=registry
        )
        self._calls = Counter(
            "capsa_tool_calls",
            "Tool calls over MCP or JSON, by the answer's status or error code.",
            ["token", "tool", "outcome"],
            registry=registry,
        )
        self._seconds = Histogram(
            "capsa_tool_seconds",
            "How long tool calls took, their wait for a thread included.",
            ["token", "tool"],
            buckets=_BUCKETS,
            registry=registry,
        )

    def count_request(self, token: Token | None, code: int) -> None:
        self._requests.labels(token.id if token else "none", code).inc()

    def count_call(self, token: Token, tool: str, answer: dict[str, Any], seconds: float) -> None:
        self._calls.labels(token.id, tool, answer.get("error_code") or answer["status"]).inc()
        self._seconds.labels(token.id, tool).observe(seconds)

    def seen_by(self, token: Token) -> bytes:
        return generate_latest(_View(self._registry, token))


class _View(NamedTuple):
    """How busy others are is their business, unless the token was granted the metrics."""

    registry: CollectorRegistry
    token: Token

    def collect(self) -> Iterator[Metric]:
        for family in self.registry.collect():
            family.samples = [
                sample
                for sample in family.samples
                if self.token.metrics or sample.labels.get("token") == self.token.id
                # These would double the series, to say when each was first counted.
                if not sample.name.endswith("_created")
            ]
            if family.samples:
                yield family

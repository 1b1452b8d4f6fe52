"""What Prometheus scrapes."""

from __future__ import annotations

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "rotonda_http_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.runs = Counter("rotonda_runs", "Runs that ended.", ["graph", "status"], registry=registry)
        self.run_seconds = Histogram(
            "rotonda_run_seconds",
            "From when a run was due until it ended.",
            ["graph"],
            buckets=(0.01, 0.05, 0.25, 1, 5, 15, 60, 300, 1800),
            registry=registry,
        )
        self.active_runs = Gauge("rotonda_active_runs", "Runs not yet ended.", ["status"], registry=registry)
        self.streams = Gauge("rotonda_open_streams", "Event streams being read.", registry=registry)
        self.webhooks = Counter("rotonda_webhooks", "Attempts to deliver.", ["outcome"], registry=registry)

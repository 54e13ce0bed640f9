"""Prometheus metrics."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = own = CollectorRegistry()
        ProcessCollector(registry=own)
        labels = ["route", "version"]
        self.requests = Counter("txst_requests", "Answered requests.", [*labels, "status"], registry=own)
        self.seconds = Histogram("txst_request_seconds", "Time to answer.", labels, buckets=SECONDS, registry=own)
        self.queue = Gauge("txst_queue_length", "Requests waiting or worked on.", registry=own)
        self.versions = Gauge("txst_loaded_version", "1 for each loaded version.", ["role", "version"], registry=own)
        self.registry_up = Gauge("txst_registry_up", "Whether the last look at the registry worked.", registry=own)
        self.behind = Gauge("txst_behind_alias", "1 while the alias names another version.", registry=own)
        self.withdrawn = Gauge("txst_withdrawn", "1 while the loaded version is withdrawn.", registry=own)
        self.load_failures = Counter("txst_load_failures", "Failed tries to load a version.", ["version"], registry=own)

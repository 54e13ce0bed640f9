"""Prometheus metrics."""

from functools import partial

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector

SECONDS = (0.05, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 60)


class Metrics:
    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        counter, gauge = partial(Counter, registry=registry), partial(Gauge, registry=registry)
        labels = ["route", "version"]
        self.requests = counter("txst_requests", "Answered requests.", [*labels, "status"])
        self.seconds = Histogram("txst_request_seconds", "Time to answer.", labels, buckets=SECONDS, registry=registry)
        self.queue = gauge("txst_queue_length", "Requests waiting or worked on.")
        self.versions = gauge("txst_loaded_version", "1 for each loaded version.", ["role", "version"])
        self.registry_up = gauge("txst_registry_up", "Whether the last poll of the registry worked.")
        self.behind = gauge("txst_behind_alias", "1 while the alias names another version.")
        self.withdrawn = gauge("txst_withdrawn", "1 while the loaded version is withdrawn.")
        self.load_failures = counter("txst_load_failures", "Failed tries to load a version.", ["version"])
        self.canary_share = gauge("txst_canary_share", "The share of callers that go to the canary; 0 without one.")
        self.ratings = counter("txst_ratings", "Ratings that were accepted.", ["version", "rating"])
        self.records_written = counter("txst_records_written", "Requests and ratings written to the record.")
        self.records_lost = counter("txst_records_lost", "Requests and ratings that the record or the log dropped.")

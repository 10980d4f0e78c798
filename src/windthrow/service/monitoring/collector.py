"""Prometheus metrics, read at scrape time from the worker's status. Their number does not grow with the keys."""

import time
from collections.abc import Iterator, Sequence
from hashlib import blake2b

from prometheus_client.core import CounterMetricFamily as Counter
from prometheus_client.core import GaugeMetricFamily as Gauge
from prometheus_client.core import Metric
from prometheus_client.registry import Collector

from windthrow.service.monitoring.key_monitor import KeyMonitor
from windthrow.service.notifications.notifier import Notifier
from windthrow.service.status import COUNTER_DESCRIPTIONS, Status

_OUTCOMES = ("scored", "warming")
_GAUGE_DESCRIPTIONS = {
    "partitions": "Partitions assigned to this worker.",
    "lag": "Messages on those partitions that are still to be processed.",
    "keys_drifting": "Scoring keys whose p-values are small too often for their calibration to be valid.",
    "state_bytes": "Memory used by the keys' models.",
}
_MAX_LABEL_LENGTH = 200


class StatusCollector(Collector):
    def __init__(self, status: Status, monitor: KeyMonitor, top_key_count: int, notifiers: Sequence[Notifier]) -> None:
        self._status, self._monitor, self._top_key_count, self._notifiers = status, monitor, top_key_count, notifiers

    def collect(self) -> Iterator[Metric]:
        yield from self._collect_topic_metrics()
        yield from self._collect_worker_metrics()
        yield from self._collect_delivery_metrics()

    def _collect_topic_metrics(self) -> Iterator[Metric]:
        topics = self._status.topics.items()
        for name, description in COUNTER_DESCRIPTIONS.items():
            if name not in ("records", *_OUTCOMES):
                yield _build_metric(Counter, name, description, {(topic,): s.counts[name] for topic, s in topics})
        for name, description in _GAUGE_DESCRIPTIONS.items():
            yield _build_metric(Gauge, name, description, {(topic,): getattr(s.gauges, name) for topic, s in topics})
        nominal_counts = {(topic,): status.nominal_candidates for topic, status in topics}
        yield _build_metric(Counter, "nominal_candidates", "Candidates expected on normal data.", nominal_counts)
        latencies = {(topic,): status.latency for topic, status in topics if status.latency is not None}
        yield _build_metric(Gauge, "latency_seconds", "From the newest message's timestamp to its commit.", latencies)
        records = {(topic, outcome): status.counts[outcome] for topic, status in topics for outcome in _OUTCOMES}
        yield _build_metric(Counter, "records", COUNTER_DESCRIPTIONS["records"], records, ("topic", "outcome"))
        key_counts: dict = {}
        incident_counts: dict = {}
        for topic, gauges in ((topic, status.gauges) for topic, status in topics):
            key_counts |= {(topic, "warming"): gauges.keys_warming, (topic, "scoring"): gauges.keys_scoring}
            incident_counts |= {(topic, "anomaly"): gauges.open_incidents, (topic, "silence"): gauges.keys_silent}
        yield _build_metric(Gauge, "keys", "Keys in memory.", key_counts, ("topic", "state"))
        yield _build_metric(Gauge, "open_incidents", "Incidents that are open.", incident_counts, ("topic", "kind"))
        scores = {  # highest last, so that it takes precedence if a key has moved and is in two partitions
            (topic, _truncate_label(key)): score
            for topic, top_keys in self._monitor.get_top_keys().items()
            for score, key in reversed(top_keys[: self._top_key_count])
        }
        description = "The highest score of the last one to two minutes, for the highest-scoring keys."
        yield _build_metric(Gauge, "key_score", description, scores, ("topic", "key"))

    def _collect_worker_metrics(self) -> Iterator[Metric]:
        status = self._status
        heartbeat_age = 0 if status.heartbeat is None else time.monotonic() - status.heartbeat
        yield Counter("windthrow_commits", "Commits that succeeded.", status.commit_count)
        yield Counter("windthrow_commit_failures", "Commits that failed.", status.commit_failure_count)
        yield Counter("windthrow_restores", "Partitions restored.", status.restore_count)
        yield Gauge("windthrow_last_restore_seconds", "Duration of the latest restore.", status.last_restore_seconds)
        yield Gauge("windthrow_ready", "Whether /readyz returns 200.", not status.problems)
        yield Gauge("windthrow_heartbeat_age_seconds", "Time since the worker loop's last iteration.", heartbeat_age)

    def _collect_delivery_metrics(self) -> Iterator[Metric]:
        labels = "feed", "host"
        notifiers = {(item.receiver.kind, item.receiver.endpoint.host): item for item in self._notifiers}.items()
        requests = {(*key, name): count for key, item in notifiers for name, count in item.request_counts.items()}
        yield _build_metric(Counter, "feed_requests", "Requests to a receiver.", requests, (*labels, "outcome"))
        is_up = {key: not notifier.last_error for key, notifier in notifiers}
        yield _build_metric(Gauge, "feed_up", "0 if the latest request failed or was rejected.", is_up, labels)
        dropped_counts = {key: notifier.queue.dropped_resolution_count for key, notifier in notifiers}
        yield _build_metric(Counter, "feed_dropped", "Resolutions dropped after an outage.", dropped_counts, labels)


def _build_metric(kind: type, name: str, description: str, samples: dict, labels: Sequence[str] = ("topic",)) -> Metric:
    metric = kind(f"windthrow_{name}", description, labels=labels)
    for label_values, value in samples.items():
        metric.add_metric(label_values, value)
    return metric


def _truncate_label(key: str) -> str:
    """A hash suffix distinguishes long keys that have the same prefix."""
    if len(key) <= _MAX_LABEL_LENGTH:
        return key
    return f"{key[: _MAX_LABEL_LENGTH - 9]}…{blake2b(key.encode(), digest_size=4).hexdigest()}"

"""Builds the page's view model from a running worker."""

import heapq
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import chain

import numpy as np

from windthrow.outputs.formatting import format_count
from windthrow.outputs.incidents import IncidentView
from windthrow.service.monitoring.incident_store import IncidentStore
from windthrow.service.monitoring.key_monitor import MAX_LISTED_KEYS, KeyMonitor, MonitoredPartition
from windthrow.service.monitoring.record_history import KeyHistory
from windthrow.service.notifications.notifier import Notifier
from windthrow.service.status import Gauges, Status, TopicStatus
from windthrow.stream.batch import NO_TIME
from windthrow.stream.status import FieldStatus, KeyStatus
from windthrow.web import panels
from windthrow.web.charts import Trace, count_p_values
from windthrow.web.view_models import Calibration, KeyPanel, KeyRow, Page, Tile, build_key_query

type TopicKey = tuple[str, str]

MAX_LISTED_INCIDENTS, MAX_CHARTS, MAX_POINTS = 100, 24, 1024
# With fewer of a key's records in the history, its charts show the model's window.
MIN_HISTORY_POINTS = 64
# The worker runs queries many times per second, unless it is blocked on Kafka.
QUERY_TIMEOUT_SECONDS = 2


@dataclass
class _KeySnapshot:
    statuses: dict[TopicKey, tuple[KeyStatus, float | None]] = field(default_factory=dict)
    """Each key's status and peak score."""
    p_values: np.ndarray = field(default_factory=lambda: np.empty(0))
    selected: tuple[TopicKey, KeyHistory] | None = None


class LivePage:
    def __init__(
        self, group: str, status: Status, store: IncidentStore, monitor: KeyMonitor, notifiers: Sequence[Notifier]
    ) -> None:
        self._group, self._status, self._store, self._monitor = group, status, store, monitor
        self._notifiers = notifiers

    def build_page(self, topic: str | None, key: str | None, search: str) -> Page:
        requested = None if key is None else (topic or next(iter(self._status.topics), ""), key)
        topics, (opened, resolved) = self._status.topics, self._store.get_incidents()
        most_severe = heapq.nlargest(MAX_LISTED_INCIDENTS, opened, lambda i: (i.severity_rank, i.opened_at or ""))
        gauges = Gauges(*map(sum, zip(*(status.gauges for status in topics.values()), strict=True)))
        counts: Counter[str] = sum((status.counts for status in topics.values()), Counter())
        problems = [*self._status.problems.values(), *filter(None, (item.last_error for item in self._notifiers))]
        try:
            listed, match_count = self._search_keys(search) if search else (self._select_keys(most_severe), None)
            recent = [] if search else [(incident.topic, incident.key) for incident in most_severe + resolved[:10]]
            candidates = [requested] if requested else recent + listed
            snapshot = self._monitor.run_query(lambda: self._take_snapshot(listed, candidates), QUERY_TIMEOUT_SECONDS)
            if requested and not snapshot.selected:
                problems.append(f"another worker holds this key, or it has expired or never reported: {requested[1]}")
        except TimeoutError:
            listed, match_count, snapshot = [], None, _KeySnapshot()
            problems.append("the worker is busy or waiting for Kafka, so its keys cannot be shown just now")
        incidents: dict[TopicKey, list[IncidentView]] = {topic_key: [] for topic_key in snapshot.statuses}
        for incident in chain(opened, resolved):
            incidents.get((incident.topic, incident.key), []).append(incident)
        rows = {
            topic_key: KeyRow(*topic_key, panels.get_key_state(status, incidents[topic_key]), status.records, score)
            for topic_key, (status, score) in snapshot.statuses.items()
        }
        key_panels = []
        if snapshot.selected:
            selected, history = snapshot.selected
            key_panels = [_build_panel(rows[selected], snapshot.statuses[selected][0], history, incidents[selected])]
        return Page(
            subject=f"{', '.join(topics)} · group {self._group}",
            is_live=True,
            get_key_url=build_key_query,
            problems=problems,
            tiles=_build_tiles(counts, gauges, len(opened)),
            open_incidents=most_severe,
            open_count=len(opened),
            resolved_incidents=resolved[:MAX_LISTED_INCIDENTS],
            resolved_count=max(counts["incidents_resolved"], len(resolved)),
            key_rows=[rows[topic_key] for topic_key in listed if topic_key in rows],
            key_count=gauges.keys_warming + gauges.keys_scoring if match_count is None else match_count,
            search=search,
            panels=key_panels,
            calibration=[_build_calibration(topic, status) for topic, status in topics.items()],
            figures=panels.build_p_value_figures(count_p_values(snapshot.p_values)),
        )

    def _select_keys(self, incidents: Sequence[IncidentView]) -> list[TopicKey]:
        """The keys of `incidents`, then those with the highest scores, then any."""
        top_keys = [(score, topic, key) for topic, keys in self._monitor.get_top_keys().items() for score, key in keys]
        selected = dict.fromkeys((incident.topic, incident.key) for incident in incidents)
        selected |= dict.fromkeys((topic, key) for _, topic, key in sorted(top_keys, reverse=True))
        if len(selected) < MAX_LISTED_KEYS:
            selected |= {(topic, key): None for topic, keys in self._list_keys() for key in keys[:MAX_LISTED_KEYS]}
        return list(selected)[:MAX_LISTED_KEYS]

    def _search_keys(self, search: str) -> tuple[list[TopicKey], int]:
        """The shortest matches, so an exact match is first, and the number of all matches."""
        text = search.casefold()
        hits = [(len(key), key, topic) for topic, keys in self._list_keys() for key in keys if text in key.casefold()]
        return [(topic, key) for _, key, topic in heapq.nsmallest(MAX_LISTED_KEYS, hits)], len(hits)

    def _list_keys(self) -> list[tuple[str, list[str]]]:
        partitions = self._monitor.partitions.items()
        return self._monitor.run_query(
            lambda: [(topic, monitored.detector.keys()) for (topic, _), monitored in partitions], QUERY_TIMEOUT_SECONDS
        )

    def _take_snapshot(self, listed: list[TopicKey], candidates: list[TopicKey]) -> _KeySnapshot:
        """Runs on the worker thread. Selects the first of `candidates` that this worker has."""
        topic_keys = list(dict.fromkeys(listed + candidates))
        locations: dict[TopicKey, tuple[MonitoredPartition, int]] = {}
        for (topic, _), monitored in self._monitor.partitions.items():
            slots = zip(topic_keys, monitored.detector.find_slots([key for _, key in topic_keys]).tolist(), strict=True)
            locations |= {pair: (monitored, slot) for pair, slot in slots if slot >= 0 and pair[0] == topic}
        snapshot = _KeySnapshot(p_values=self._monitor.p_values.get_column("p_value").copy())
        if selected := next((topic_key for topic_key in candidates if topic_key in locations), None):
            snapshot.selected = selected, self._monitor.copy_key_history(*locations[selected], MAX_POINTS)
        for topic_key in locations.keys() & {*listed, selected}:
            monitored, slot = locations[topic_key]
            snapshot.statuses[topic_key] = monitored.detector.get_status(topic_key[1]), monitored.get_peak_score(slot)
        return snapshot


def _build_tiles(counts: Counter[str], gauges: Gauges, open_count: int) -> list[Tile]:
    return [
        Tile(f"{open_count:,}", "Open incidents", open_count > 0),
        Tile(f"{counts['alerts']:,}", "Alerts since start"),
        Tile(f"{counts['records']:,}", "Records since start"),
        Tile(f"{gauges.keys_scoring:,}", "Keys scoring"),
        Tile(f"{gauges.keys_warming:,}", "Keys warming up"),
        Tile(f"{gauges.lag:,}", "Messages behind"),
        Tile(f"{counts['dead_letters']:,}", "Dead letters", counts["dead_letters"] > 0),
    ]


def _build_calibration(topic: str, status: TopicStatus) -> Calibration:
    scored, candidates, alerts = (status.counts[name] for name in ("scored", "candidates", "alerts"))
    return Calibration(topic, scored, candidates, status.nominal_candidates, alerts, status.gauges.keys_drifting)


def _build_panel(row: KeyRow, status: KeyStatus, history: KeyHistory, incidents: Sequence[IncidentView]) -> KeyPanel:
    names = panels.select_charted_fields(status, incidents, MAX_CHARTS)
    if len(history.times) >= min(MIN_HISTORY_POINTS, len(status.trusted)):
        traces = {name: history.get_trace(name, status.records) for name in names}
        return panels.build_key_panel(row, status, incidents, traces)
    note = (
        "The page's history holds too few of this key's records, so the charts show the "
        f"{format_count(len(status.trusted), 'record')} in its model's window, with any daily and weekly seasons "
        "removed, against the range remembered now."
    )
    fields = {field_status.name: field_status for field_status in status.fields}
    traces = {name: _build_window_trace(status, fields[name]) for name in names}
    return panels.build_key_panel(row, status, incidents, traces, [note])


def _build_window_trace(status: KeyStatus, field_status: FieldStatus) -> Trace:
    values, is_outlier = field_status.recent[-MAX_POINTS:], ~status.trusted[-MAX_POINTS:]
    bands = np.column_stack(np.broadcast_arrays(values, field_status.low, field_status.high))
    record_numbers = np.arange(status.records - len(values), status.records) + 1
    return Trace(record_numbers, np.full(len(values), NO_TIME), bands, is_outlier)

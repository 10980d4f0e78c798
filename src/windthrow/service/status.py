"""A worker's counters, gauges and readiness: plain values that the worker writes, and that any thread can read."""

import time
from collections import Counter
from dataclasses import dataclass, field
from threading import Lock
from typing import NamedTuple

COUNTER_DESCRIPTIONS = {
    "messages": "Messages that reached scoring.",
    "skipped": "Messages that were tombstones, empty or without a measurement.",
    "dead_letters": "Messages sent to the dead-letter topic.",
    "rekeyed": "Messages forwarded to the re-key topic.",
    "lost": "Offsets that expired before they were read.",
    "records": "Records given to the detector; a message may hold many.",
    "scored": "Records that got a p-value.",
    "warming": "Records of keys that were still warming up.",
    "incomplete": "Records that lacked some of their key's fields.",
    "candidates": "Records whose p-value was low enough to be verified.",
    "alerts": "Alerts published.",
    "incidents_opened": "Incidents opened, silences included.",
    "incidents_resolved": "Incidents resolved, silences included.",
    "rebuilds": "Models rebuilt.",
    "evicted": "Keys dropped because their partition held too many.",
    "expired": "Keys dropped because they were idle.",
    "truncated": "Outputs cut to fit their topic's size limit.",
}
# Longer than any single blocking operation of the poll loop, such as importing a large partition's keys.
HEARTBEAT_TIMEOUT_SECONDS = 120


class Gauges(NamedTuple):
    """Summed over the worker's partitions of one input, about once a second. The names are published."""

    partitions: int = 0
    lag: int = 0
    keys_warming: int = 0
    keys_scoring: int = 0
    keys_drifting: int = 0
    keys_silent: int = 0
    open_incidents: int = 0
    state_bytes: int = 0


@dataclass
class TopicStatus:
    """Covers committed work only."""

    counts: Counter[str] = field(default_factory=lambda: Counter(dict.fromkeys(COUNTER_DESCRIPTIONS, 0)))
    nominal_candidates: float = 0  # the expected candidate count if all scored records were normal
    gauges: Gauges = field(default_factory=Gauges)
    latency: float | None = None  # seconds from the newest message's timestamp to its commit


@dataclass
class Status:
    topics: dict[str, TopicStatus] = field(default_factory=dict)
    problems: dict[str, str] = field(default_factory=lambda: {"start": "starting"})
    """Why the worker is not ready, by kind. Copy-on-write."""
    url: str | None = None  # of the HTTP server, once it has started
    heartbeat: float | None = None
    commit_count: int = 0
    commit_failure_count: int = 0
    restore_count: int = 0
    last_restore_seconds: float = 0  # from a partition's assignment to the end of its replay
    _problems_lock: Lock = field(default_factory=Lock, init=False, repr=False, compare=False)

    @property
    def is_alive(self) -> bool:
        return self.heartbeat is None or time.monotonic() - self.heartbeat < HEARTBEAT_TIMEOUT_SECONDS

    def record_heartbeat(self) -> None:
        self.heartbeat = time.monotonic()

    def set_restoring(self, partition_count: int) -> None:
        self.set_problem("restore", f"restoring {partition_count} partitions" if partition_count else None)

    def set_problem(self, kind: str, text: str | None) -> bool:
        """Set the readiness problem of `kind`, or clear it if `text` is None. Returns whether the problem is new."""
        with self._problems_lock:
            previous = self.problems
            if previous.get(kind) == text:
                return False
            others = {name: value for name, value in previous.items() if name != kind}
            self.problems = others | {kind: text} if text else others
        return bool(text) and kind not in previous

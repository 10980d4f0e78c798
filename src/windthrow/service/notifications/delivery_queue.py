"""Pending notifications for one receiver, with their send times. It has one entry per incident, even in an outage."""

import heapq
from collections import deque
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count
from math import inf
from typing import NamedTuple

from windthrow.outputs.incidents import IncidentView

# With the default resend interval, the incident has expired at the receiver long before this timeout.
RESOLUTION_TIMEOUT_SECONDS = 900
MAX_RESOLUTIONS = 50_000
_NOT_SCHEDULED = -1


class DeliveryPolicy(NamedTuple):
    resend_interval: float
    min_firing_seconds: float
    resolution_send_count: int


class Notification(NamedTuple):
    incident: IncidentView
    is_firing: bool
    is_repeat: bool
    seconds_since_fired: float
    seconds_since_resolved: float = 0


@dataclass(eq=False)
class _Entry:
    incident: IncidentView
    must_fire: bool
    """It is sent as firing once, even if it has resolved by then."""
    added_at: float
    fired_at: float | None = None
    resolved_at: float | None = None
    resolution_send_count: int = 0
    is_released: bool = False
    sequence: int = _NOT_SCHEDULED
    """Identifies its current heap item; items with other numbers are stale."""


class DeliveryQueue:
    """Not thread-safe. Times are seconds on a monotonic clock."""

    def __init__(self, policy: DeliveryPolicy) -> None:
        self.dropped_resolution_count = 0
        self._policy, self._sequences = policy, count()
        self._entries: dict[tuple[str, str], _Entry] = {}
        self._heap: list[tuple[float, int, _Entry]] = []
        self._resolutions: deque[tuple[float, _Entry]] = deque()

    def __len__(self) -> int:
        return len(self._entries)

    def update_incident(self, incident: IncidentView, must_fire: bool, now: float) -> None:
        existing = self._entries.get(incident.identity)
        if existing and existing.incident.resolution and not incident.resolution:  # a replay without transactions
            self._remove_entry(existing)
            existing = None
        entry = self._entries[incident.identity] = existing or _Entry(incident, must_fire, now)
        previous, entry.incident, entry.is_released = entry.incident, incident, False
        if incident.resolution:
            entry.resolved_at = now if entry.resolved_at is None else entry.resolved_at
            self._resolutions.append((now, entry))
            self._drop_expired_resolutions(now)
            self._schedule_resolution(entry, now)
        elif not existing or incident.severity != previous.severity:
            self._schedule_entry(entry, now)

    def release_incidents(self, topic: str, incident_ids: Iterable[str]) -> None:
        """Stop resending incidents that another worker now owns. Those that have not fired are still sent once."""
        for incident_id in incident_ids:
            if entry := self._entries.get((topic, incident_id)):
                entry.is_released = True
                if not entry.must_fire:
                    self._remove_entry(entry)

    def is_resolution_pending(self, topic: str, incident_id: str) -> bool:
        entry = self._entries.get((topic, incident_id))
        return entry is not None and not entry.resolution_send_count

    def pop_due(self, now: float, max_count: int, outage_end: float = -inf) -> list[Notification]:
        """Follow with `mark_delivered` or `mark_failed`. An incident added before `outage_end` fires only if open."""
        self._drop_expired_resolutions(now)
        notifications: list[Notification] = []
        while self._heap and self._heap[0][0] <= now and len(notifications) < max_count:
            _, sequence, entry = heapq.heappop(self._heap)
            if sequence != entry.sequence:
                continue
            entry.sequence, was_missed = _NOT_SCHEDULED, entry.added_at <= outage_end
            if was_missed and entry.is_released:
                self._remove_entry(entry)
                continue
            entry.must_fire &= not (was_missed and entry.incident.resolution)
            is_too_short = entry.fired_at is not None and now < self._get_earliest_resolution_time(entry)
            is_firing = entry.must_fire or not entry.incident.resolution or is_too_short
            is_repeat = entry.fired_at is not None if is_firing else entry.resolution_send_count > 0
            ages = (0 if time is None else now - time for time in (entry.fired_at, entry.resolved_at))
            notifications.append(Notification(entry.incident, is_firing, is_repeat, *ages))
        return notifications

    def mark_delivered(self, notifications: Sequence[Notification], now: float) -> None:
        for incident, is_firing, *_ in notifications:
            entry = self._entries.get(incident.identity)
            if not entry or not (is_firing or entry.incident.resolution):
                continue  # removed or reopened during the request
            if is_firing:
                entry.must_fire, entry.fired_at = False, now if entry.fired_at is None else entry.fired_at
            entry.resolution_send_count += not is_firing
            if entry.is_released or entry.resolution_send_count >= self._policy.resolution_send_count:
                self._remove_entry(entry)
            elif is_firing and entry.incident.resolution:
                self._schedule_resolution(entry, now)
            elif entry.sequence == _NOT_SCHEDULED:  # otherwise it changed during the request, and is already due
                self._schedule_entry(entry, now + self._policy.resend_interval)

    def mark_failed(self, notifications: Sequence[Notification], now: float) -> None:
        for notification in notifications:
            if entry := self._entries.get(notification.incident.identity):
                self._schedule_entry(entry, now)

    def reschedule_open_incidents(self, now: float) -> None:
        for entry in self._entries.values():
            if not entry.incident.resolution and entry.sequence != _NOT_SCHEDULED:
                self._schedule_entry(entry, now)

    def _get_earliest_resolution_time(self, entry: _Entry) -> float:
        if entry.fired_at is not None:
            return entry.fired_at + self._policy.min_firing_seconds
        # Without `must_fire`, the partition's previous owner may have fired it just before `added_at`.
        return -inf if entry.must_fire else entry.added_at + self._policy.min_firing_seconds

    def _schedule_resolution(self, entry: _Entry, now: float) -> None:
        """Until its resolution is due, a fired incident is resent, in case the receiver restarts."""
        resend_time = inf if entry.fired_at is None else now + self._policy.resend_interval
        self._schedule_entry(entry, min(max(now, self._get_earliest_resolution_time(entry)), resend_time))

    def _schedule_entry(self, entry: _Entry, send_time: float) -> None:
        entry.sequence = next(self._sequences)
        heapq.heappush(self._heap, (send_time, entry.sequence, entry))
        if len(self._heap) > 2 * len(self._entries) + 64:
            self._heap = sorted(item for item in self._heap if item[1] == item[2].sequence)

    def _drop_expired_resolutions(self, now: float) -> None:
        cutoff = now - RESOLUTION_TIMEOUT_SECONDS - self._policy.min_firing_seconds
        while self._resolutions and (self._resolutions[0][0] < cutoff or len(self._resolutions) > MAX_RESOLUTIONS):
            _, entry = self._resolutions.popleft()
            if self._entries.get(entry.incident.identity) is entry:
                self.dropped_resolution_count += not entry.resolution_send_count
                self._remove_entry(entry)

    def _remove_entry(self, entry: _Entry) -> None:
        entry.sequence = _NOT_SCHEDULED
        del self._entries[entry.incident.identity]

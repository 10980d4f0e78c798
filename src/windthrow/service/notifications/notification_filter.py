"""Decides which incidents are sent. Those found in a backlog are deferred, since most have already resolved."""

import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from itertools import takewhile

from windthrow.kafka.messages import IntArray
from windthrow.outputs.incidents import IncidentView, should_notify
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.service.notifications.notifier import Notifier
from windthrow.service.observer import Observer
from windthrow.service.status import Status
from windthrow.settings.service import WorkerSettings
from windthrow.stream.batch import NO_TIME, Batch
from windthrow.stream.verdicts import Verdicts

# The lag gauge is up to two seconds old, and a scored resolution may wait for one more commit.
GRACE_SECONDS = 3
_PROBLEMS_WITH_UNKNOWN_LAG = frozenset(("start", "restore", "kafka", "commit"))


@dataclass
class _PartitionState:
    latest_record_time: float = 0
    caught_up_at: float | None = None
    deferred: dict[str, tuple[float, IncidentView]] = field(default_factory=dict)
    """By incident id, with the time of the first deferral; oldest first."""
    sent_ids: set[str] = field(default_factory=set)
    restored_ids: set[str] = field(default_factory=set)
    """Incidents that the partition's previous owner may have sent."""


class NotificationFilter(Observer):
    def __init__(
        self, settings: WorkerSettings, status: Status, notifiers: list[Notifier], clock: Callable = time.time
    ) -> None:
        self._status, self._notifiers, self._clock = status, notifiers, clock
        self._settings = settings
        self._backlog_age, self._grace_seconds = settings.feed_backlog_age, GRACE_SECONDS + settings.commit_interval
        self._partitions: defaultdict[tuple[str, int], _PartitionState] = defaultdict(_PartitionState)

    def on_incident_changed(self, incident: IncidentView, partition: int, cause: Alert | IncidentUpdate | None) -> None:
        """`cause` is the output that changed `incident`, or None if it was restored with its partition."""
        if not should_notify(incident, self._settings):
            return
        state, now = self._partitions[incident.topic, partition], self._clock()
        deferred_at, _ = state.deferred.get(incident.id, (now, None))
        if cause is None:
            state.restored_ids.add(incident.id)
        if incident.id in state.sent_ids or (cause and now - _get_earliest_time(cause) < self._backlog_age):
            self._send_incident(incident, state, must_fire=incident.id not in state.sent_ids)
        elif not incident.resolution:
            state.deferred[incident.id] = deferred_at, incident
        elif incident.id in state.restored_ids:
            self._send_incident(incident, state, must_fire=False)
        if incident.resolution:
            state.deferred.pop(incident.id, None)
            state.sent_ids.discard(incident.id)
            state.restored_ids.discard(incident.id)

    def on_batch_scored(self, topic: str, partition: int, batch: Batch, _: Verdicts, timestamps: IntArray) -> None:
        log_time, event_time = int(timestamps[-1]) / 1e3, int(batch.times[-1])
        record_time = log_time if event_time == NO_TIME else min(log_time, event_time / 1e6)
        self._partitions[topic, partition].latest_record_time = record_time

    def on_poll_end(self) -> None:
        now, is_lag_unknown = self._clock(), not _PROBLEMS_WITH_UNKNOWN_LAG.isdisjoint(self._status.problems)
        cutoff = now - self._grace_seconds
        for (topic, _), state in self._partitions.items():
            is_old = now - state.latest_record_time > self._backlog_age
            if is_lag_unknown or (is_old and self._status.topics[topic].gauges.lag):
                state.caught_up_at = None
            elif state.caught_up_at is None:
                state.caught_up_at = now
            elif state.deferred and state.caught_up_at < cutoff:
                for _, incident in list(takewhile(lambda item: item[0] < cutoff, state.deferred.values())):
                    self._send_incident(incident, state, must_fire=True)

    def on_partition_released(self, topic: str, partition: int) -> None:
        if state := self._partitions.pop((topic, partition), None):
            for notifier in self._notifiers:
                notifier.release_incidents(topic, state.sent_ids)

    def is_resolution_pending(self, topic: str, incident_id: str) -> bool:
        return any(notifier.is_resolution_pending(topic, incident_id) for notifier in self._notifiers)

    def _send_incident(self, incident: IncidentView, state: _PartitionState, must_fire: bool) -> None:
        state.deferred.pop(incident.id, None)
        state.sent_ids.add(incident.id)
        for notifier in self._notifiers:
            notifier.update_incident(incident, must_fire)


def _get_earliest_time(cause: Alert | IncidentUpdate) -> float:
    """The minimum of event time and log time, since old records may have been produced only now."""
    return min((datetime.fromisoformat(text).timestamp() for text in (cause.time, cause.logged_at) if text), default=0)

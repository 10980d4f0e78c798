"""One receiver's delivery thread. The worker only updates a queue, so a slow or failed receiver never blocks it."""

import logging
import time
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from threading import Event, Lock, Thread

from msgspec import json

from windthrow.outputs.incidents import IncidentView
from windthrow.service.notifications.delivery_queue import DeliveryQueue, Notification
from windthrow.service.notifications.endpoint import TIMEOUT_SECONDS, DeliveryError, RejectedError, TooLargeError
from windthrow.service.notifications.receivers import Receiver

log = logging.getLogger(__name__)

MAX_NOTIFICATIONS_PER_REQUEST = 100
# The default limit of common proxies. A notifier lowers its own limit on status 413.
MAX_REQUEST_BYTES = 1_000_000
# If a response corrects the estimate of the receiver's clock by more, the request is repeated with the new times.
MAX_CLOCK_CORRECTION = timedelta(seconds=2 * TIMEOUT_SECONDS)
POLL_SECONDS, MIN_BACKOFF_SECONDS, MAX_BACKOFF_SECONDS = 0.1, 0.5, 15
# This many consecutive failures are an outage. Incidents that resolve during one no longer fire.
OUTAGE_FAILURE_COUNT = 3
# What remains of Kubernetes' 30 s grace period after the worker has stopped.
FLUSH_SECONDS = 3


class Notifier:
    def __init__(self, receiver: Receiver) -> None:
        self.receiver = receiver
        self.queue, self._lock = DeliveryQueue(receiver.policy), Lock()
        self.request_counts = Counter(delivered=0, failed=0, rejected=0)
        self.last_error: str | None = None
        self._max_request_bytes, self._failure_count = MAX_REQUEST_BYTES, 0
        self._next_probe_time, self._outage_end = 0.0, float("-inf")

    def __str__(self) -> str:
        return f"the {self.receiver.kind} at {self.receiver.endpoint.host}"

    def update_incident(self, incident: IncidentView, must_fire: bool) -> None:
        with self._lock:
            self.queue.update_incident(incident, must_fire, time.monotonic())

    def release_incidents(self, topic: str, incident_ids: Iterable[str]) -> None:
        with self._lock:
            self.queue.release_incidents(topic, incident_ids)

    def is_resolution_pending(self, topic: str, incident_id: str) -> bool:
        with self._lock:
            return self.queue.is_resolution_pending(topic, incident_id)

    def deliver_until(self, stop: Event) -> None:
        is_stopping = False
        while not is_stopping:
            backoff = min(MIN_BACKOFF_SECONDS * 2 ** min(self._failure_count - 1, 16), MAX_BACKOFF_SECONDS)
            is_stopping = stop.wait(backoff if self._failure_count else POLL_SECONDS)
            while self._send_due_notifications():
                pass

    def _send_due_notifications(self) -> bool:
        """Send one request, and return whether another may follow immediately."""
        with self._lock:
            notifications = self.queue.pop_due(time.monotonic(), MAX_NOTIFICATIONS_PER_REQUEST, self._outage_end)
        # With nothing to send, an empty request probes whether `last_error` has cleared.
        if not notifications and not (self.last_error and time.monotonic() > self._next_probe_time):
            return False
        self._next_probe_time = time.monotonic() + self.receiver.policy.resend_interval
        try:
            self._post_notifications(notifications)
        except RejectedError as error:  # the receiver may have kept some, and open incidents are resent anyway
            self._record_outcome("rejected", f"{self} rejected incidents: {error}")
        except Exception as error:  # if this thread ended, notifications would stop silently
            self._failure_count += 1
            if self._failure_count >= OUTAGE_FAILURE_COUNT:
                self._outage_end = time.monotonic()
            cause = error if isinstance(error, DeliveryError) else type(error).__name__  # others may quote the URL
            self._record_outcome("failed", f"cannot deliver to {self}: {cause}")
            with self._lock:
                self.queue.mark_failed(notifications, time.monotonic())
            return False
        else:
            self._record_outcome("delivered", None)
        with self._lock:
            if self._failure_count:  # the receiver may have restarted and lost its state
                self.queue.reschedule_open_incidents(time.monotonic())
            self.queue.mark_delivered(notifications, time.monotonic())
        self._failure_count = 0
        return True

    def _post_notifications(self, notifications: list[Notification]) -> None:
        """Post a prefix that fits in one request. The remainder is removed from `notifications` and rescheduled."""
        _, endpoint, _, build_body, get_time = self.receiver
        while True:
            body = json.encode(build_body(notifications, now := get_time()))
            if len(notifications) <= 1 or len(body) <= self._max_request_bytes:
                try:
                    endpoint.post_json(body)
                    if abs((corrected_time := get_time()) - now) > MAX_CLOCK_CORRECTION:
                        endpoint.post_json(json.encode(build_body(notifications, corrected_time)))
                    return
                except TooLargeError:
                    if len(notifications) <= 1:
                        raise
                    self._max_request_bytes = len(body) // 2
            kept_count = len(notifications) // 2
            with self._lock:
                self.queue.mark_failed(notifications[kept_count:], time.monotonic())
            del notifications[kept_count:]

    def _record_outcome(self, outcome: str, error: str | None) -> None:
        self.request_counts[outcome] += 1
        if error and not self.last_error:
            log.warning("%s; scoring continues, and open incidents will be resent", error)
        elif self.last_error and not error:
            log.info("%s accepts incidents again", self)
        self.last_error = error


@contextmanager
def run_notifiers(notifiers: Iterable[Notifier]) -> Iterator[None]:
    """On exit, the threads have `FLUSH_SECONDS` to send what is due."""
    stop = Event()
    threads = [Thread(target=item.deliver_until, args=(stop,), name=str(item), daemon=True) for item in notifiers]
    for thread in threads:
        thread.start()
    try:
        yield
    finally:
        stop.set()
        deadline = time.monotonic() + FLUSH_SECONDS
        for thread in threads:
            thread.join(max(0, deadline - time.monotonic()))

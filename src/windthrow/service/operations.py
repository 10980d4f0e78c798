"""Assembles a worker's observers, with the HTTP server and the notifiers that they supply."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from prometheus_client import CollectorRegistry, ProcessCollector

from windthrow.service.api.live_page import LivePage
from windthrow.service.api.server import run_server
from windthrow.service.monitoring.collector import StatusCollector
from windthrow.service.monitoring.incident_store import IncidentStore
from windthrow.service.monitoring.key_monitor import KeyMonitor
from windthrow.service.notifications.notification_filter import NotificationFilter
from windthrow.service.notifications.notifier import Notifier, run_notifiers
from windthrow.service.notifications.receivers import create_receivers
from windthrow.service.observer import Observer, WorkerInputs
from windthrow.service.status import Status
from windthrow.settings.service import WorkerSettings
lazy from windthrow.service.api.app import create_app


class Operations:
    def __init__(self, settings: WorkerSettings, status: Status) -> None:
        self._settings, self._status = settings, status
        self._notifiers = notifiers = list(map(Notifier, create_receivers(settings)))
        notification_filter = NotificationFilter(settings, status, notifiers) if notifiers else None
        store = IncidentStore(notification_filter.on_incident_changed if notification_filter else lambda *_: None)
        monitor = KeyMonitor(settings)
        self.observers: list[Observer] = list(filter(None, [store, monitor, notification_filter]))
        is_resolution_pending = notification_filter.is_resolution_pending if notification_filter else None
        self.worker_inputs = WorkerInputs(lambda: monitor.needs_bands, is_resolution_pending)
        self._page, self._registry = LivePage(settings.group, status, store, monitor, notifiers), CollectorRegistry()
        self._registry.register(StatusCollector(status, monitor, settings.top_keys, notifiers))
        ProcessCollector(registry=self._registry)

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        def load_app(is_loopback: bool) -> Callable:
            return create_app(self._settings, self._status, self._registry, self._page, is_loopback)

        with run_server(self._settings, load_app) as self._status.url, run_notifiers(self._notifiers):
            yield

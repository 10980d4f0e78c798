"""The request bodies and delivery policies of Alertmanager and the webhook."""

from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from msgspec import Raw

from windthrow.inputs.text import truncate_text
from windthrow.outputs.incidents import IncidentView
from windthrow.service.notifications.delivery_queue import DeliveryPolicy, Notification
from windthrow.service.notifications.endpoint import Endpoint
from windthrow.settings.operations import OperationsSettings
from windthrow.settings.secrets import read_secret
from windthrow.settings.service import WorkerSettings
from windthrow.web.view_models import build_key_query

WEBHOOK_VERSION = 1
# An incident expires at the receiver after this many resend intervals, which covers a restart or a rebalance.
LIFETIME_INTERVAL_COUNT = 5
# Alertmanager asks its clients to resend resolutions too.
ALERTMANAGER_RESOLUTION_SEND_COUNT = 3
# Alertmanager ignores a resolution whose `endsAt` is in its future. This allows for a proxy that sets `Date`.
_CLOCK_MARGIN_SECONDS = 2
_ALERTS_PATH = "/api/v2/alerts"
_ALERT_NAMES = {"anomaly": "WindthrowAnomaly", "silence": "WindthrowSilence"}
_MAX_TEXT_LENGTH = 1000  # paging services reject much longer texts


class Receiver(NamedTuple):
    kind: str
    endpoint: Endpoint
    policy: DeliveryPolicy
    build_body: Callable[[Sequence[Notification], datetime], Any]
    get_time: Callable[[], datetime]


def create_receivers(settings: WorkerSettings) -> Iterator[Receiver]:
    interval, ca_file, webhook = settings.feed_resend_interval, settings.feed_ca_file, settings.webhook
    for url in dict.fromkeys(_build_alerts_url(url.get_secret_value()) for url in settings.alertmanager):
        policy = DeliveryPolicy(interval, settings.alertmanager_min_firing, ALERTMANAGER_RESOLUTION_SEND_COUNT)
        endpoint = Endpoint(url, settings.alertmanager_token_file, ca_file)
        build_body = partial(build_alertmanager_body, settings)
        yield Receiver("alertmanager", endpoint, policy, build_body, endpoint.get_server_time)
    if settings.webhook_file:
        webhook = OperationsSettings.from_mapping({"webhook": read_secret(settings.webhook_file)}).webhook
    if webhook:
        policy = DeliveryPolicy(interval, min_firing_seconds=0, resolution_send_count=1)
        endpoint = Endpoint(webhook.get_secret_value(), settings.webhook_token_file, ca_file)
        yield Receiver("webhook", endpoint, policy, partial(build_webhook_body, settings), partial(datetime.now, UTC))


def build_alertmanager_body(settings: WorkerSettings, notifications: Sequence[Notification], now: datetime) -> list:
    """Labels identify an alert, so everything that can change during an incident, even severity, is an annotation."""
    alerts = []
    for incident, is_firing, _, fired_age, resolved_age in notifications:
        labels = {"alertname": _ALERT_NAMES[incident.kind], "group": settings.group, "topic": incident.topic}
        peak_alert = incident.peak_alert
        annotations = {
            **_describe_incident(incident),
            "p_value": peak_alert and peak_alert.p_value and f"{peak_alert.p_value:.2g}",
            "source": peak_alert and peak_alert.location,
            "resolution": incident.resolution,
        }
        lifetime = max(_get_lifetime(settings), timedelta(seconds=settings.alertmanager_min_firing - fired_age))
        # A resolution has the same `endsAt` in each resend, so that any remaining clock skew only delays it.
        ends_at = now + lifetime if is_firing else now - timedelta(seconds=resolved_age + _CLOCK_MARGIN_SECONDS)
        alert = {
            "labels": _format_values(settings.feed_labels | labels | {"key": incident.key, "incident": incident.id}),
            "annotations": _format_values(annotations),
            # Not the event time, which may be in the future: Alertmanager would reject the whole request.
            "startsAt": min(now - timedelta(seconds=fired_age), ends_at),
            "endsAt": ends_at,
        }
        alerts.append(alert | ({"generatorURL": url} if (url := _build_page_url(settings, incident)) else {}))
    return alerts


def build_webhook_body(settings: WorkerSettings, notifications: Sequence[Notification], now: datetime) -> dict:
    incidents = [
        {
            "incident": incident.id,
            "status": "firing" if is_firing else "resolved",
            "repeat": is_repeat,
            "kind": incident.kind,
            "topic": incident.topic,
            "key": incident.key or None,
            **_describe_incident(incident),
            "fields": [Raw(field.encode()) for field in incident.peak_alert.fields] if incident.peak_alert else [],
            "resolved_at": None if is_firing else incident.resolved_at,
            "reason": None if is_firing else incident.resolution,
            "lapses_at": now + _get_lifetime(settings) if is_firing else None,
            "url": _build_page_url(settings, incident),
        }
        for incident, is_firing, is_repeat, *_ in notifications
    ]
    return {"version": WEBHOOK_VERSION, "group": settings.group, "labels": settings.feed_labels, "incidents": incidents}


def _describe_incident(incident: IncidentView) -> dict[str, Any]:
    subject = truncate_text(incident.key, _MAX_TEXT_LENGTH // 4) or incident.topic
    return {
        "summary": truncate_text(f"{subject}: {incident.explanation}", _MAX_TEXT_LENGTH),
        "severity": incident.severity,
        "field": incident.field,
        "alerts": incident.alert_count,
        "opened_at": incident.opened_at,
    }


def _build_alerts_url(base_url: str) -> str:
    parts = urlsplit(base_url)
    return parts._replace(path=parts.path.rstrip("/").removesuffix(_ALERTS_PATH) + _ALERTS_PATH).geturl()


def _build_page_url(settings: WorkerSettings, incident: IncidentView) -> str | None:
    base_url = settings.page_url
    return base_url and f"{base_url.rstrip('/')}/{build_key_query(incident.topic, incident.key) or ''}"


def _get_lifetime(settings: WorkerSettings) -> timedelta:
    return timedelta(seconds=LIFETIME_INTERVAL_COUNT * settings.feed_resend_interval)


def _format_values(values: dict[str, Any]) -> dict[str, str]:
    return {name: truncate_text(str(value), _MAX_TEXT_LENGTH) for name, value in values.items() if value}

"""Notifications against a real Alertmanager, whose intervals are scaled down."""

import re
from datetime import datetime, timedelta
from unittest.mock import Mock

import pytest
import yaml

from tests.service.notifications.factories import create_incident, create_notifier, create_resolved_incident
from tests.support.monitoring_stack import DEPLOY, fetch_json, run_alertmanager
from tests.support.topics import wait_until
from windthrow.service.notifications.notifier import run_notifiers
from windthrow.settings.loading import Settings

# DefaultRouteOpts in Alertmanager's dispatch/route.go.
DEFAULT_ROUTE = {"group_wait": "30s", "group_interval": "5m"}
SHIPPED_ROUTE = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())["route"]
TIME_SCALE = 1 / 30


def parse_seconds(duration):
    number, unit = re.fullmatch(r"(\d+)([sm])", duration).groups()
    return int(number) * {"s": 1, "m": 60}[unit]


def get_statuses(receiver, incident_id):
    alerts = [alert for body in receiver.bodies for alert in body["alerts"]]
    return list(dict.fromkeys(alert["status"] for alert in alerts if alert["labels"]["incident"] == incident_id))


@pytest.mark.parametrize("route", [SHIPPED_ROUTE, DEFAULT_ROUTE], ids=["shipped", "default"])
def test_a_short_incident_in_an_active_group_is_notified(tmp_path, receiver, route):
    intervals = {name: f"{parse_seconds(route[name]) * TIME_SCALE * 1000:.0f}ms" for name in DEFAULT_ROUTE}
    timings = {
        name: getattr(Settings(), name) * TIME_SCALE for name in ("alertmanager_min_firing", "feed_resend_interval")
    }
    with (
        run_alertmanager(tmp_path, receiver.url, **intervals) as address,
        run_notifiers([notifier := create_notifier(alertmanager=f"http://{address}", **timings)]),
    ):
        notifier.update_incident(create_incident("long"), True)
        wait_until(lambda: receiver.bodies)
        notifier.update_incident(
            create_resolved_incident("short"), True
        )  # just after a flush, so it waits for a whole group_interval
        wait_until(lambda: "resolved" in get_statuses(receiver, "short"))
    assert get_statuses(receiver, "short") == ["firing", "resolved"]


@pytest.mark.parametrize("skew_seconds", [0.005, 30, 3600, -3600])
def test_an_incident_fires_and_resolves_despite_clock_skew(tmp_path, receiver, monkeypatch, skew_seconds):
    clock = Mock(now=lambda zone: datetime.now(zone) + timedelta(seconds=skew_seconds))
    monkeypatch.setattr("windthrow.service.notifications.endpoint.datetime", clock)
    with run_alertmanager(tmp_path, receiver.url) as address:
        # No resend falls within the test, so the first resolution has to take effect.
        notifier = create_notifier(
            alertmanager=f"http://{address}", alertmanager_min_firing=0, feed_resend_interval=600
        )
        with run_notifiers([notifier]):
            notifier.update_incident(create_incident("a"), True)
            wait_until(lambda: get_statuses(receiver, "a"))
            notifier.update_incident(create_resolved_incident("a"), False)
            wait_until(lambda: "resolved" in get_statuses(receiver, "a"))
        assert fetch_json(f"http://{address}/api/v2/alerts") == []
    assert get_statuses(receiver, "a") == ["firing", "resolved"]

"""A notifier's requests against a real HTTP server."""

import pytest

from tests.service.notifications.factories import create_incident, create_notifier, create_resolved_incident
from tests.support.topics import wait_until
from windthrow.service.notifications.notifier import run_notifiers


@pytest.mark.parametrize("max_body_bytes", [2**20, 100_000])
def test_incidents_with_long_keys_are_sent_in_requests_that_fit(receiver, max_body_bytes):
    receiver.max_body_bytes, notifier = max_body_bytes, create_notifier(webhook=receiver.url)
    for index in range(40):
        notifier.update_incident(create_incident(str(index))._replace(key="\0" * 8192), True)
    with run_notifiers([notifier]):
        wait_until(lambda: len(receiver.get_incidents()) == 40)
    assert (
        notifier.request_counts["rejected"],
        len({incident["incident"] for incident in receiver.get_incidents()}),
    ) == (0, 40)


def test_open_incidents_are_resent_after_an_outage(receiver, monkeypatch):
    monkeypatch.setattr("windthrow.service.notifications.notifier.MIN_BACKOFF_SECONDS", 0.01)
    notifier = create_notifier(webhook=receiver.url)
    with run_notifiers([notifier]):
        notifier.update_incident(create_incident("before"), True)
        wait_until(receiver.get_status_changes)
        receiver.status = 503
        notifier.update_incident(create_incident("during"), True)
        notifier.update_incident(create_resolved_incident("short"), True)
        wait_until(lambda: notifier.request_counts["failed"] > 3)
        assert notifier.last_error == f"cannot deliver to the webhook at {receiver.url[7:]}: HTTP status 503"
        receiver.status = 200
        wait_until(lambda: len(receiver.get_incidents()) == 4)
    statuses = [(incident["incident"], incident["status"]) for incident in receiver.get_incidents()[1:]]
    assert sorted(statuses) == [("before", "firing"), ("during", "firing"), ("short", "resolved")]
    assert notifier.last_error is None


def test_a_rejected_request_is_not_retried_before_the_resend_interval(receiver):
    receiver.status, notifier = 400, create_notifier(alertmanager=receiver.url)
    with run_notifiers([notifier]):
        notifier.update_incident(create_incident("a"), True)
        wait_until(lambda: notifier.last_error)
    assert (receiver.request_count, notifier.request_counts["rejected"], len(notifier.queue)) == (1, 1, 1)


def test_an_error_clears_even_without_pending_incidents(receiver):
    receiver.status, notifier = 400, create_notifier(webhook=receiver.url, feed_resend_interval=0.1)
    with run_notifiers([notifier]):
        notifier.update_incident(create_resolved_incident("a"), False)
        wait_until(lambda: notifier.last_error)
        receiver.status = 200
        wait_until(lambda: not notifier.last_error)
    assert (len(receiver.bodies), receiver.get_incidents()) == (1, [])

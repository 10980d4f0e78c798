from datetime import UTC, datetime, timedelta

from hypothesis import given, settings
from hypothesis import strategies as st

from tests.service.notifications.factories import create_incident, create_resolved_incident
from windthrow.service.notifications.delivery_queue import DeliveryPolicy, DeliveryQueue, Notification
from windthrow.service.notifications.receivers import build_alertmanager_body
from windthrow.settings.loading import Settings


def deliver_due(queue, now):
    notifications = queue.pop_due(now, 100)
    queue.mark_delivered(notifications, now)
    return [(notification.incident.id, notification.is_firing) for notification in notifications]


def test_an_open_incident_is_resent_and_a_short_one_fires_long_enough_to_notify():
    queue = DeliveryQueue(DeliveryPolicy(resend_interval=60, min_firing_seconds=45, resolution_send_count=2))
    queue.update_incident(create_incident("long"), True, 0)
    queue.update_incident(create_resolved_incident("short"), True, 0)
    sent = {now: statuses for now in range(200) if (statuses := deliver_due(queue, now))}
    assert sent == {
        0: [("long", True), ("short", True)],
        45: [("short", False)],
        60: [("long", True)],
        105: [("short", False)],
        120: [("long", True)],
        180: [("long", True)],
    }


def test_a_restored_resolution_is_delayed_by_the_minimum_firing_time():
    queue = DeliveryQueue(DeliveryPolicy(resend_interval=60, min_firing_seconds=45, resolution_send_count=2))
    queue.update_incident(create_resolved_incident("a"), False, 0)
    assert (deliver_due(queue, 44), queue.is_resolution_pending("in", "a")) == ([], True)
    assert (deliver_due(queue, 45), queue.is_resolution_pending("in", "a")) == ([("a", False)], False)


def test_a_resolved_incident_is_resent_until_its_resolution_is_due_and_keeps_its_end_time():
    queue, start = (
        DeliveryQueue(DeliveryPolicy(resend_interval=60, min_firing_seconds=130, resolution_send_count=2)),
        datetime.now(UTC),
    )
    queue.update_incident(create_incident("a"), True, 0)
    deliver_due(queue, 0)
    queue.update_incident(create_resolved_incident("a"), False, 10)
    end_times = {}
    for now in range(10, 400):
        queue.mark_delivered(notifications := queue.pop_due(now, 100), now)
        for alert in build_alertmanager_body(Settings(), notifications, start + timedelta(seconds=now)):
            end_times[now] = (alert["endsAt"] - start).total_seconds()
    assert end_times == {70: 370, 130: 8, 190: 8}


def test_more_alerts_wait_for_the_next_resend_but_a_rise_in_severity_does_not():
    queue = DeliveryQueue(DeliveryPolicy(60, 0, 1))
    queue.update_incident(create_incident("a", "low"), True, 0)
    deliver_due(queue, 0)
    queue.update_incident(create_incident("a", "low")._replace(alert_count=2), False, 1)
    assert deliver_due(queue, 1) == []
    queue.update_incident(create_incident("a", "critical"), False, 2)
    assert deliver_due(queue, 2) == [("a", True)]


def test_after_a_release_only_unsent_incidents_are_sent():
    queue = DeliveryQueue(DeliveryPolicy(60, 0, 1))
    queue.update_incident(create_incident("sent"), True, 0)
    deliver_due(queue, 0)
    queue.update_incident(create_incident("unsent"), True, 1)
    queue.release_incidents("in", ["sent", "unsent"])
    assert (deliver_due(queue, 100), len(queue)) == ([("unsent", True)], 0)


def test_an_unbounded_outage_uses_bounded_memory(monkeypatch):
    monkeypatch.setattr("windthrow.service.notifications.delivery_queue.MAX_RESOLUTIONS", 50)
    queue = DeliveryQueue(DeliveryPolicy(60, 0, 1))
    for index in range(1000):
        queue.update_incident(create_incident(str(index)), True, 0)
        queue.update_incident(create_resolved_incident(str(index)), False, 0)
        queue.mark_failed(queue.pop_due(0, 10), 0)
    assert (len(queue), queue.dropped_resolution_count) == (50, 950)
    assert (deliver_due(queue, 1000), queue.dropped_resolution_count) == ([], 1000)


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(["open", "resolve", "pop", "delivered", "failed"]), max_size=40), st.booleans())
def test_the_receiver_reaches_the_correct_state_for_any_event_order(steps, has_min_firing):
    queue, opened, resolved = DeliveryQueue(DeliveryPolicy(10, 5 * has_min_firing, 1)), [], []
    received, in_flight = {}, []
    for now, step in enumerate([*steps, *["delivered", "pop"] * 20]):
        if step == "open":
            opened.append(str(now))
            queue.update_incident(create_incident(str(now)), True, now)
        elif step == "resolve" and opened:
            resolved.append(opened.pop(0))
            queue.update_incident(create_resolved_incident(resolved[-1]), False, now)
        elif step == "pop" and not in_flight:
            in_flight = queue.pop_due(now, 100)
        elif step in ("delivered", "failed"):
            for notification in in_flight if step == "delivered" else ():
                received.setdefault(notification.incident.id, []).append(
                    (notification.is_firing, notification.is_repeat)
                )
            getattr(queue, f"mark_{step}")(in_flight, now)
            in_flight = []
    changes = {
        name: [is_firing for is_firing, is_repeat in statuses if not is_repeat] for name, statuses in received.items()
    }
    assert changes == dict.fromkeys(opened, [True]) | dict.fromkeys(resolved, [True, False])  # noqa: RUF024
    assert len(queue) == len(opened)


def test_an_alert_keeps_its_labels_and_starts_before_it_ends_for_any_event_time():
    now, changed = datetime.now(UTC), create_incident("a", "critical")._replace(field="disk", alert_count=9)
    notifications = [
        Notification(create_incident("a", "low"), True, False, 0),
        Notification(changed, True, True, 9),
        Notification(create_resolved_incident("a"), False, False, 9),
    ]
    alerts = build_alertmanager_body(Settings.from_mapping({"feed_labels": {"team": "storage"}}), notifications, now)
    assert alerts[0]["labels"] == alerts[1]["labels"] == alerts[2]["labels"]
    assert alerts[0]["labels"]["team"] == "storage"
    assert all(alert["startsAt"] <= now for alert in alerts)
    assert [(alert["endsAt"] - now).total_seconds() for alert in alerts] == [330, 321, -2]


def test_an_incident_that_is_replayed_after_its_end_fires_for_as_long_as_it_is_open():
    queue = DeliveryQueue(DeliveryPolicy(60, 0, 3))
    queue.update_incident(create_resolved_incident("a"), False, 0)
    deliver_due(queue, 0)
    queue.update_incident(create_incident("a"), True, 1)
    assert deliver_due(queue, 1) == deliver_due(queue, 5000) == [("a", True)]

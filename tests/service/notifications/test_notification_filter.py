from datetime import UTC, datetime
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.service.notifications.factories import create_incident, create_resolved_incident
from windthrow.service.notifications.notification_filter import NotificationFilter
from windthrow.service.status import Gauges, Status, TopicStatus
from windthrow.settings.loading import Settings
from windthrow.stream.batch import NO_TIME

NOW = 1_800_000_000


class FilterHarness:
    def __init__(self, **overrides):
        self.now, self.notifier = NOW, Mock()
        self.status = Status({"in": TopicStatus(gauges=Gauges(lag=10**6))}, problems={})
        self.filter = NotificationFilter(
            Settings.from_mapping(overrides), self.status, [self.notifier], lambda: self.now
        )

    def change_incident(self, incident, log_age=0, event_age=0):
        logged_at, time = (datetime.fromtimestamp(self.now - age, UTC).isoformat() for age in (log_age, event_age))
        self.filter.on_incident_changed(incident, 0, SimpleNamespace(time=time, logged_at=logged_at))

    def advance_clock(self, seconds, lag_seconds):
        for _ in range(seconds):
            self.now += 1
            timestamps = np.array([(self.now - lag_seconds) * 1000])
            self.filter.on_batch_scored("in", 0, SimpleNamespace(times=[NO_TIME]), None, timestamps)
            self.filter.on_poll_end()

    def get_sent_incidents(self):
        return [
            (call.args[0].id, call.args[0].resolution, call.args[1])
            for call in self.notifier.update_incident.call_args_list
        ]


@pytest.mark.parametrize("age", [{"log_age": 9000}, {"event_age": 9000}])
def test_only_incidents_still_open_after_a_backlog_are_sent(age):
    harness = FilterHarness()
    harness.change_incident(create_incident("resolved"), **age)
    harness.change_incident(create_incident("open"), **age)
    harness.advance_clock(600, lag_seconds=9000)
    harness.change_incident(create_resolved_incident("resolved"), **age)
    assert harness.get_sent_incidents() == []
    harness.advance_clock(6, lag_seconds=20)
    assert harness.get_sent_incidents() == [("open", None, True)]


def test_a_restored_incident_that_ends_in_the_backlog_is_resolved_without_firing():
    harness = FilterHarness()
    harness.filter.on_incident_changed(create_incident("a"), 0, None)
    harness.advance_clock(60, lag_seconds=9000)
    harness.change_incident(create_resolved_incident("a"), log_age=9000)
    assert harness.get_sent_incidents() == [("a", "recovered", False)]


def test_an_incident_is_sent_once_it_reaches_the_minimum_severity():
    harness = FilterHarness(feed_severity="high")
    harness.change_incident(create_incident("minor", "low"))
    harness.change_incident(create_incident("minor", "low", "recovered"))
    harness.change_incident(create_incident("major", "medium"))
    harness.change_incident(create_incident("major", "critical"))
    assert harness.get_sent_incidents() == [("major", None, True)]

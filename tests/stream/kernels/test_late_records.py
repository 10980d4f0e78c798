"""Late, resent and misdated records open no false incident, and hide no real one."""

import numpy as np
import pytest

from tests.stream.streams import generate_daily_wave, generate_noise, get_opening_rows, list_transitions
from windthrow import Detector

COUNT, SPIKE_ROW = 10 * 288, 2800
each_kind = pytest.mark.parametrize("kind", ["noise", "season", "counter"])


def generate_metric(kind, outage_rows=slice(0)):
    values, times = generate_daily_wave(300, 10)
    if kind == "noise":
        values = 100 + generate_noise(COUNT)
    values[SPIKE_ROW] += 25
    values[outage_rows] -= 50
    return values.cumsum() if kind == "counter" else values, times


def detect_opening_rows(values, times, order):
    """The rows that open an incident when sent in `order`, as indices of `values`."""
    return order[get_opening_rows(Detector().process(values[order], times=times[order]))].tolist()


@each_kind
@pytest.mark.parametrize("resent_count", [1, 3, 100, 500])
def test_resent_records_open_no_incident(kind, resent_count):
    order = np.r_[:2400, 2400 - resent_count : COUNT]

    assert detect_opening_rows(*generate_metric(kind), order) == [SPIKE_ROW]


@each_kind
@pytest.mark.parametrize("resent_count", [150, 500])
def test_resent_records_of_a_resolved_incident_do_not_reopen_it(kind, resent_count):
    order = np.r_[:2400, 2400 - resent_count : COUNT]

    assert detect_opening_rows(*generate_metric(kind, slice(2300, 2320)), order) == [2300, SPIKE_ROW]


@each_kind
@pytest.mark.parametrize("delay", [1, 5, 70])
def test_delayed_records_open_no_incident(kind, delay):
    rows = np.arange(COUNT)
    order = np.argsort(rows + (delay + 0.5) * ((rows > 1500) & (rows % 23 == 0)))

    assert detect_opening_rows(*generate_metric(kind), order) == [SPIKE_ROW]


@each_kind
@pytest.mark.parametrize("time", ["2099-06-01T17:00", "1970-01-01"])
def test_one_misdated_record_opens_no_incident_and_resolves_none(kind, time):
    values, times = generate_metric(kind, slice(2500, 2560))
    times[[2380, 2530]] = time

    verdicts = Detector().process(values, times=times)

    assert get_opening_rows(verdicts) == [2500, SPIKE_ROW]
    assert list_transitions(verdicts)[1] == (pytest.approx(2564, abs=2), "recovered")


@pytest.mark.parametrize("kind", ["noise", "season"])
def test_a_late_anomaly_alerts(kind):
    order = np.r_[:SPIKE_ROW, SPIKE_ROW + 1 : COUNT, SPIKE_ROW]

    assert detect_opening_rows(*generate_metric(kind), order) == [SPIKE_ROW]

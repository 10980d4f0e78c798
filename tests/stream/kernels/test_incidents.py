"""Incidents in event time: one for each fault, open while it lasts, and resolved soon after it."""

import numpy as np
import pytest

from tests.stream.streams import (
    generate_daily_wave,
    generate_noise,
    generate_times,
    get_opening_rows,
    list_transitions,
)
from windthrow import Detector

HOUR, DAY = 12, 288  # records, five minutes apart


def generate_metric(is_seasonal, day_count, step_seconds=300):
    values, times = generate_daily_wave(step_seconds, day_count)
    return values if is_seasonal else 100 + generate_noise(len(values)), times


@pytest.mark.parametrize("is_seasonal", [False, True])
def test_a_repeated_outage_opens_an_incident_each_time(is_seasonal):
    values, times = generate_metric(is_seasonal, 30)
    starts = [day * DAY + 5 * HOUR for day in (9, 13, 17, 21, 25)]
    for start in starts:
        values[start : start + 9 * HOUR] *= 0.4

    assert get_opening_rows(Detector().process(values, times=times)) == starts


@pytest.mark.parametrize("is_seasonal", [False, True])
@pytest.mark.parametrize("step_seconds", [10, 60, 300])
def test_an_outage_is_one_incident_with_few_alerts_and_recovers_soon(step_seconds, is_seasonal):
    values, times = generate_metric(is_seasonal, 5, step_seconds)
    hour = 3600 // step_seconds
    start, end = 100 * hour, 108 * hour
    values[start:end] -= 50

    verdicts = Detector().process(values, times=times)
    opened, (resolved_row, reason) = list_transitions(verdicts)

    assert (opened, reason) == ((start, None), "recovered")
    assert end < resolved_row <= end + hour / 2
    assert verdicts.alert.sum() <= 16


@pytest.mark.parametrize("is_seasonal", [False, True])
@pytest.mark.parametrize("step_seconds", [60, 300])
@pytest.mark.parametrize("factor", [0.05, 4])
def test_a_lasting_change_is_normal_after_a_day_and_its_scale_is_relearned(factor, step_seconds, is_seasonal):
    values, times = generate_metric(is_seasonal, 15, step_seconds)
    day = 86_400 // step_seconds
    start, spike_row = 8 * day + day // 3, 14 * day
    values[start:] *= factor
    values[spike_row] += 15 * factor

    verdicts = Detector().process(values, times=times)

    assert get_opening_rows(verdicts) == [start, spike_row]
    assert list_transitions(verdicts)[1] == (start + day, "new_normal")


@pytest.mark.parametrize(
    ("spans", "expected"),
    [
        ({"resolve_after": "2h"}, (2099 + 2 * HOUR, "recovered")),
        ({"resolve_after": 10}, (2099 + 10, "recovered")),
        ({"new_normal_after": "3h"}, (2000 + 3 * HOUR, "new_normal")),
        ({"new_normal_after": 50}, (2049, "new_normal")),
    ],
)
def test_a_span_is_a_duration_or_a_record_count(spans, expected):
    values = generate_noise(2200)
    values[2000:2100] += 30

    verdicts = Detector(**spans).process(values, times=generate_times(5, 2200))

    assert list_transitions(verdicts)[:2] == [(2000, None), expected]


@pytest.mark.parametrize("is_seasonal", [False, True])
@pytest.mark.parametrize("step_seconds", [60, 300])
def test_a_leak_is_one_incident_until_it_is_fixed(step_seconds, is_seasonal):
    values, times = generate_metric(is_seasonal, 14, step_seconds)
    day = 86_400 // step_seconds
    start, end = 9 * day, 12 * day
    values[start:end] += np.linspace(0, 200, end - start)

    (opened_row, _), (resolved_row, reason) = list_transitions(Detector().process(values, times=times))

    assert start < opened_row < start + day / 2
    assert end < resolved_row < end + day / 8
    assert reason == "recovered"


@pytest.mark.parametrize("is_seasonal", [False, True])
@pytest.mark.parametrize("period_minutes", [10, 20])
def test_a_flapping_fault_is_one_incident(period_minutes, is_seasonal):
    values, times = generate_metric(is_seasonal, 6, 60)
    start, end = 7000, 7360
    values[start:end] += 40 * (np.arange(end - start) % period_minutes < 4)

    opened, (resolved_row, reason) = list_transitions(Detector().process(values, times=times))

    assert (opened, reason) == ((start, None), "recovered")
    assert end - period_minutes < resolved_row < end + 60


def test_pauses_longer_than_resolve_after_split_a_flapping_fault_only_once():
    values, times = generate_metric(False, 6, 60)
    values[7000:7480] += 40 * (np.arange(480) % 40 < 5)

    assert get_opening_rows(Detector().process(values, times=times)) == [7000, 7040]


@pytest.mark.parametrize("seed", range(3))
def test_a_nightly_job_with_a_jittered_start_is_learned_and_a_daytime_run_alerts(seed):
    values, times = 10 + generate_noise(24 * DAY, seed=seed), generate_times(5, 24 * DAY)
    daytime_row = 22 * DAY + 14 * HOUR
    for start in (*np.arange(24) * DAY + 3 * HOUR + np.random.default_rng(seed).integers(-4, 5, 24), daytime_row):
        values[start : start + 6] += 60

    opening_rows = get_opening_rows(Detector().process(values, times=times))

    assert [row for row in opening_rows if row > 7 * DAY] == [daytime_row]


@pytest.mark.parametrize("shift", [-HOUR, HOUR])
def test_a_season_that_moves_by_an_hour_opens_no_incident(shift):
    rows = np.arange(24 * DAY)
    hours = (rows + shift * (rows > 16 * DAY)) % DAY / HOUR
    values = 20 + 60 * ((hours >= 8) & (hours < 18)) + generate_noise(len(rows))

    assert list_transitions(Detector().process(values, times=generate_times(5, len(rows))), 7 * DAY) == []


@pytest.mark.parametrize("seed", range(3))
def test_a_weekday_with_zero_rows_alerts_in_a_daily_series_with_idle_weekends(seed):
    row_counts = np.where(np.arange(200) % 7 < 5, np.rint(5000 + 150 * generate_noise(200, seed=seed)), 0)
    wednesday = 25 * 7 + 2
    row_counts[wednesday] = 0

    assert get_opening_rows(Detector().process(row_counts, times=generate_times(1, 200, "D"))) == [wednesday]


@pytest.mark.parametrize(
    ("name", "levels"), [("false_incidents_per_week", [1e-6, 1e-4, 0.02, 2]), ("gap", [1, 0.5, 0.25, 0.05])]
)
@pytest.mark.parametrize("is_seasonal", [False, True])
def test_a_sensitivity_setting_moves_the_detection_count_monotonically(name, levels, is_seasonal):
    values, times = generate_metric(is_seasonal, 30, 60)
    spike_rows = 10_000 + 811 * np.arange(40)
    values[spike_rows] += np.random.default_rng(0).permutation(np.geomspace(3, 30, 40))

    counts = [Detector(**{name: level}).process(values, times=times).alert[spike_rows].sum() for level in levels]

    assert counts == sorted(counts)
    assert counts[-1] >= counts[0] + 5

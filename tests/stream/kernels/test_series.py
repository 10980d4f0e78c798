"""Time series: calm on cycles and trends, and still aware of what is wrong for the moment."""

import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

from tests.stream.streams import detect_alert_rows, generate_noise, generate_times, get_opening_rows
from windthrow import Detector
from windthrow.stream.arrays import create_batch

DAY = 288  # records, five minutes apart
COUNT = 30 * DAY
WAVE = 50 + 20 * np.sin(2 * np.pi * np.arange(COUNT) / DAY)


@pytest.mark.parametrize(
    "series",
    [
        WAVE + generate_noise(COUNT),
        0.05 * np.arange(COUNT) + generate_noise(COUNT),
        lfilter([1], [1, -0.95], generate_noise(COUNT)),
    ],
    ids=["cycle", "trend", "autocorrelated"],
)
def test_calm(series):
    assert len(get_opening_rows(Detector().process(series, times=generate_times(5, COUNT)))) <= 1


def test_a_sawtooth_is_known_after_its_second_drop():
    assert max(detect_alert_rows(np.arange(COUNT) % 500 / 5 + generate_noise(COUNT))) // 500 == 2


def test_noise_that_grows_with_the_level_is_calm():
    assert len(detect_alert_rows(np.exp(np.arange(30_000) / 10_000) * (100 + generate_noise(30_000)))) <= 2


def test_a_spike_within_the_daily_range_is_explained_by_the_range_of_that_moment():
    values, trough = WAVE + generate_noise(COUNT), 20 * DAY + 216
    values[trough] += 20

    verdicts = Detector().process(values)
    evidence = verdicts.explain(trough)[0]

    assert evidence.reason == "forecast"
    assert (evidence.expected_low, evidence.expected_high) == pytest.approx((25, 35), abs=3)


def test_a_count_is_not_expected_to_be_negative():
    values, trough = np.random.default_rng(0).poisson(WAVE - 29.5), 20 * DAY + 216
    values[trough] = 50

    assert Detector().process(values).explain(trough)[0].expected_low == 0


def test_only_a_real_season_is_announced():
    values, times = (
        np.c_[generate_noise(COUNT), 20 * np.sin(2 * np.pi * np.arange(COUNT) / 1440)],
        generate_times(1, COUNT),
    )

    notices = Detector().process(values + generate_noise(COUNT, 2, seed=1), times=times).notices

    assert [notice.field for notice in notices if notice.kind == "season"] == ["x1"]


def test_context_can_be_turned_off():
    values = WAVE + generate_noise(COUNT)
    values[20 * DAY + 216] += 20

    assert detect_alert_rows(values, context=[]) == []


def test_a_small_shift_shows_in_the_average():
    values = generate_noise(COUNT)
    values[6000:6200] += 2

    verdicts = Detector().process(values)
    opened = get_opening_rows(verdicts)[0]

    assert 6000 < opened <= get_opening_rows(verdicts)[-1] < 6200
    assert opened < 6060
    assert verdicts.explain(opened)[0].reason == "average"


def test_a_frozen_sensor_alerts_each_time():
    values = WAVE + generate_noise(COUNT)
    for start in (3000, 6000):
        values[start : start + 100] = values[start]

    verdicts = Detector().process(values)

    assert get_opening_rows(verdicts) == pytest.approx([3020, 6020], abs=5)
    assert verdicts.explain(get_opening_rows(verdicts)[1])[0].reason == "frozen"


def office_hours(local):
    return (local.hour >= 9) & (local.hour < 17)


def test_a_missing_peak_is_noticed_and_a_change_of_clocks_is_not():
    utc = pd.date_range("2026-03-10", periods=COUNT, freq="5min", tz="UTC")
    busy = office_hours(utc.tz_convert("Europe/Berlin"))
    holiday = np.flatnonzero(busy & (utc.month == 4) & (utc.day == 6))
    busy[holiday] = False
    values, times = 20 + 60 * busy + generate_noise(COUNT), utc.tz_localize(None).to_numpy()

    verdicts = Detector(timezone="Europe/Berlin").process(values, times=times)

    # A peak may come an hour late.
    assert [row for row in get_opening_rows(verdicts) if row > 7 * DAY] == [holiday[0] + DAY // 24]


def test_seasons_follow_the_timezone():
    utc = pd.date_range("2026-03-10", periods=COUNT, freq="5min", tz="UTC")
    local = utc.tz_convert("Europe/Berlin")
    values = 20 + 60 * office_hours(local) + generate_noise(COUNT)

    def measure_band_error(zone):
        batch = create_batch(values, None, utc.tz_localize(None).to_numpy(), None)
        signal, low, high = Detector(timezone=zone).process_batch(batch, bands=True).bands[local.day == 30].T
        return abs(signal - (low + high) / 2).max()

    assert measure_band_error("Europe/Berlin") < 6 < 40 < measure_band_error("UTC")


def test_weekends_become_ordinary_and_a_busy_one_is_noticed():
    times = pd.date_range("2026-01-05", periods=2 * COUNT, freq="5min")
    busy = office_hours(times) & (times.day_of_week < 5)
    sunday = np.flatnonzero(office_hours(times) & (times.month == 2) & (times.day == 22))
    busy[sunday] = True

    verdicts = Detector().process(20 + 60 * busy + generate_noise(len(times)), times=times.to_numpy())

    assert [row for row in get_opening_rows(verdicts) if row > 21 * DAY] == pytest.approx([sunday[6]], abs=6)


def test_a_range_from_long_before_the_window_is_remembered():
    values = generate_noise(12_000) + 20 * np.sin(np.arange(12_000) / 1000 * np.pi).clip(0) * (
        np.arange(12_000) % 8000 < 1000
    )

    assert [row for row in detect_alert_rows(values) if row > 2000] == []


def test_times_out_of_order_repeated_or_far_off_are_scored():
    times = generate_times(5, COUNT)
    times[[4000, 5000, 6000, 7000]] = "9999-01-01", "1970-01-01", times[5999], "NaT"

    verdicts = Detector(timezone="America/Lima").process(WAVE + generate_noise(COUNT), times=times)

    assert not np.isnan(verdicts.p_value[63:]).any()
    assert len(get_opening_rows(verdicts)) <= 3


def test_bands_hold_the_signal_and_follow_it():
    values = WAVE + generate_noise(COUNT)
    signal, low, high = Detector().process_batch(create_batch(values, None, None, None), bands=True).bands[3000:].T

    assert np.array_equal(signal, values[3000:])
    assert ((low <= signal) & (signal <= high)).mean() > 0.99
    assert np.median(high - low) < 12

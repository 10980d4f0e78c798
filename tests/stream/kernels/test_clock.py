import numpy as np
import pytest

from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.clock import DAY, HOUR, MINUTE, advance_clock, count_span_records, get_record_interval
from windthrow.stream.kernels.config import SPAN
from windthrow.stream.kernels.workspace import WORKSPACE
from windthrow.stream.state.layout import KEY


def run_clock(times):
    """Return the clock after `times`, and the moment of each."""
    key, moments = np.zeros(1, KEY)[0], np.zeros(len(times), WORKSPACE["moment"])
    key["clock"]["previous_time"] = key["clock"]["watermark"] = NO_TIME
    for moment, time in zip(moments, times, strict=True):
        advance_clock(key, moment, time, time)
    return key["clock"], moments


def test_the_watermark_is_the_latest_time_that_two_consecutive_records_reached():
    times = np.arange(300) * MINUTE
    times[[50, 120, 200]] += 400 * DAY, -3 * HOUR, -400 * DAY
    watermarks = np.maximum.accumulate(np.minimum(times, np.r_[times[0], times[:-1]]))

    clock, moments = run_clock(times)

    assert clock["watermark"] == clock["elapsed"] == watermarks[-1]
    assert np.flatnonzero(moments["is_late"]).tolist() == [50, 120, 200]
    assert np.all((moments["position"] >= watermarks) & (moments["position"] <= watermarks + 3 * MINUTE))
    assert clock["interval"] == pytest.approx(MINUTE, rel=0.02)


@pytest.mark.parametrize(("step", "slot_width"), [(MINUTE, 1), (10 * MINUTE, 1), (HOUR, 6), (DAY, 144)])
def test_a_slot_is_as_wide_as_the_sampling_interval(step, slot_width):
    times = np.arange(50) * step + np.random.default_rng(0).integers(0, step // 50, 50)

    _, moments = run_clock(times)

    assert moments["is_timed"].tolist() == [False] + [True] * 49
    assert np.array_equal(moments["slot"][1:], times[1:] // (10 * MINUTE * slot_width) * slot_width)


def test_records_that_share_a_timestamp_shorten_the_record_interval():
    clock, _ = run_clock(np.arange(2000) // 4 * MINUTE)

    assert (clock["interval"], get_record_interval(clock)) == pytest.approx((MINUTE, MINUTE / 4), rel=0.01)


def test_the_first_step_and_a_long_pause_are_gaps():
    times = np.cumsum(np.r_[[MINUTE] * 40, 30 * MINUTE, MINUTE, 2 * HOUR, MINUTE])

    assert np.flatnonzero(run_clock(times)[1]["is_after_gap"]).tolist() == [1, 42]


@pytest.mark.parametrize(
    ("duration", "step", "expected"),
    [(DAY, MINUTE, 1440), (DAY, DAY, 16), (DAY, 1000, 5000), (0, MINUTE, 400), (DAY, 0, 400)],
)
def test_a_duration_converts_to_a_record_count_within_its_limits(duration, step, expected):
    span = np.array([(duration, 400, 16, 5000)], SPAN)[0]

    assert count_span_records(span, run_clock(np.arange(500) * step)[0]) == pytest.approx(expected, abs=1)

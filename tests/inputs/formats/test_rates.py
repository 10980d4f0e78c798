"""Rates and record completeness are derived from the producer's timestamps and start times."""

from datetime import UTC, datetime

import numpy as np
import pytest
from opentelemetry.sdk.metrics import export

from tests.inputs.helpers import decode_messages
from tests.inputs.producers import build_otlp_request, encode_otlp_request_json
from tests.stream.streams import get_true_indices, stack_verdicts
from windthrow import Detector

START_SECOND = 1_767_571_200
DELTA, CUMULATIVE = export.AggregationTemporality.DELTA, export.AggregationTemporality.CUMULATIVE


def decode_sum(temporality, starts, ends, values, encode=lambda request: request.SerializeToString()):
    """`starts` and `ends` are in seconds after `START_SECOND`."""
    starts, ends = ([START_SECOND * 10**9 + round(second * 1e9) for second in times] for times in (starts, ends))
    points = [export.NumberDataPoint({}, *point) for point in zip(starts, ends, map(int, values), strict=True)]
    request = build_otlp_request([export.Metric("requests", "", "", export.Sum(points, temporality, True))])
    return decode_messages(encode(request), format="otlp")


def score_batch(decoded):
    return Detector().process_batch(decoded.batch, bands=True)


@pytest.mark.parametrize(
    "encode", [lambda request: request.SerializeToString(), encode_otlp_request_json], ids=["protobuf", "json"]
)
def test_otlp_delta_is_a_rate_per_second_and_the_record_keeps_its_count(encode):
    ends = np.cumsum([60] * 30 + [50, 100])
    decoded = decode_sum(DELTA, [0, *ends[:-1]], ends, [600] * 32, encode)
    assert score_batch(decoded).bands[-3:, 0].tolist() == [10, 12, 6]
    assert decoded.get_record(31)["value"] == 600


@pytest.mark.parametrize("temporality", [DELTA, CUMULATIVE])
@pytest.mark.parametrize("seconds", [0, 0.02, 1, 7, 30, 180])
def test_otlp_irregular_interval_alerts_only_on_a_real_burst(temporality, seconds):
    intervals = np.full(500, 60.0)
    intervals[[10, 200, 250, 300, 350, 400]] = seconds
    counts = np.random.default_rng(0).poisson(10 * intervals)
    counts[400] += 3000
    ends = np.cumsum(intervals)
    points = (ends - intervals, ends, counts) if temporality == DELTA else (0 * ends, ends, np.cumsum(counts))
    expected = [400] if seconds else [] if temporality == DELTA else [401]
    assert get_true_indices(score_batch(decode_sum(temporality, *points)).alert) == expected


def test_otlp_constant_delta_exported_late_does_not_alert():
    ends = np.arange(1, 401) * 60 + np.random.default_rng(0).uniform(0, 0.002, 400)
    ends[300] += 0.4
    assert get_true_indices(score_batch(decode_sum(DELTA, [0, *ends[:-1]], ends, [12] * 400)).alert) == []


@pytest.mark.parametrize("first_restart", [5, 200])
def test_otlp_restart_is_detected_from_the_start_time(first_restart):
    """After consecutive restarts the value does not decrease, so only the start time indicates them."""
    counts, ends = np.random.default_rng(0).poisson(600, 400), np.arange(1, 401) * 60
    starts, values = np.zeros(400), np.cumsum(counts)
    for row in (*range(first_restart, first_restart + 6), *range(300, 310)):
        starts[row:], values[row:] = ends[row - 1], np.cumsum(counts[row:])
    decoded = decode_sum(CUMULATIVE, starts, ends, values)
    verdicts = score_batch(decoded)
    assert get_true_indices(verdicts.alert) == []
    assert verdicts.bands[100:, 0] == pytest.approx(counts[100:] / 60)
    detector = Detector()
    parts = [detector.process_batch(decoded.batch.take(part)) for part in np.array_split(np.arange(400), 57)]
    np.testing.assert_array_equal(stack_verdicts(*parts), stack_verdicts(verdicts))


@pytest.mark.parametrize("lead_seconds", [0, 0.001])
def test_otlp_restart_with_an_unknown_start_time_gives_no_rate(lead_seconds):
    """A collector that restarts keeps the scraped total, and sets the start time to that of its first sample."""
    ends, starts = np.arange(1, 401) * 60, np.zeros(400)
    starts[300:] = ends[300] - lead_seconds
    values = np.cumsum(np.random.default_rng(0).poisson(600, 400))
    assert get_true_indices(score_batch(decode_sum(CUMULATIVE, starts, ends, values)).alert) == []


def decode_scrapes(seconds, totals):
    """prometheus-kafka-adapter truncates each timestamp to whole seconds."""
    timestamps = [datetime.fromtimestamp(START_SECOND + int(second), UTC).isoformat() for second in seconds]
    samples = zip(timestamps, totals, strict=True)
    messages = [{"name": "bytes_total", "timestamp": timestamp, "value": str(total)} for timestamp, total in samples]
    return decode_messages(*messages, format="prometheus")


@pytest.mark.parametrize("interval", [1, 5, 15, 60])
@pytest.mark.parametrize("late_fraction", [0.01, 0.3])
def test_truncated_timestamps_add_no_error_to_a_rate(interval, late_fraction):
    generator = np.random.default_rng(0)
    seconds = np.arange(600) * interval + 0.985 + 0.03 * (generator.random(600) < late_fraction)
    rates = generator.normal(1000, 30 / interval, 600)
    rates[500:503] += 600 / interval
    verdicts = score_batch(decode_scrapes(seconds, np.cumsum(rates * np.diff(seconds, prepend=0))))
    assert 500 <= min(get_true_indices(verdicts.alert)) <= max(get_true_indices(verdicts.alert)) <= 503


def test_exact_whole_second_intervals_are_not_corrected():
    generator = np.random.default_rng(0)
    intervals, rates = generator.choice([14, 15, 15, 16, 30], 300), generator.normal(1000, 1, 300)
    verdicts = score_batch(decode_scrapes(np.cumsum(intervals), np.cumsum(rates * intervals)))
    assert verdicts.bands[30:, 0] == pytest.approx(rates[30:])


def format_system_lines(row, load):
    time = (START_SECOND + 10 * row) * 10**9
    return [f"system,host=a load1={load},n_cpus=4i {time}", f"system,host=a uptime={90_000 + 10 * row}u {time}"]


def test_telegraf_measurement_split_over_messages_lacks_a_field_only_when_it_stops():
    loads = np.random.default_rng(0).normal(2, 0.1, 300)
    loads[200] = 9
    lines = [line for row, load in enumerate(loads) for line in format_system_lines(row, load)[: 2 if row < 290 else 1]]
    verdicts = score_batch(decode_messages(*map(str.encode, lines), format="influx"))
    assert get_true_indices(verdicts.missing) == list(range(581, 590))
    assert get_true_indices(verdicts.alert) == [400]

"""Detection on independent records: few false alerts, all injected anomalies, and correct evidence."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from tests.stream.streams import detect_alert_rows, generate_noise, get_opening_rows, get_true_indices
from windthrow import Detector
from windthrow.errors import InputError
from windthrow.stream.verdicts import get_severity_level

ANOMALY_ROWS = [1500, 2300, 3100, 3900]


def generate_spikes(field_count, seed=0):
    values = generate_noise(4000, field_count, seed=seed)
    values[ANOMALY_ROWS, -1] = 9
    return values


def test_scores_are_nan_until_the_64th_record():
    verdicts = Detector().process(generate_noise(100, 2))

    assert get_true_indices(np.isnan(verdicts.score)) == get_true_indices(np.isnan(verdicts.p_value)) == list(range(63))


@pytest.mark.parametrize("seed", range(3))
def test_normal_records_give_the_nominal_candidate_count_and_almost_no_alerts(seed):
    verdicts = Detector().process(generate_noise(40_000, 4, seed=seed))

    assert verdicts.candidate.sum() == pytest.approx(verdicts.level.sum(), rel=0.15)
    assert verdicts.alert.sum() <= 2


@pytest.mark.parametrize("field_count", [1, 10, 80])
@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1e-9, 0), (1, 1e12)])
def test_a_spike_is_named_with_its_value_and_range(field_count, scale, offset):
    verdicts = Detector().process(generate_spikes(field_count) * scale + offset)
    evidence = verdicts.explain(ANOMALY_ROWS[-1])[0]

    assert get_true_indices(verdicts.alert) == ANOMALY_ROWS
    assert (evidence.name, evidence.value) == (f"x{field_count - 1}", 9 * scale + offset)
    assert [(limit - offset) / scale for limit in evidence[2:4]] == pytest.approx([-3.5, 3.5], abs=1.1)


@pytest.mark.parametrize("settings", [{"extension_level": 2}, {"shingle": 4}, {"combine": "top_mean"}, {"trees": 5}])
def test_other_model_shapes_detect_the_spikes(settings):
    assert detect_alert_rows(generate_spikes(3), **settings) == ANOMALY_ROWS


def test_each_change_of_a_constant_field_alerts():
    values = np.c_[np.full(4000, 7.0), generate_noise(4000)]
    values[ANOMALY_ROWS, 0] = 8

    assert detect_alert_rows(values) == ANOMALY_ROWS


def test_a_permanent_step_from_zero_resolves_as_new_normal():
    verdicts = Detector().process(np.r_[np.zeros(1000), np.ones(1000)])

    assert [(event.row, event.reason) for event in verdicts.events] == [(1000, None), (1399, "new_normal")]


def test_a_periodic_rare_flag_stops_alerting():
    values = np.c_[np.arange(20_000) % 97 == 96, generate_noise(20_000)]

    assert max(detect_alert_rows(values)) < 1500


@pytest.mark.parametrize("noise_scale", [0, 0.01])
def test_a_mode_absent_from_the_first_values_does_not_alert(noise_scale):
    values = (np.random.default_rng(0).random(3000) < 0.2) * (np.arange(3000) > 30) + noise_scale * generate_noise(3000)

    assert detect_alert_rows(values) == []


def test_a_broken_correlation_reports_both_fields_and_their_expected_ranges():
    values = generate_noise(4000, 4)
    values[:, 1] = values[:, 0] + 0.1 * values[:, 1]
    values[ANOMALY_ROWS, :2] = 1.2, -1.2

    verdicts = Detector().process(values)
    evidence = {entry.name: entry for entry in verdicts.explain(ANOMALY_ROWS[-1])}

    assert get_true_indices(verdicts.alert) == ANOMALY_ROWS
    assert set(evidence) == {"x0", "x1"}
    assert evidence["x1"].reason == "combination"
    assert 0.5 < evidence["x1"].expected_low < 1.2 < evidence["x1"].expected_high < 2
    assert verdicts.density_ratio[ANOMALY_ROWS].min() > 3


def test_a_broken_correlation_is_detected_among_30_fields():
    values = generate_noise(4000, 30)
    values[:, 1] = values[:, 0] + 0.1 * values[:, 1]
    values[ANOMALY_ROWS, :2] = 1.2, -1.2

    assert detect_alert_rows(values) == ANOMALY_ROWS


def test_the_middle_of_a_ring_alerts():
    angles = 100 * generate_noise(4000)
    values = np.c_[np.cos(angles), np.sin(angles)] + 0.03 * generate_noise(4000, 2, seed=1)
    values[ANOMALY_ROWS] = 0

    assert detect_alert_rows(values) == ANOMALY_ROWS


@pytest.mark.parametrize(
    "generate_values", [lambda rng: rng.gamma(4, size=(30_000, 3)), lambda rng: rng.poisson(0.05, 30_000)]
)
def test_skewed_noise_gives_few_alerts(generate_values):
    assert len(detect_alert_rows(generate_values(np.random.default_rng(0)))) <= 5


@pytest.mark.parametrize("field_count", [1, 4])
def test_a_value_between_two_modes_alerts(field_count):
    values = generate_noise(4000, field_count)
    values[:, 0] += 30 * (generate_noise(4000, seed=1) > 0)
    values[ANOMALY_ROWS, 0] = 14

    verdicts = Detector().process(values)

    assert get_true_indices(verdicts.alert) == ANOMALY_ROWS
    assert verdicts.explain(ANOMALY_ROWS[0])[0].reason == "gap"


def test_missing_values_are_scored_counted_and_break_no_correlation():
    values = generate_spikes(3)
    values[:, 1] = values[:, 0] + 0.05 * values[:, 1]
    values[100::7, 1] = values[2000] = np.nan

    verdicts = Detector().process(values)

    assert get_true_indices(verdicts.alert) == ANOMALY_ROWS
    assert verdicts.missing[[99, 100, 2000]].tolist() == [0, 1, 3]
    assert get_true_indices(~verdicts.usable) == [2000]
    assert get_true_indices(np.isnan(verdicts.p_value))[63:] == [2000]


@pytest.mark.parametrize("extreme_value", [np.inf, -1e308, 1e60])
@pytest.mark.parametrize("row", [3, 40, 1000])
def test_an_extreme_value_does_not_affect_later_alerts(extreme_value, row):
    values = generate_spikes(2)
    values[row, 1] = extreme_value
    expects_alert = row > 63 or extreme_value != 1e60

    assert detect_alert_rows(values) == [row] * expects_alert + ANOMALY_ROWS


def test_a_burst_is_one_incident_that_recovers():
    values = generate_noise(4000, 3)
    values[3000:3200] = 8 + values[3000:3200] / 10

    verdicts = Detector().process(values)
    opened, resolved = verdicts.events

    assert get_true_indices(verdicts.alert) == list(range(3000, 3200))
    assert set(verdicts.incident[3000:3200]) == {opened.incident.id}
    assert (resolved.row, resolved.reason, resolved.incident.alerts) == (3199 + 32, "recovered", 200)


@pytest.mark.parametrize("shift", [15, 1e10])
def test_a_level_shift_resolves_as_new_normal_and_a_later_spike_alerts(shift):
    values = generate_noise(8000, 2)
    values[3000:, 0] += shift
    values[7000, 0] += 12

    verdicts = Detector().process(values)

    assert get_opening_rows(verdicts) == [3000, 7000]
    assert (verdicts.events[1].row, verdicts.events[1].reason) == (3399, "new_normal")


def test_severity_follows_the_size_of_the_change():
    values = np.full(3000, 200.0)
    values[[1500, 2500]] = 201, 2000

    severities = Detector().process(values).severity[[1500, 2500]]

    assert list(map(get_severity_level, severities)) == ["low", "critical"]


def test_state_size_is_bounded_for_new_and_warm_keys():
    detector = Detector()
    detector.process(generate_noise(10))
    assert detector.count_keys().bytes < 4096
    detector.process(generate_noise(5000))
    assert len(detector.export_key("")) < 128_000


@given(arrays(float, (150, 2), elements=st.floats()))
def test_any_float_input_gives_verdicts_in_range(values):
    verdicts = Detector().process(values)

    scored = verdicts.usable & (np.arange(150) >= 63)
    assert np.isfinite(verdicts.score[scored]).all()
    assert ((verdicts.p_value[scored] > 0) & (verdicts.p_value[scored] <= 1)).all()
    assert ((verdicts.severity >= 0) & (verdicts.severity <= 1)).all()
    assert all(verdicts.explain(row) for row in get_true_indices(verdicts.alert))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"values": [["a"]]}, "must be numbers"),
        ({"values": np.zeros((2, 2, 2))}, "a row for each record"),
        ({"values": np.zeros((2, 1)), "keys": ["a"]}, "each of the 2 rows"),
        ({"values": np.zeros((2, 1)), "times": [1, 2]}, "datetime64"),
        ({"values": np.zeros((2, 2)), "fields": ["a", "a"]}, "2 different names"),
        ({"values": np.zeros((1, 1001))}, "at most 1,000 fields"),
    ],
)
def test_invalid_arguments_raise_input_error(arguments, message):
    with pytest.raises(InputError, match=message):
        Detector().process(**arguments)

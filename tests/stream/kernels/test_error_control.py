import numpy as np
import pytest

from benchmarks.error_control import CONTAMINATED, measure_contaminated_f1, measure_false_discovery_rate
from tests.stream.streams import generate_noise, generate_times, get_true_indices
from windthrow import Detector
from windthrow.errors import InputError, SettingsError
from windthrow.stream.arrays import create_batch


@pytest.mark.parametrize("mode", ["bh", "lord"])
def test_the_false_discovery_rate_holds(mode):
    rate, power = measure_false_discovery_rate(mode, share=0.0001, count=400_000, seed=0)

    assert rate <= 0.11
    assert power > 0.5


def test_split_p_values_are_uniform_and_adjusted_ones_are_conservative():
    values = np.exp(generate_noise(60_000, 2))
    marginal = Detector(calibration="split", calibration_risk=0).process(values).p_value[5000:]
    adjusted = Detector(calibration="split").process(values).p_value[5000:]

    assert [(marginal <= level).mean() for level in (0.01, 0.1, 0.5)] == pytest.approx([0.01, 0.1, 0.5], rel=0.12)
    assert (adjusted >= marginal).all()


@pytest.mark.parametrize("days", [-400, -2, 1, 2, 10_000])
def test_a_misdated_record_does_not_reset_the_alert_budget(days):
    values, times = generate_noise(1400), generate_times(1, 1400)
    values[1000:1050] = 12
    times[[1010, 1020, 1030]] += np.timedelta64(days, "D")
    values[[1010, 1020, 1030]] = 0

    assert get_true_indices(Detector(alert_budget=3).process(values, times=times).alert) == [1000, 1001, 1002]


def test_alerts_on_a_bound_during_warm_up_count_towards_their_day():
    detector = Detector(alert_budget=2, rules=[{"upper_bound": -10}])

    assert get_true_indices(detector.process(generate_noise(96), times=generate_times(30, 96)).alert) == [0, 1, 48, 49]


def test_the_budget_caps_each_days_alerts_and_lowers_the_level():
    values, times = generate_noise(5 * 1440), generate_times(1, 5 * 1440)
    values[3000:3050] = values[6000:6050] = 12

    verdicts = Detector(alert_budget=3).process(values, times=times)

    assert verdicts.alert.reshape(5, -1).sum(axis=1).tolist() == [0, 0, 3, 0, 3]
    assert verdicts.level[-1] == 3 / 1440


@pytest.mark.parametrize(
    ("settings", "min_size"),
    [
        ({"alpha": 1e-4}, 9999),
        ({"error_control": "bh", "fdr": 0.05, "fdr_block": 1000}, 19_999),
        ({"error_control": "lord", "fdr_decay": 0.999}, 19_999),
        ({"calibration": "split", "alpha": 0.001}, 4604),
    ],
)
def test_an_unreachable_level_is_rejected_with_the_required_calibration_size(settings, min_size):
    with pytest.raises(SettingsError, match=f"calibration_size of at least {min_size},"):
        Detector(**settings)
    values = generate_noise(2 * min_size + 3000)
    values[-1] = 50

    assert Detector(**settings, calibration_size=min_size).process(values).candidate[-1]


def test_drift_is_reported_while_it_lasts():
    detector = Detector()
    detector.process(generate_noise(40_000, 3))
    assert detector.count_keys().drifting == 0
    detector.process(1.5 * generate_noise(300, 3, seed=1))
    assert detector.count_keys().drifting == 1
    detector.process(1.5 * generate_noise(5000, 3, seed=2))
    assert detector.count_keys().drifting == 0


@pytest.mark.parametrize("method", CONTAMINATED)
@pytest.mark.parametrize("scenario", ["A1", "A2"])
@pytest.mark.parametrize("share", [0.05, 0.1])
def test_outliers_are_detected_in_a_contaminated_stream(method, scenario, share):
    assert measure_contaminated_f1(method, scenario, share, seed=0) >= 0.9


def test_a_baseline_is_not_updated_and_its_unkeyed_model_is_the_default():
    detector = Detector()
    detector.set_baseline([create_batch(generate_noise(3000)), create_batch(50 + generate_noise(3000), "db")])

    assert detector.process(50 + generate_noise(3000, seed=1), "web").alert.all()
    assert not detector.process(50 + generate_noise(3000, seed=1), "db").alert.any()


def test_a_baseline_is_saved_with_the_detector(tmp_path):
    detector = Detector()
    detector.set_baseline([create_batch(generate_noise(3000))])
    detector.process(generate_noise(100, seed=1), "web")
    detector.save(tmp_path / "model")

    loaded = Detector.load(tmp_path / "model")

    assert loaded.process(np.full(2000, 50.0), ["web", "new"] * 1000).alert.all()


def test_a_short_baseline_raises_input_error():
    with pytest.raises(InputError, match="has 10 records, and needs at least 64"):
        Detector().set_baseline([create_batch(np.zeros(10))])

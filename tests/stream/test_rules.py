import numpy as np
import pytest

from tests.stream.streams import detect_alert_rows, generate_daily_wave, generate_noise, get_true_indices
from windthrow import Detector
from windthrow.errors import SettingsError

UP_ROW, DOWN_ROW, FAR_UP_ROW = 1500, 2200, 2900


def generate_cpu():
    cpu = 100 + generate_noise(3000)
    cpu[[UP_ROW, DOWN_ROW, FAR_UP_ROW]] = 110, 90, 150
    return cpu


@pytest.mark.parametrize(
    ("rules", "expected"),
    [
        ([{"direction": "up"}], [UP_ROW, FAR_UP_ROW]),
        ([{"direction": "down"}], [DOWN_ROW]),
        ([{"min_deviation": 20}], [FAR_UP_ROW]),
        ([{"min_relative_deviation": 0.2}], [FAR_UP_ROW]),
        ([{"field": "x*", "mute": True}], []),
        ([{"field": "y*", "mute": True}], [UP_ROW, DOWN_ROW, FAR_UP_ROW]),
        ([{"mute": True, "direction": "down"}, {"field": "x0", "mute": False}], [DOWN_ROW]),
        ([{"kind": "ignore"}], []),
    ],
)
def test_rules_filter_alerts(rules, expected):
    assert detect_alert_rows(generate_cpu(), rules=rules) == expected


def test_a_rule_applies_to_matching_keys_and_changes_no_score():
    values_twice, keys = np.tile(generate_cpu(), 2), ["web-1"] * 3000 + ["db-1"] * 3000

    verdicts = Detector(rules=[{"key": "web-*", "mute": True}]).process(values_twice, keys)

    assert get_true_indices(verdicts.alert) == [3000 + UP_ROW, 3000 + DOWN_ROW, 3000 + FAR_UP_ROW]
    assert np.array_equal(verdicts.score, Detector().process(values_twice, keys).score, equal_nan=True)


@pytest.mark.parametrize("rule", [{"mute": True}, {"direction": "up"}, {"min_deviation": 80}, {"upper_bound": 120}])
def test_a_rule_changes_no_score_during_an_outage_or_a_new_normal(rule):
    values, times = generate_daily_wave(300, 12)
    values[2000:2080] -= 50
    values[2600:] += 100

    verdicts, unfiltered = (Detector(rules=rules).process(values, times=times) for rules in ([rule], []))

    assert not np.array_equal(verdicts.alert, unfiltered.alert)
    assert np.array_equal(verdicts.score, unfiltered.score, equal_nan=True)


def test_a_hard_bound_alerts_from_the_first_record_and_never_becomes_normal():
    disk = np.r_[99.0, np.full(200, 50.0), np.full(2000, 99.0)]

    verdicts = Detector(rules=[{"upper_bound": 95}]).process(disk)

    assert get_true_indices(verdicts.alert) == get_true_indices(disk > 95)
    assert len(set(verdicts.incident[201:])) == 1
    assert verdicts.explain(0)[0][1:5] == (99, None, 95, "bound")


def test_a_bound_on_a_counter_is_on_its_rate():
    counter = 1000 + np.cumsum(np.where(np.arange(200) == 150, 30, 5))

    assert detect_alert_rows(counter, rules=[{"kind": "counter", "upper_bound": 20}]) == [150]


def test_a_rules_kind_overrides_the_inferred_role():
    detector = Detector(rules=[{"field": "status", "kind": "category"}, {"field": "*_id", "kind": "gauge"}])
    detector.process(np.c_[np.full(100, 200), generate_noise(100)], fields=["status", "zone_id"])

    assert [field.kind for field in detector.get_status("").fields] == ["category", "gauge"]


def test_inverted_bounds_raise_settings_error():
    with pytest.raises(SettingsError, match="lower_bound is above upper_bound"):
        Detector(rules=[{"lower_bound": 2, "upper_bound": 1}])

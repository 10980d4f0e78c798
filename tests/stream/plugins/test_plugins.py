from types import SimpleNamespace

import numpy as np
import polars as pl
import pytest
from river import anomaly, preprocessing

import windthrow
from windthrow import Detector
from windthrow.errors import SettingsError
from windthrow.methods.registry import METHODS
from windthrow.settings.detector import DetectorSettings
from windthrow.settings.plugins import BATCH_METHODS, NOVELTY_METHODS
from windthrow.stream.plugins import create_plugins

SPIKE_ROWS = [450, 560]
VALUES = np.random.default_rng(0).normal(size=(600, 3))
VALUES[SPIKE_ROWS] += [[14, 14, 14], [-14, 14, -14]]
KEYS = ["a", "b"] * 300


def test_settings_list_every_batch_method():
    assert sorted(BATCH_METHODS) == sorted(METHODS)


@pytest.mark.parametrize("member", NOVELTY_METHODS)
def test_a_batch_method_alone_makes_spikes_candidates(member):
    verdicts = Detector(members=[member], alpha=0.02).process(VALUES)
    assert verdicts.alert[SPIKE_ROWS].all()
    assert len(np.unique(verdicts.score[100:])) > 300
    assert verdicts.candidate.sum() < 40


@pytest.mark.parametrize("verification", NOVELTY_METHODS)
def test_a_verifier_accepts_spikes(verification):
    assert np.flatnonzero(Detector(verification=verification).process(VALUES).alert).tolist() == SPIKE_ROWS


def test_a_verifier_can_reject_a_candidate():
    lenient = Detector(verification="median_deviation", method_parameters={"median_deviation": {"factor": 50}})
    verdicts = lenient.process(VALUES)
    assert verdicts.candidate[SPIKE_ROWS].all()
    assert not verdicts.alert.any()


@pytest.mark.parametrize("labeller", BATCH_METHODS)
def test_any_method_can_label_the_window(labeller):
    verdicts = Detector(labeller=labeller).process(VALUES)
    assert verdicts.alert[SPIKE_ROWS].all()
    assert not np.array_equal(verdicts.score, Detector().process(VALUES).score, equal_nan=True)


def test_a_labeller_marks_its_methods_outliers_but_never_over_half_the_window():
    key, outlier = SimpleNamespace(seed=2**63, generation=4), np.arange(400) % 20 == 0
    rows = VALUES[:400] - 12 * outlier[:, None]
    assert np.array_equal(create_plugins(DetectorSettings(labeller="gaussian_mixture")).label_rows(key, rows), outlier)
    strict_settings = DetectorSettings(
        labeller="median_deviation", method_parameters={"median_deviation": {"factor": 0.01}}
    )
    assert create_plugins(strict_settings).label_rows(key, rows).sum() == 200


@pytest.mark.parametrize(("step", "parameters"), [("pca", {"n_components": 1}), ("low_rank", {"rank": 1})])
def test_a_reduction_step_keeps_only_the_principal_direction(step, parameters):
    rng = np.random.default_rng(0)
    values = rng.normal(size=(400, 1)) + rng.normal(0, 0.1, (400, 4))
    values[-2:] = [2, -2, 2, -2], [4, 4, 4, 4]
    settings = {"members": ["neighbour_distance"], "smoothing": "off"}
    plain = Detector(**settings).process(values).p_value[-2:]
    across, along = Detector(**settings, step=step, method_parameters={step: parameters}).process(values).p_value[-2:]
    assert max(*plain, along) < 0.02 < across


def test_verdicts_do_not_depend_on_batches_restarts_or_the_cache(tmp_path, monkeypatch):
    settings = {
        "members": ["tail", "isolation_forest", "vd_lod"],
        "labeller": "smaller_cluster",
        "verification": "quartile_fences",
        "step": "pca",
    }
    expected = Detector(**settings).process(VALUES, KEYS)
    detector, scores = Detector(**settings), []
    for start, end in [(0, 301), (301, 580), (580, 600)]:
        if start == 580:
            monkeypatch.setattr("windthrow.stream.plugins.python_methods._MAX_CACHED_KEYS", 1)
        scores.append(detector.process(VALUES[start:end], KEYS[start:end]).score)
        detector.save(tmp_path / "model")
        detector = Detector.load(tmp_path / "model")
    assert np.array_equal(np.concatenate(scores), expected.score, equal_nan=True)


def test_plugins_receive_a_field_that_is_added_later():
    values = VALUES.copy()
    values[:200, 2] = np.nan
    detector = Detector(members=["neighbour_distance", "river.LODA"], verification="isolation_forest", alpha=0.02)
    assert detector.process(values).alert[SPIKE_ROWS].all()


@pytest.mark.parametrize(
    "member",
    [
        "river.HalfSpaceTrees",
        "river.LODA",
        "river.GaussianScorer",
        preprocessing.MinMaxScaler() | anomaly.HalfSpaceTrees(window_size=50),
    ],
    ids=str,
)
def test_a_river_member_gives_reproducible_scores_in_a_scan(member):
    first, second = (windthrow.scan(pl.DataFrame(VALUES), members=[member])["score"].to_numpy() for _ in range(2))
    assert np.array_equal(first, second, equal_nan=True)
    assert first[SPIKE_ROWS].min() > np.quantile(first[400:], 0.9)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"members": []}, "members"),
        ({"members": ["smaller_cluster"]}, "a member is one of"),
        ({"members": ["river.Nothing"]}, "there are .*river.HalfSpaceTrees"),
        ({"members": ["river.LODA"], "calibration": "split"}, "split"),
        ({"members": ["river.LODA"], "method_parameters": {"river.LODA": {"trees": 1}}}, "trees"),
        ({"members": NOVELTY_METHODS}, "at most"),
        ({"step": "pca"}, "batch method"),
        ({"method_parameters": {"vd_lod": {}}}, "vd_lod"),
        ({"labeller": "vd_lod", "method_parameters": {"vd_lod": {"level": 3}}}, "level"),
        ({"labeller": "vd_lod", "method_parameters": {"vd_lod": {"levels": 1}}}, "levels must be"),
    ],
)
def test_invalid_plugin_settings_raise_at_construction(settings, message):
    with pytest.raises(SettingsError, match=message):
        Detector(**settings)


def test_saving_with_a_river_member_raises_settings_error(tmp_path):
    with pytest.raises(SettingsError, match="cannot be saved"):
        Detector(members=["river.LODA"]).save(tmp_path / "model")

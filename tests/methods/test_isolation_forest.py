import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.ensemble import IsolationForest as ReferenceForest
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from windthrow import IsolationForest
from windthrow.errors import InputError, SettingsError

RNG = np.random.default_rng(0)
NORMAL = RNG.normal(size=(1000, 4))
TABLES = {
    "normal": NORMAL,
    "one heavy tail": RNG.standard_t(2, (600, 1)),
    "discrete and constant": RNG.poisson([0.1, 1, 5, 0], (600, 4)).astype(float),
    "fewer rows than a sample": NORMAL[:40],
    "sorted and long": np.sort(RNG.exponential(size=(14_000, 2)), axis=0),
    "breast cancer": load_breast_cancer().data,
}


def compute_scores(training, queries=None, **parameters):
    return (
        IsolationForest(random_state=0, **parameters)
        .fit(training)
        .anomaly_score(training if queries is None else queries)
    )


@pytest.mark.parametrize("name", TABLES)
def test_scores_match_scikit_learn_within_its_seed_variation(name):
    data = TABLES[name]
    queries = data[:: max(len(data) // 300, 1)]
    expected = [ReferenceForest(random_state=seed).fit(data).score_samples(queries) for seed in range(6)]
    actual = [IsolationForest(random_state=seed).fit(data).score_samples(queries) for seed in range(6)]
    seed_difference = np.mean([np.abs(a - b).mean() for a in expected for b in expected if a is not b])
    assert np.mean([np.abs(a - b).mean() for a in actual for b in expected]) <= 1.5 * seed_difference


def test_extended_cuts_score_a_circle_more_evenly_than_axis_cuts():
    angles = np.linspace(0, 2 * np.pi, 200)
    circle = 5 * np.column_stack([np.cos(angles), np.sin(angles)])
    axis, extended = (
        compute_scores(NORMAL[:, :2], circle, n_estimators=500, extension_level=level) for level in (0, 1)
    )
    assert extended.std() < axis.std() / 2
    assert extended.min() > 0.6


@pytest.mark.parametrize(("level", "term_count"), [(1, 2), (2, 3), ("full", 4)])
def test_a_split_combines_extension_level_plus_one_features(level, term_count):
    forest = IsolationForest(extension_level=level, random_state=0).fit(NORMAL).forest_
    splits = np.isfinite(forest.cuts)
    assert forest.weights.reshape(-1, term_count)[splits].all()
    assert {len(set(features)) for features in forest.features.reshape(-1, term_count)[splits]} == {term_count}


@pytest.mark.parametrize(("factor", "shift"), [(1, 1e12), (1e-90, 0), (1e200, 0)])
def test_scores_are_invariant_to_offsets_and_scales_beyond_float32(factor, shift):
    assert compute_scores(NORMAL * factor + shift) == pytest.approx(compute_scores(NORMAL), abs=0.005)


@pytest.mark.parametrize("level", [0, 3])
def test_infinity_is_the_most_anomalous_value(level):
    data = NORMAL[:200].copy()
    data[5, :2] = np.inf, -np.inf
    assert compute_scores(data, extension_level=level).argmax() == 5


def test_contamination_and_threshold_set_the_offset():
    assert (IsolationForest(contamination=0.02, random_state=0).fit_predict(NORMAL) == -1).sum() == 20
    fixed = IsolationForest(threshold=0.6, random_state=0).fit(NORMAL)
    assert np.array_equal(fixed.predict(NORMAL) == -1, compute_scores(NORMAL) > 0.6)
    assert (fixed.offset_, IsolationForest().fit(NORMAL).offset_) == (-0.6, -0.5)


@pytest.mark.parametrize(("max_samples", "size"), [("auto", 256), (0.1, 100), (5000, 1000), (1.0, 1000), (1, 1)])
def test_max_samples_resolves_to_a_row_count(max_samples, size):
    assert IsolationForest(max_samples=max_samples).fit(NORMAL).max_samples_ == size


@pytest.mark.parametrize(
    "parameters",
    [
        {"n_estimators": 0},
        {"max_samples": 1.5},
        {"max_samples": "all"},
        {"extension_level": 4},
        {"contamination": 0.6},
        {"threshold": 0.6, "contamination": 0.1},
        {"baseline_policy": "drop"},
        {"max_samples": 256, "n_estimators": 10**9},
    ],
)
def test_an_invalid_parameter_is_named_in_the_error(parameters):
    with pytest.raises(SettingsError, match=next(iter(parameters))):
        IsolationForest(**parameters).fit(NORMAL)


@pytest.mark.parametrize("level", [0, 3])
def test_missing_values_neither_mask_nor_create_an_outlier(level):
    incomplete = np.where(np.random.default_rng(1).random(NORMAL.shape) < 0.1, np.nan, NORMAL)
    inlier, empty, outlier = compute_scores(
        incomplete, [[0, np.nan, 0, 0], [np.nan] * 4, [5, np.nan, 5, -5]], extension_level=level
    )
    assert max(inlier, empty) < 0.45
    assert outlier > 0.6


def test_missing_values_are_drawn_from_the_observed_range():
    data = np.full((256, 1), np.nan)
    data[:2, 0] = 10, 20
    forest = IsolationForest(random_state=0).fit(data).forest_
    cuts = forest.cuts[np.isfinite(forest.cuts)] + forest.scaling[0, 0]
    assert cuts.min() >= 10
    assert cuts.max() <= 20
    assert cuts.size > 50 * forest.tree_count


@pytest.mark.parametrize(
    "frame", [pd.DataFrame, pl.DataFrame, lambda columns: list(zip(*columns.values(), strict=True))]
)
def test_rare_and_unseen_categories_score_higher(frame):
    colours = ["red"] * 300 + ["blue"] * 195 + [None] * 2 + ["green"] * 3
    model = IsolationForest(random_state=0).fit(frame({"size": NORMAL[:500, 0].tolist(), "colour": colours}))
    assert model.categories_ == {1: ["red", "blue", "green"]}
    common, rare, unseen = model.anomaly_score(frame({"size": [0.0] * 3, "colour": ["red", "green", "mauve"]}))
    assert min(rare, unseen) > common + 0.15


def test_declared_categories_are_encoded_by_index():
    codes = np.random.default_rng(0).choice(3, 300, p=[0.02, 0.49, 0.49])
    table = pd.DataFrame({"x": NORMAL[:300, 0], "status": np.array([500, 200, 404])[codes]})
    declared = compute_scores(table, categories={"status": [500, 200, 404]})
    assert np.array_equal(declared, compute_scores(np.column_stack([NORMAL[:300, 0], codes])))
    with pytest.raises(InputError, match="'state', which is not a column"):
        compute_scores(table, categories={"state": []})


def test_rows_outside_the_baseline_are_rejected_or_filtered():
    labels = np.where(np.arange(1000) % 10 == 3, "fault", "normal")
    with pytest.raises(InputError, match="row 3 is of class 'fault'"):
        IsolationForest(baseline_classes=["normal"]).fit(NORMAL, labels)
    with pytest.raises(InputError, match="no training row has a label"):
        IsolationForest(baseline_classes=["ok"], baseline_policy="filter").fit(NORMAL, labels)
    filtered = IsolationForest(baseline_classes=["normal"], baseline_policy="filter", random_state=0).fit(
        NORMAL, labels
    )
    assert np.array_equal(filtered.anomaly_score(NORMAL), compute_scores(NORMAL[labels == "normal"], NORMAL))


def test_summary_reports_depths_and_node_counts():
    summary = IsolationForest(n_estimators=7).fit([[0.0], [1.0], [5.0]]).summary()
    assert "7 trees, each on 3 rows" in summary
    assert "2 to 2, mean 2.0" in summary
    assert "5 to 5 a tree, mean 5.0, 35 in all" in summary


def test_the_forest_works_as_the_last_pipeline_step():
    pipeline = make_pipeline(StandardScaler(), PCA(2), IsolationForest(extension_level=1, random_state=0)).fit(NORMAL)
    assert pipeline.predict(pipeline[:2].inverse_transform([[0, 0], [9, 9]])).tolist() == [1, -1]

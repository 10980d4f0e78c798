import copy

import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from river import anomaly, preprocessing

from windthrow import Detector
from windthrow.stream.river_adapter import RiverDetector

VALUES = np.random.default_rng(0).normal(size=(600, 2))
VALUES[500, 1] = 15
RECORDS = [{"cpu": cpu, "disk": disk} for cpu, disk in VALUES.tolist()]


def test_scores_match_the_detector_and_scoring_does_not_learn():
    model, scores = RiverDetector(seed=3), []
    for record in RECORDS:
        model.score_one({"cpu": 1e6, "unknown": 1.0})
        scores.append(model.score_one(record))
        model.learn_one(record)
    expected = Detector(seed=3).process(VALUES, fields=["cpu", "disk"]).p_value
    assert scores == np.nan_to_num(1 - expected).tolist()


@given(st.sampled_from([0.02, 0.5]), st.integers(0, 2**32))
def test_scores_depend_only_on_learned_records_in_any_call_order(skip_probability, seed):
    rng = np.random.default_rng(seed)
    model, reference = RiverDetector(), Detector()
    for values, record in zip(VALUES[:250], RECORDS, strict=False):
        skips_scoring, skips_learning, is_copied = rng.random(3) < [skip_probability, skip_probability, 0.01]
        score = None if skips_scoring else model.score_one(record)
        model = copy.deepcopy(model) if is_copied else model
        if not skips_learning:
            model.learn_one(record)
            expected = np.nan_to_num(1 - reference.process([values], fields=["cpu", "disk"]).p_value[0])
            assert score in (None, expected)


def test_a_record_changed_after_it_was_scored_is_learned_as_changed():
    model, record = RiverDetector(), {}
    for record["cpu"] in VALUES[:100, 0].tolist():
        model.score_one(record)
        record["cpu"] += 1000
        model.learn_one(record)

    assert model.score_one({"cpu": 1000.0}) < 0.9 < model.score_one({"cpu": 0.0})


def test_the_adapter_works_in_a_pipeline_with_a_scaler_and_a_filter():
    threshold_filter = anomaly.ThresholdFilter(RiverDetector(), threshold=0.995)
    model, flagged_rows = preprocessing.StandardScaler() | threshold_filter, []
    for row, record in enumerate(RECORDS):
        if threshold_filter.classify(model.score_one(record)):
            flagged_rows.append(row)
        model.learn_one(record)
    assert 500 in flagged_rows
    assert len(flagged_rows) <= 4


def test_verdict_one_explains_alerts_and_accepts_text_and_none():
    model = RiverDetector()
    for record in RECORDS[:400]:
        model.learn_one(record | {"zone": "north", "note": None})
    verdict = model.verdict_one({"cpu": 0, "disk": 40, "zone": "north"})
    assert verdict.get_top_fields() == ["disk"]
    assert model.score_one({}) == 0


def test_a_copy_keeps_the_state_and_a_clone_only_the_settings():
    model = RiverDetector(alpha=0.01)
    for record in RECORDS[:300]:
        model.learn_one(record)
    assert copy.deepcopy(model).score_one(RECORDS[500]) == model.score_one(RECORDS[500]) > 0.99
    assert (model.clone().settings, model.clone().score_one(RECORDS[500])) == ({"alpha": 0.01}, 0)

"""Counters, categories, ids and fields that come late."""

import logging

import numpy as np
import pytest

from tests.stream.streams import create_mixed_batch, detect_alert_rows, generate_noise, generate_times, get_true_indices
from windthrow import Detector

RECORD_COUNT = 3000


def get_field_kinds(detector):
    return {field.name: field.kind for field in detector.get_status("").fields}


def generate_increments(seed=0):
    return np.random.default_rng(seed).poisson(100, RECORD_COUNT)


@pytest.mark.parametrize("name", ["requests_total", "requests"])
def test_a_counter_is_a_rate_per_second_and_survives_resets(name):
    increments = generate_increments()
    increments[2500] = 400
    counter = np.concatenate([part.cumsum() for part in np.split(increments, [10, 1200])])

    verdicts = Detector().process(counter, times=generate_times(10, RECORD_COUNT, "s"), fields=[name])
    evidence = verdicts.explain(2500)[0]

    assert get_true_indices(verdicts.alert) == [2500]
    assert (evidence.value, evidence.rate) == (40, True)


def test_a_missed_counter_scrape_does_not_alert():
    is_scraped = np.arange(RECORD_COUNT) % 500 < 495

    assert (
        detect_alert_rows(
            generate_increments().cumsum()[is_scraped], times=generate_times(10, RECORD_COUNT, "s")[is_scraped]
        )
        == []
    )


def test_roles_are_inferred_again_when_the_data_changes():
    detector = Detector()
    detector.process(
        np.c_[np.r_[np.zeros(100), generate_increments()[:200].cumsum()], generate_increments()[:300].cumsum()]
    )
    assert get_field_kinds(detector) == {"x0": "counter", "x1": "counter"}
    detector.process(np.c_[10**5 + generate_increments().cumsum(), generate_increments(1)])
    assert get_field_kinds(detector) == {"x0": "counter", "x1": "gauge"}


def test_identifiers_and_timestamps_are_ignored_and_logged_once(caplog):
    random_numbers = np.random.default_rng(0).integers(10**6, size=RECORD_COUNT)
    batch = create_mixed_batch(
        userId=random_numbers,
        line=np.arange(RECORD_COUNT),
        created_at_ms=1.79e12 + random_numbers,
        response_time=100 + generate_noise(RECORD_COUNT),
        paid=random_numbers,
        trace=[f"t{number}" for number in random_numbers],
    )
    detector = Detector()
    with caplog.at_level(logging.INFO):
        for _ in range(2):
            detector.drop_keys([""])
            verdicts = detector.process_batch(batch)

    assert {(notice.field, notice.kind) for notice in verdicts.notices} == {
        ("userId", "identifier"),
        ("line", "identifier"),
        ("created_at_ms", "timestamp"),
        ("trace", "identifier"),
    }
    assert sorted(record.notice_kind for record in caplog.records) == ["identifier"] * 3 + ["timestamp"]
    assert not verdicts.alert.any()


def test_an_unseen_category_is_evidence():
    methods = np.random.default_rng(0).choice(["GET", "POST", "PUT"], RECORD_COUNT, p=[0.7, 0.25, 0.05]).tolist()
    methods[2000] = "BREW"

    verdicts = Detector().process_batch(create_mixed_batch(method=methods, ms=generate_noise(RECORD_COUNT)))

    assert get_true_indices(verdicts.alert) == [2000]
    assert verdicts.explain(2000)[0][:5] == ("method", None, None, None, "category")


@pytest.mark.parametrize("row", [0, 5, 2000])
def test_a_text_in_a_numeric_field_counts_as_missing(row):
    cells = generate_noise(RECORD_COUNT).tolist()
    cells[row], cells[2500] = "oops", 12
    detector = Detector()

    verdicts = detector.process_batch(create_mixed_batch(load=cells))

    assert get_field_kinds(detector) == {"load": "gauge"}
    assert get_true_indices(verdicts.alert) == [2500]
    assert [notice.row for notice in verdicts.notices if notice.kind == "stray"] == [max(row, 1)]


def test_a_field_that_was_all_text_and_turns_numeric_is_scored():
    cells = ["pending"] * 200 + generate_noise(RECORD_COUNT).tolist()
    cells[2500] = 12

    assert Detector().process_batch(create_mixed_batch(load=cells)).explain(2500)[0].value == 12


def test_a_late_field_is_reported_and_scored():
    values = generate_noise(RECORD_COUNT, 2)
    values[:1500, 1], values[2000, 1] = np.nan, 12

    verdicts = Detector().process(values)

    assert [(notice.row, notice.field, notice.kind) for notice in verdicts.notices] == [(1500, "x1", "late")]
    assert get_true_indices(verdicts.alert) == [2000]


def test_fields_past_the_limit_are_reported_by_name():
    detector = Detector()
    detector.process(np.zeros((1, 1000)))

    assert [notice[2:] for notice in detector.process([[1.0]], fields=["extra"]).notices] == [("extra", "excess")]


def test_no_notice_is_lost_when_the_buffer_fills():
    keys = np.tile(np.arange(9000).astype(str), 24)

    assert len(Detector().process(np.zeros(len(keys)), keys, fields=["user_id"]).notices) == 9000

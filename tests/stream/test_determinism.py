"""A verdict depends only on the settings and on its key's records up to that one."""

from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from tests.stream.streams import generate_daily_wave, generate_times, list_transitions, stack_verdicts
from windthrow import Detector

RECORD_COUNT = 2500
FIELD_NAMES = np.array(["cpu", "disk", "sent_total", "late"])
SETTINGS = [
    {},
    {"shingle": 3, "extension_level": 2, "window": 200, "stride": 50},
    {"calibration": "split", "calibration_size": 500, "timezone": "Asia/Kathmandu"},
    {"labeller": "two_means", "error_control": "lord", "combine": "mean"},
]


def generate_fleet(seed):
    """Three keys with different fields, gaps, spikes, a counter and a field that appears late."""
    rng = np.random.default_rng(seed)
    keys = rng.choice(["a", "b", "ç"], RECORD_COUNT)
    values = rng.normal(size=(RECORD_COUNT, 4))
    values[:, 2] = rng.poisson(9, RECORD_COUNT).cumsum()
    values[rng.integers(500, RECORD_COUNT, 12), 0] += 15
    values[rng.random((RECORD_COUNT, 4)) < 0.03] = np.nan
    values[keys == "b", 1:3] = values[:1000, 3] = np.nan
    return values, keys, generate_times(20, RECORD_COUNT)


@settings(max_examples=12)
@given(st.integers(0, 99), st.sampled_from(SETTINGS), st.lists(st.integers(0, RECORD_COUNT), max_size=12))
def test_verdicts_are_independent_of_batching_column_order_and_restarts(seed, options, split_rows):
    values, keys, times = generate_fleet(seed)
    expected = Detector(**options).process(values, keys, times, FIELD_NAMES)
    detector, parts = Detector(**options), []
    for start, end in pairwise([0, *sorted(split_rows), RECORD_COUNT]):
        order = np.random.default_rng(start).permutation(4)
        parts.append(detector.process(values[start:end, order], keys[start:end], times[start:end], FIELD_NAMES[order]))
        saved, detector = list(map(detector.export_key, detector.keys())), Detector(**options)
        for data in saved:
            assert not detector.import_key(data).relearned

    assert_array_equal(stack_verdicts(*parts), stack_verdicts(expected))


@pytest.mark.parametrize("batch_size", [7, 61])
def test_verdicts_are_independent_of_restarts_during_incidents_in_event_time(batch_size):
    values, times = generate_daily_wave(600, 14)
    values = np.c_[values, values.cumsum()]
    values[1000:1050, 0] -= 50
    values[1400:, 0] *= 3
    times[[1020, 1450]] -= np.timedelta64(5, "h")
    expected = Detector().process(values, times=times)
    detector, parts = Detector(), []
    for start in range(0, len(values), batch_size):
        parts.append(detector.process(values[start : start + batch_size], times=times[start : start + batch_size]))
        saved, detector = detector.export_key(""), Detector()
        detector.import_key(saved)

    assert {"recovered", "new_normal"} <= {reason for _, reason in list_transitions(expected)}
    assert [event[1:] for part in parts for event in part.events] == [event[1:] for event in expected.events]
    assert_array_equal(stack_verdicts(*parts), stack_verdicts(expected))


@pytest.mark.parametrize("options", SETTINGS)
def test_verdicts_are_independent_of_other_keys(options):
    values, keys, times = generate_fleet(0)
    is_selected = keys == "b"

    together = Detector(**options).process(values, keys, times, FIELD_NAMES)
    alone = Detector(**options).process(
        values[is_selected][:, [0, 3]], keys[is_selected], times[is_selected], FIELD_NAMES[[0, 3]]
    )

    assert_array_equal(stack_verdicts(together)[is_selected], stack_verdicts(alone))


def test_detectors_in_separate_threads_are_independent():
    def process_fleet(seed):
        return stack_verdicts(Detector().process(*generate_fleet(seed), FIELD_NAMES))

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(process_fleet, range(8))), [process_fleet(seed) for seed in range(8)])


def test_verdicts_are_independent_of_the_thread_count():
    values, _, times = (np.concatenate([part] * 8) for part in generate_fleet(0))
    keys = np.arange(len(values)) % 23
    threaded_detector = Detector()
    threaded_detector.threads = 3

    single_threaded, multi_threaded = (
        Detector().process(values, keys, times, FIELD_NAMES),
        threaded_detector.process(values, keys, times, FIELD_NAMES),
    )

    assert_array_equal(stack_verdicts(multi_threaded), stack_verdicts(single_threaded))
    assert (multi_threaded.notices, multi_threaded.events, multi_threaded.rebuilds) == (
        single_threaded.notices,
        single_threaded.events,
        single_threaded.rebuilds,
    )


def test_a_dropped_key_restarts_from_zeroed_memory():
    values, keys, times = generate_fleet(1)
    detector = Detector()
    detector.process(values, "keeps the slabs alive", times, FIELD_NAMES)
    first = detector.process(values, keys, times, FIELD_NAMES)
    detector.drop_keys(["a", "b", "ç"])

    assert_array_equal(stack_verdicts(detector.process(values, keys, times, FIELD_NAMES)), stack_verdicts(first))


def test_the_seed_changes_scores():
    values = generate_fleet(0)[0]

    assert not np.array_equal(Detector(seed=1).process(values).score[100:], Detector().process(values).score[100:])

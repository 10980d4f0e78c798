"""Copies, concurrent and re-entrant calls, shared baselines, and the docstring examples."""

import copy
import doctest
import gc
import pickle
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numba.core.dispatcher import Dispatcher
from numpy.testing import assert_array_equal
from river.base import AnomalyDetector

from tests.stream.streams import generate_noise, stack_verdicts
from windthrow import Detector
from windthrow.errors import SettingsError
from windthrow.settings.detector import MAX_SHINGLE, MAX_WINDOW
from windthrow.stream.arrays import create_batch
from windthrow.stream.batch import MAX_FIELDS
from windthrow.stream.kernels.workspace import WORKSPACE
from windthrow.stream.river_adapter import RiverDetector
from windthrow.stream.state.layout import REFERENCE_ROWS

VALUES = generate_noise(400, 2)
VALUES[[299, 350], 0] = 20
KEYS = ["a", "b"] * 200


def copy_by_pickle(original):
    return pickle.loads(pickle.dumps(original))


with_each_copy_method = pytest.mark.parametrize("make_copy", [copy.copy, copy.deepcopy, copy_by_pickle])


def create_trained_detector(has_baseline=False, **settings):
    detector = Detector(**settings)
    if has_baseline:
        detector.set_baseline([create_batch(generate_noise(500, 2, seed=1))])
    detector.process(VALUES[:300], KEYS[:300])
    return detector


def process_remaining_records(detector):
    return stack_verdicts(detector.process(VALUES[300:], ["a", "b", "a", "new"] * 25))


def create_callback_member(callback):
    class CallbackMember(AnomalyDetector):
        def learn_one(self, x):
            callback()

        def score_one(self, x):
            return abs(x[0])

    return CallbackMember()


@with_each_copy_method
@pytest.mark.parametrize(
    "options",
    [
        {"rules": [{"field": "x0", "direction": "up"}]},
        {"has_baseline": True},
        {"members": ["tail", "median_deviation"], "verification": "quartile_fences"},
        {"members": ["river.GaussianScorer"]},
    ],
    ids=["rules", "baseline", "batch methods", "river"],
)
def test_a_detector_copy_is_independent_and_outlives_the_original(make_copy, options):
    expected = process_remaining_records(create_trained_detector(**options))
    original = create_trained_detector(**options)
    original.threads = 2
    first, second = make_copy(original), make_copy(original)

    assert_array_equal(process_remaining_records(first), expected)
    assert_array_equal(process_remaining_records(original), expected)
    del original, first
    gc.collect()
    assert_array_equal(process_remaining_records(second), expected)
    assert second.threads == 2


@with_each_copy_method
def test_copied_results_outlive_the_detector(make_copy):
    def summarise_results(batch, verdicts, status, incident, counts):
        scores = Detector().process_batch(batch).score.tobytes(), verdicts.score.tobytes()
        return scores, verdicts.explain(299), verdicts.events, status.fields[0].recent.tolist(), incident, counts

    detector, batch = Detector(), create_batch(VALUES[:300])
    results = (
        batch,
        detector.process_batch(batch),
        detector.get_status(""),
        detector.get_open_incident(""),
        detector.count_keys(),
    )
    expected, copies = summarise_results(*results), list(map(make_copy, results))
    detector.drop_keys([""])
    assert summarise_results(*results) == expected
    del detector, batch, results
    gc.collect()

    assert summarise_results(*copies) == expected
    assert [evidence.name for evidence in expected[1]] == ["x0"]


@with_each_copy_method
def test_a_river_adapter_copy_outlives_the_original(make_copy):
    original = RiverDetector()
    for value in VALUES[:100, 0].tolist():
        original.learn_one({"cpu": value})
    expected, duplicate = original.score_one({"cpu": 1.5}), make_copy(original)
    original.learn_one({"cpu": 1.5})
    del original
    gc.collect()

    assert duplicate.score_one({"cpu": 1.5}) == expected > 0


def test_a_block_view_stays_readable_after_its_key_is_dropped():
    detector = create_trained_detector()
    block = detector._engine.table.get_block("a")
    expected = block.tobytes()
    detector.drop_keys(["a", "b"])
    del detector
    gc.collect()

    assert block.tobytes() == expected


def test_concurrent_calls_on_one_detector_are_serialised():
    detector, values = Detector(), generate_noise(3000, 3)

    def process_key(key):
        verdicts = stack_verdicts(*(detector.process(chunk, key) for chunk in np.split(values, 30)))
        detector.process(values, "shared")
        detector.drop_keys([key, "shared"])
        return verdicts

    keys = list(map(str, range(20)))
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(process_key, keys)), list(map(process_key, keys)))


@pytest.mark.parametrize("call", [lambda one: one.drop_keys([""]), lambda one: one.process(VALUES), copy.copy])
def test_a_reentrant_call_from_a_plugin_raises_runtime_error(call):
    detector = Detector(members=[create_callback_member(lambda: call(detector))])

    with pytest.raises(RuntimeError, match="re-entrant"):
        detector.process(VALUES)

    assert detector.get_status("").records == len(VALUES)


def test_a_plugin_can_run_another_detector():
    inner = Detector()
    callbacks = (lambda: None), (lambda: inner.process(np.arange(30.0)[None] + 1e3))

    detectors = [Detector(members=["tail", create_callback_member(callback)]) for callback in callbacks]

    assert_array_equal(*(stack_verdicts(detector.process(VALUES)) for detector in detectors))


def test_a_shared_baseline_gives_the_verdicts_of_a_trained_one():
    source, detector = create_trained_detector(has_baseline=True), Detector()
    detector.share_baseline(source)
    detector.process(VALUES[:300], KEYS[:300])

    assert detector.export_key("a") == source.export_key("a")
    assert_array_equal(process_remaining_records(detector), process_remaining_records(source))
    with pytest.raises(SettingsError, match="equal settings"):
        Detector(trees=4).share_baseline(source)


def test_a_restore_compiles_nothing_after_warm_up_kernels():
    def count_signatures():
        modules = [module for name, module in sys.modules.items() if name.startswith("windthrow.stream.")]
        kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Dispatcher)}
        return sum(len(kernel.overloads) for kernel in kernels)

    Detector.warm_up_kernels()
    signature_count = count_signatures()
    for settings in ({}, {"shingle": 2, "calibration": "split"}):
        Detector(**settings).import_key(create_trained_detector().export_key("a"))

    assert count_signatures() == signature_count > 0


def test_the_workspace_fits_the_largest_settings():
    assert WORKSPACE["scoring"]["values"].shape == (MAX_SHINGLE * MAX_FIELDS,)
    assert WORKSPACE["training"]["row_values"].shape == (MAX_WINDOW + REFERENCE_ROWS,)


@pytest.mark.parametrize("module", ["detector", "verdicts", "river_adapter"])
def test_docstring_examples_pass(module):
    result = doctest.testmod(sys.modules[f"windthrow.stream.{module}"])

    assert result.failed == 0 < result.attempted

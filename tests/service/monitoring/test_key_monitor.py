from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from prometheus_client import CollectorRegistry

from windthrow import Detector
from windthrow.service.monitoring.collector import StatusCollector
from windthrow.service.monitoring.key_monitor import PEAK_PERIOD_SECONDS, KeyMonitor
from windthrow.service.monitoring.record_history import RecordHistory
from windthrow.service.status import Status
from windthrow.settings.operations import OperationsSettings
from windthrow.stream.arrays import create_batch


class MonitorHarness:
    def __init__(self, top_keys=3):
        self.now, self.detector, self.registry = 0, Detector(), CollectorRegistry()
        self.monitor = KeyMonitor(OperationsSettings(top_keys=top_keys), lambda: self.now)
        self.monitor.on_partition_restored("in", 0, [], self.detector)
        self.registry.register(StatusCollector(Status(), self.monitor, top_keys, []))

    def score_records(self, keys, values):
        batch = create_batch(np.reshape(values, (-1, 1)), keys, None, None)
        self.monitor.on_batch_scored(
            "in", 0, batch, self.detector.process_batch(batch, bands=True), np.zeros(len(batch), int)
        )

    def warm_up_keys(self, keys):
        self.score_records(keys * 200, np.random.default_rng(0).uniform(size=200 * len(keys)))

    def scrape_labels_after(self, seconds):
        self.now += seconds
        self.monitor.on_poll_end()
        (scores,) = (family for family in self.registry.collect() if family.name == "windthrow_key_score")
        return [sample.labels["key"] for sample in sorted(scores.samples, key=lambda sample: -sample.value)]


def test_only_the_top_keys_have_labels_and_those_expire():
    harness = MonitorHarness()
    harness.warm_up_keys([f"k{index}" for index in range(100)])
    harness.score_records(["k7", "k3", "k50", "k9"], [9000, 900, 90, 9])
    assert harness.scrape_labels_after(5) == harness.scrape_labels_after(PEAK_PERIOD_SECONDS) == ["k7", "k3", "k50"]
    harness.score_records(["k1"], [0.5])
    assert harness.scrape_labels_after(PEAK_PERIOD_SECONDS) == ["k1"]
    assert harness.scrape_labels_after(10 * PEAK_PERIOD_SECONDS) == []


def test_long_keys_with_a_common_prefix_get_distinct_short_labels():
    harness = MonitorHarness()
    harness.warm_up_keys(["x" * 5000 + "a", "x" * 5000 + "b"])
    assert [len(label) for label in set(harness.scrape_labels_after(5))] == [200, 200]


def test_a_reused_slot_has_no_history_or_score():
    harness = MonitorHarness()
    harness.warm_up_keys(["old"])
    slots = harness.detector.find_slots(["old"])
    harness.monitor.on_keys_dropped("in", 0, slots)
    harness.detector.drop_keys(["old"])
    harness.score_records(["new"] * 2, [1, 2])
    assert harness.detector.find_slots(["new"]) == slots
    assert len(harness.monitor.copy_key_history(harness.monitor.partitions["in", 0], int(slots[0]), 1000).times) == 2
    assert harness.scrape_labels_after(5) == []


def test_history_pauses_at_a_high_rate_and_resumes_without_a_gap():
    harness = MonitorHarness()
    harness.score_records(["a"] * 150_000, np.random.default_rng(0).uniform(size=150_000))
    harness.scrape_labels_after(2)
    assert not harness.monitor.needs_bands
    harness.score_records(["a"], [0.5])
    harness.scrape_labels_after(2)
    harness.score_records(["a"] * 3, [0.1, 0.2, 0.3])
    history = harness.monitor.copy_key_history(harness.monitor.partitions["in", 0], 0, 1000)
    assert history.bands[:, 0].tolist() == [0.1, 0.2, 0.3]


def test_a_failed_or_timed_out_query_does_not_affect_the_worker():
    monitor, calls = MonitorHarness().monitor, []
    with pytest.raises(TimeoutError):
        monitor.run_query(lambda: calls.append(1), 0)
    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(monitor.run_query, lambda: 1 / 0, 30)
        while not future.done():
            monitor.on_poll_end()
    assert isinstance(future.exception(), ZeroDivisionError)
    assert calls == []


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 150), st.integers(1, 6)), min_size=1, max_size=8))
def test_the_history_holds_exactly_the_latest_records_that_fit(shapes):
    history, detector, random, records = RecordHistory(125 * 100), Detector(), np.random.default_rng(0), []
    for row_count, width in shapes:
        batch = create_batch(random.normal(size=(row_count, width)), random.choice(["a", "b"], row_count), None, None)
        verdicts, timestamps = detector.process_batch(batch, bands=True), len(records) + np.arange(row_count)
        history.append_batch(verdicts.slot.astype(np.int64), batch, verdicts, timestamps)
        records += zip(verdicts.slot, timestamps * 1000, verdicts.bands.reshape(row_count, width, 3), strict=True)
    while len(records) > 100 or sum(len(bands) for *_, bands in records) > 300:
        records.pop(0)
    key_history, expected = history.copy_key_history(0, 0, 1000), [record for record in records if record[0] == 0]
    assert key_history.times.tolist() == [time for _, time, _ in expected]
    np.testing.assert_array_equal(
        key_history.bands, np.concatenate([np.empty((0, 3))] + [bands for *_, bands in expected])
    )

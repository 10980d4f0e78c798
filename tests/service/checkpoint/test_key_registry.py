"""Silence, expiry and eviction."""

import numpy as np

from tests.support.in_memory_partition import InMemoryPartition
from tests.support.streams import START_MS

DAY_MS = 86_400_000


def generate_heartbeats(steps, is_reporting, step_ms=10_000, keys="abc"):
    return [
        (key, {"x": 1}, START_MS + step * step_ms) for step in range(steps) for key in keys if is_reporting(key, step)
    ]


def list_incident_updates(messages, **settings):
    updates = InMemoryPartition(messages, **settings).run()["in.incidents"]
    return [
        (u["key"], u["kind"], u["reason"], (messages[u["source"]["offset"]][2] - START_MS) // 1000) for u in updates
    ]


def test_a_key_that_stops_is_silent_until_it_returns_and_again_the_next_time():
    updates = list_incident_updates(
        generate_heartbeats(600, lambda key, step: key != "b" or step not in [*range(100, 200), *range(300, 400)])
    )
    assert [update[:3] for update in updates] == [("b", "silence", None), ("b", "silence", "returned")] * 2
    assert 990 + 300 < updates[0][3] <= 990 + 350
    assert (updates[1][3], updates[3][3]) == (2000, 4000)


def test_a_pause_of_the_whole_partition_opens_no_silence():
    assert list_incident_updates(generate_heartbeats(9000, lambda key, step: not 100 < step < 8900)) == []


def test_a_timestamp_far_in_the_future_opens_no_silence_and_does_not_stop_the_clock():
    messages = generate_heartbeats(700, lambda key, step: key != "b" or step < 500)
    messages[300] = (*messages[300][:2], START_MS + 3650 * DAY_MS)
    ((key, kind, _, second),) = list_incident_updates(messages)
    assert (key, kind) == ("b", "silence") and 5290 < second <= 5340


def test_slow_and_irregular_keys_are_not_silent():
    rng = np.random.default_rng(0)
    assert (
        list_incident_updates(
            generate_heartbeats(12_000, lambda key, step: key == "a" or rng.random() < 0.03, keys="abcdef")
        )
        == []
    )


def test_silence_detection_can_be_disabled():
    assert (
        list_incident_updates(generate_heartbeats(300, lambda key, step: key != "b" or step < 100), silence_after=0)
        == []
    )


def test_an_idle_key_expires_and_its_silence_resolves():
    partition = InMemoryPartition(
        generate_heartbeats(600, lambda key, step: key != "b" or step < 100), expire_after=3600
    )
    assert [update["reason"] for update in partition.run()["in.incidents"]] == [None, "expired"]
    assert sorted(partition.task.detector.keys()) == ["a", "c"]


def test_many_new_keys_do_not_evict_the_warm_ones():
    new_keys = [(f"new-{number}", {"x": 1}, START_MS + 1_000_000) for number in range(1000)]
    partition = InMemoryPartition(generate_heartbeats(100, lambda *_: True) + new_keys, max_keys=32)
    partition.process_messages(len(partition.log))
    keys = partition.task.detector.keys()
    assert {"a", "b", "c", "new-999"} <= set(keys) and len(keys) <= 32
    assert partition.output_buffer.counts["evicted"] == 1003 - len(keys)


def test_evicting_a_key_resolves_its_incident():
    messages = [*generate_heartbeats(100, lambda *_: True, keys="a"), ("a", {"x": 99}, START_MS + 1_000_000)]
    updates = list_incident_updates([*messages, ("b", {"x": 1}, START_MS + 1_010_000)], max_keys=1)
    assert updates == [("a", "anomaly", None, 1000), ("a", "anomaly", "evicted", 1010)]

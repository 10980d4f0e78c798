"""Under any worker fault, `read_committed` consumers get the outputs of a fault-free run."""

import random
import signal
import time

import pytest

from tests.support.topics import wait_until
from tests.support.workers import get_group_id


def kill_workers(scenario, kill_count, **settings):
    """Every third SIGKILL is timed for the restore. Returns how many arrived during one."""
    rng, restore_kill_count = random.Random(0), 0
    for kill_index in range(kill_count):
        worker = scenario.start_worker(**settings)
        worker.wait_for_log("is reading")
        deadline = time.monotonic() + 120
        while (state := worker.get_page("/readyz")[1]).startswith(("starting", "joining")):
            assert time.monotonic() < deadline
            time.sleep(0.005)
        if kill_index % 3 != 1:
            worker.wait_until_ready()
            time.sleep(rng.uniform(0, 1.5))
        assert worker.stop(signal.SIGKILL) == -signal.SIGKILL
        restore_kill_count += "restoring" in state and worker.log.count("restored in") < 3
        assert "replay found" not in worker.log and "was reset" not in worker.log
    print(f"{kill_count} SIGKILLs, {restore_kill_count} of them during restore")
    return restore_kill_count


def test_exactly_once_with_four_kills(scenario):
    kill_workers(scenario, 4)
    scenario.assert_exactly_once()


@pytest.mark.slow
def test_exactly_once_with_fifty_kills(scenario):
    assert kill_workers(scenario, 50) >= 5
    scenario.assert_exactly_once()


@pytest.mark.slow
def test_at_least_once_loses_nothing_in_kills(scenario):
    kill_workers(scenario, 9, guarantee="at_least_once")
    actual, expected = scenario.collect_outputs(guarantee="at_least_once")
    assert {kind: set(records) for kind, records in actual.items()} == {k: set(v) for k, v in expected.items()}


def test_exactly_once_when_scaling_from_one_worker_to_three_to_two(scenario):
    first = scenario.start_worker("a")
    scenario.wait_for_progress(first)
    second, third = scenario.start_worker("b"), scenario.start_worker("c")
    scenario.wait_for_progress(second, third, first)
    assert first.stop() == 0
    wait_until(lambda: second.get_metric("windthrow_partitions") + third.get_metric("windthrow_partitions") == 3)
    scenario.wait_for_progress(second, third)
    assert (second.stop(), third.stop()) == (0, 0)
    scenario.assert_exactly_once()


@pytest.mark.parametrize("suspension_count", [1, pytest.param(5, marks=pytest.mark.slow)])
def test_exactly_once_with_a_worker_suspended_past_its_session_timeout(scenario, suspension_count):
    suspended, other = scenario.start_worker("a"), scenario.start_worker("b")
    for index in range(suspension_count):
        scenario.wait_for_progress(suspended, other)
        wait_until(lambda: other.get_metric("windthrow_partitions") < 3)
        suspended.process.send_signal(signal.SIGSTOP)
        wait_until(lambda: other.get_metric("windthrow_partitions") == 3)
        scenario.wait_for_progress(other)
        suspended.process.send_signal(signal.SIGCONT)
        wait_until(lambda n=index: suspended.log.count("the group has dropped this worker") > n)
    scenario.wait_for_progress(suspended, other)
    assert (suspended.stop(), other.stop()) == (0, 0)
    scenario.assert_exactly_once()


@pytest.mark.slow
def test_a_second_worker_with_the_same_id_fences_the_first(scenario):
    first = scenario.start_worker("a")
    scenario.wait_for_progress(first)
    second = scenario.start_worker("a")
    assert first.wait_for_exit() == 1  # after each has taken the id back once
    assert "worker_id" in first.log.splitlines()[-1]
    scenario.wait_for_progress(second)
    assert second.stop() == 0
    scenario.assert_exactly_once()


@pytest.mark.slow
def test_a_compacted_state_topic_with_keys_evicted_and_seen_again(scenario):
    state_topic = f"{scenario.topic}.{get_group_id(scenario.topic)}.state"
    compaction_config = {"segment_ms": 500, "min_cleanable_dirty_ratio": 0.01, "delete_retention_ms": 2000}
    scenario.topics.create_named_topic(state_topic, partition_count=3, cleanup_policy="compact", **compaction_config)

    def is_compacted():
        manifests = [message for message in scenario.topics.read_messages(state_topic) if message.key == b"manifest"]
        return len({message.partition for message in manifests if message.offset < 3}) == 0 < len(manifests)

    for _ in range(4):
        worker = scenario.start_worker()
        wait_until(lambda w=worker: w.get_metric("windthrow_evicted_total"), 180)
        wait_until(is_compacted)
        worker.stop(signal.SIGKILL)
    scenario.assert_exactly_once()

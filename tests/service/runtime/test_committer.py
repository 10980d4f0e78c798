"""When a commit is due, and what it stores."""

from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from tests.support.in_memory_partition import InMemoryPartition, create_context
from tests.support.streams import START_MS, generate_readings
from windthrow.kafka.cluster import Partition
from windthrow.kafka.partition_buffer import PartitionBuffer
from windthrow.kafka.publisher import CommitFailedError, ProducerRecord
from windthrow.service.observer import WorkerInputs
from windthrow.service.runtime import committer
from windthrow.service.runtime.environment import Environment
from windthrow.service.status import Status, TopicStatus
from windthrow.service.tasks.task_output import TaskOutput


class Harness:
    """A committer with an interval of 10 s, on a fake clock."""

    def __init__(self, monkeypatch):
        monkeypatch.setattr(committer, "time", SimpleNamespace(monotonic=lambda: self.now, time=lambda: self.now))
        self.now, self.publisher, self.tasks, self.undelivered = 100.0, Mock(), {}, set()
        inputs = WorkerInputs(is_resolution_pending=lambda _, incident_id: incident_id in self.undelivered)
        status, topic_monitor = Status({"in": TopicStatus()}), Mock(deleted=set(), recreated=set())
        environment = Environment(Mock(commit_interval=10), Mock(), [create_context()], status, (), inputs)
        self.committer = committer.Committer(environment, self.publisher, Mock(tasks=self.tasks), topic_monitor)

    def add_record(self, size=1):
        self.committer.add_output("in", TaskOutput(bundles=[ProducerRecord("in.rekey", None, bytes(size))]))


@pytest.fixture
def harness(monkeypatch):
    return Harness(monkeypatch)


def test_outputs_shorten_the_interval_and_a_full_buffer_ends_it(harness):
    assert harness.committer.get_seconds_until_due() == 10
    harness.add_record()
    assert harness.committer.get_seconds_until_due() == 1
    harness.add_record(committer.COMMIT_BYTES)
    assert harness.committer.get_seconds_until_due() == 0


def test_outputs_do_not_shorten_the_interval_during_a_backlog(harness):
    buffer = PartitionBuffer(Partition("in", 0), position=5, end_offset=6)
    harness.tasks[buffer.partition] = Mock(buffer=buffer)
    harness.add_record()
    assert harness.committer.get_seconds_until_due() == 10
    buffer.position = 6
    assert harness.committer.get_seconds_until_due() == 1


def test_the_interval_starts_when_a_slow_commit_ends(harness):
    harness.publisher.commit.side_effect = lambda *_: setattr(harness, "now", harness.now + 7)
    harness.add_record()
    assert harness.committer.commit()
    harness.add_record()
    assert harness.committer.get_seconds_until_due() == 1


def test_a_failed_commit_is_retried_with_its_outputs_after_the_full_interval(harness):
    harness.publisher.commit.side_effect = [CommitFailedError("rejected"), None]
    harness.add_record(committer.COMMIT_BYTES)
    assert not harness.committer.commit()
    assert harness.committer.get_seconds_until_due() == 10
    assert harness.committer.commit()
    assert [len(call.args[0][0]) for call in harness.publisher.commit.call_args_list] == [1, 1]


def test_the_manifest_stores_a_resolution_until_it_is_delivered(harness):
    messages = [
        *generate_readings(key_count=1, step_count=200, spike_rate=0),
        ("host-0", {"x0": 99}, START_MS),
        ("b", {"x": 1}, 0),
    ]
    partition = InMemoryPartition(messages, max_keys=1)
    task = harness.tasks[partition.task.partition] = partition.task
    task.buffer.add_polled(partition.log)
    for output in task.process_messages(with_bands=False):
        harness.committer.add_output("in", output)
    assert harness.committer.commit()
    (stored,) = task.planner.manifest.pending_resolutions
    assert (stored.key, stored.resolution) == ("host-0", "evicted")
    for undelivered, expected in [({stored.incident_id}, [stored]), (set(), [])]:
        harness.undelivered = undelivered
        assert harness.committer.commit()
        assert task.planner.manifest.pending_resolutions == expected

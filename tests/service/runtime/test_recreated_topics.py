"""Topics that are deleted and created again, under a running worker or between two runs."""

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from tests.support.streams import START_MS, assert_same_as_scan, distribute_round_robin, generate_readings
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id, run_until_caught_up, suspend_processes
from windthrow.kafka.publisher import OFFSET_METADATA


def wait_for_count(worker, name, expected):
    wait_until(lambda: worker.get_metric(f"windthrow_{name}_total") >= expected)
    assert worker.get_metric(f"windthrow_{name}_total") == expected


@pytest.mark.parametrize("settings", [{}, {"key": "host"}], ids=["plain", "rekeyed"])
def test_a_worker_waits_for_a_deleted_input_and_keeps_its_models(bootstrap, topics, settings):
    topic, messages = topics.create_topic(), generate_readings(key_count=1, step_count=800, spike_rate=0.01)
    sent = distribute_round_robin(messages, 1) if settings else messages
    sources = topics.send_messages(topic, sent[:300])
    with WorkerProcess(bootstrap, topic, **settings) as worker:
        wait_for_count(worker, "records", 300)
        topics.delete_topic(topic)
        wait_until(lambda: f"the input topic '{topic}' was deleted" in worker.get_page("/readyz")[1])
        sources += topics.send_messages(topics.create_named_topic(topic), sent[300:])
        wait_for_count(worker, "records", 800)
        worker.wait_until_ready()
        assert worker.stop() == 0
    assert run_until_caught_up(bootstrap, topic, **settings)["records"] == 0
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)


@pytest.mark.parametrize("new_count", [300, 500])
def test_an_input_that_is_replaced_between_two_polls_is_read_once_from_its_start(bootstrap, topics, new_count):
    topic = topics.create_topic()
    topics.send_messages(topic, generate_readings(key_count=1, step_count=300))
    with WorkerProcess(bootstrap, topic) as worker:
        wait_for_count(worker, "records", 300)
        with suspend_processes([worker.process]):
            topics.delete_topic(topic)
            topics.send_messages(topics.create_named_topic(topic), generate_readings(key_count=1, step_count=new_count))
        wait_until(lambda: topics.get_committed_offsets(topic, get_group_id(topic)) == {0: new_count})
        wait_for_count(worker, "records", 300 + new_count)
        assert worker.stop() == 0


def test_other_inputs_are_scored_while_one_is_missing(bootstrap, topics):
    kept, deleted = topics.create_topic(), topics.create_topic()
    with WorkerProcess(bootstrap, kept, input=[kept, deleted], start="latest") as worker:
        worker.wait_until_ready()
        wait_until(lambda: topics.get_committed_offsets(kept, get_group_id(kept)))
        topics.delete_topic(deleted)
        wait_until(lambda: "was deleted" in worker.get_page("/readyz")[1])
        topics.send_messages(kept, generate_readings(step_count=10))
        wait_for_count(worker, "records", 40)
        # `start` does not apply to a partition that is newer than the worker.
        with suspend_processes([worker.process]):
            topics.send_messages(
                topics.create_named_topic(deleted, partition_count=2),
                distribute_round_robin(generate_readings(step_count=10), 2),
            )
        wait_for_count(worker, "records", 80)


@pytest.mark.parametrize("role", ["rekey", "state", "rekey-state"])
def test_a_deleted_internal_topic_is_created_again(bootstrap, topics, role):
    topic, messages = topics.create_topic(2), distribute_round_robin(generate_readings(step_count=30), 2)
    topics.send_messages(topic, messages[:40])
    with WorkerProcess(bootstrap, topic, key="host") as worker:
        wait_for_count(worker, "records", 40)
        topics.admin.delete_topics([f"{topic}.{get_group_id(topic)}.{role}"])
        worker.wait_for_log(f"{role} was deleted", 60)
        topics.send_messages(topic, messages[40:])
        wait_for_count(worker, "records", 120)
        assert worker.stop() == 0
    assert run_until_caught_up(bootstrap, topic, key="host")["records"] == 0


def test_partitions_added_to_a_rekeyed_input_are_read(bootstrap, topics):
    topic = topics.create_topic()
    with WorkerProcess(bootstrap, topic, key="host") as worker:
        worker.wait_until_ready()
        topics.admin.create_partitions({topic: 3})
        worker.wait_for_log("partitions were added to .*, from 1 to 3")
        topics.send_messages(topic, distribute_round_robin(generate_readings(step_count=10), 3))
        wait_for_count(worker, "records", 40)


@pytest.mark.parametrize(
    ("metadata", "record_count"), [(f"{OFFSET_METADATA}\0", 50), ("a tool", 20)], ids=["stale", "reset"]
)
def test_after_a_recreation_only_an_offset_set_by_a_tool_is_followed(bootstrap, topics, metadata, record_count):
    topic = topics.create_topic()
    topics.send_messages(topic, generate_readings(key_count=1, step_count=30))
    run_until_caught_up(bootstrap, topic)
    topics.delete_topic(topic)
    topics.send_messages(topics.create_named_topic(topic), [("host-0", {"x0": 1}, START_MS)] * 50)
    topics.admin.alter_group_offsets(
        get_group_id(topic), {TopicPartition(topic, 0): OffsetAndMetadata(30, metadata, -1)}
    )
    assert run_until_caught_up(bootstrap, topic)["records"] == record_count

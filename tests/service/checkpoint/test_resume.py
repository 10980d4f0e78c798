"""Restarts on real Kafka, and each external change that can happen between them."""

import logging
import signal
import time

import pytest
from kafka import OffsetAndMetadata, TopicPartition

from tests.support.streams import assert_same_as_scan, generate_readings, get_source_position
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id, run_until_caught_up
from windthrow.errors import SettingsError, StateError
from windthrow.kafka.errors import BrokerError
from windthrow.service.checkpoint.state_records import MANIFEST_KEY


def get_state_topic(topic):
    return f"{topic}.{get_group_id(topic)}.state"


def get_warnings(caplog):
    """Only the service's, since kafka-python sometimes logs an error when a test closes a client."""
    records = [record for record in caplog.records if record.name.startswith("windthrow")]
    return "\n".join(record.getMessage() for record in records if record.levelno >= logging.WARNING)


@pytest.fixture
def warm_topic(bootstrap, topics):
    """A topic whose 200 messages, of one key, have been processed."""
    topic = topics.create_topic()
    topics.send_messages(topic, generate_readings(key_count=1, step_count=200, spike_rate=0))
    run_until_caught_up(bootstrap, topic)
    return topic


def send_spike(topics, topic):
    return topics.send_messages(topic, [("host-0", {"x0": 0, "x1": 99, "x2": 0})])[0]


def read_alert_sources(topics, topic):
    return [get_source_position(alert) for alert in topics.read_json(f"{topic}.alerts")]


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_a_restart_needs_no_warm_up(bootstrap, topics, guarantee, caplog):
    topic, messages, sources = topics.create_topic(partition_count=2), generate_readings(spike_rate=0.01), []
    for part in (messages[:700], messages[700:]):
        sources += topics.send_messages(topic, part)
        run_until_caught_up(bootstrap, topic, guarantee=guarantee)
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)
    assert get_warnings(caplog) == ""


def test_expired_input_is_reported_and_counted(bootstrap, topics, warm_topic, caplog):
    topics.send_messages(warm_topic, generate_readings(key_count=1, step_count=50))
    expected = send_spike(topics, warm_topic)
    topics.admin.delete_records({TopicPartition(warm_topic, 0): 250})
    assert run_until_caught_up(bootstrap, warm_topic)["lost"] == 50
    assert "offsets 200 to 249 expired before they were read" in get_warnings(caplog)
    assert expected in read_alert_sources(topics, warm_topic)


def test_input_that_expires_under_a_running_worker_is_reported(bootstrap, topics, warm_topic):
    with WorkerProcess(bootstrap, warm_topic) as worker:
        worker.wait_until_ready()
        worker.process.send_signal(signal.SIGSTOP)
        time.sleep(0.5)  # the fetch in flight returns empty
        topics.send_messages(warm_topic, generate_readings(key_count=1, step_count=50))
        expected = send_spike(topics, warm_topic)
        topics.admin.delete_records({TopicPartition(warm_topic, 0): 250})
        worker.process.send_signal(signal.SIGCONT)
        worker.wait_for_log("offsets 200 to 249 expired before they were read", 60)
        wait_until(lambda: expected in read_alert_sources(topics, warm_topic))


def test_input_that_expired_before_a_replay_is_reported(bootstrap, topics, warm_topic, caplog):
    with WorkerProcess(bootstrap, warm_topic, worker_id="a") as worker:
        topics.send_messages(warm_topic, generate_readings(key_count=1, step_count=50))
        wait_until(lambda: worker.get_metric("windthrow_records_total") == 50)
    topics.admin.delete_records({TopicPartition(warm_topic, 0): 230})
    expected = send_spike(topics, warm_topic)
    assert run_until_caught_up(bootstrap, warm_topic, worker_id="a")["records"] == 1
    assert "replay found 30 records fewer" in get_warnings(caplog)
    assert expected in read_alert_sources(topics, warm_topic)


@pytest.mark.parametrize(("offset", "records", "effect"), [(150, 61, "scored again"), (210, 1, "skipped")])
def test_a_reset_group_is_followed_and_reported(bootstrap, topics, warm_topic, caplog, offset, records, effect):
    topics.send_messages(warm_topic, generate_readings(key_count=1, step_count=10))
    expected = send_spike(topics, warm_topic)
    topics.admin.alter_group_offsets(
        get_group_id(warm_topic), {TopicPartition(warm_topic, 0): OffsetAndMetadata(offset, "", -1)}
    )
    assert run_until_caught_up(bootstrap, warm_topic)["records"] == records
    assert f"reset from 200 to {offset}" in get_warnings(caplog) and effect in get_warnings(caplog)
    assert expected in read_alert_sources(topics, warm_topic)


def test_a_deleted_group_resumes_from_its_state(bootstrap, topics, warm_topic, caplog):
    topics.admin.delete_groups([get_group_id(warm_topic)])
    send_spike(topics, warm_topic)
    assert run_until_caught_up(bootstrap, warm_topic)["records"] == 1
    assert "the group's offset was deleted or has expired" in get_warnings(caplog)


def test_a_recreated_topic_is_read_from_its_start(bootstrap, topics, warm_topic, caplog):
    topics.delete_topic(warm_topic)
    topics.send_messages(
        topics.create_named_topic(warm_topic), generate_readings(key_count=1, step_count=300, spike_rate=0)
    )
    assert run_until_caught_up(bootstrap, warm_topic)["records"] == 300
    assert "deleted and recreated" in get_warnings(caplog)


def test_added_partitions_are_consumed_and_reported(bootstrap, topics, warm_topic):
    with WorkerProcess(bootstrap, warm_topic, kafka={"topic.metadata.refresh.interval.ms": 500}) as worker:
        worker.wait_until_ready()
        topics.admin.create_partitions({warm_topic: 3})
        worker.wait_for_log("partitions were added to .*, from 1 to 3")
        sources = topics.send_messages(warm_topic, generate_readings(key_count=9, step_count=10))
        assert {partition for partition, _ in sources} == {0, 1, 2}
        wait_until(lambda: worker.get_metric("windthrow_records_total") == 90)
        assert worker.stop() == 0


@pytest.mark.parametrize(
    ("corrupt", "message"),
    [(lambda value: value[:-1] + b"\x07", "damaged"), (lambda value: value[:3] + b"\x09" + value[4:], "later")],
)
def test_corrupt_or_newer_state_stops_the_worker_and_is_not_modified(bootstrap, topics, warm_topic, corrupt, message):
    head = next(
        message for message in topics.read_messages(get_state_topic(warm_topic)) if message.key.startswith(b"key:")
    )
    topics.send_messages(get_state_topic(warm_topic), [(head.key, corrupt(head.value))])
    send_spike(topics, warm_topic)
    before = topics.read_messages(get_state_topic(warm_topic))
    with pytest.raises(StateError, match=f"{message}.*left unchanged"):
        run_until_caught_up(bootstrap, warm_topic)
    assert topics.read_messages(get_state_topic(warm_topic)) == before
    assert topics.get_committed_offsets(warm_topic, get_group_id(warm_topic)) == {0: 200}


def test_another_groups_state_is_refused(bootstrap, topics, warm_topic):
    manifest = [
        message for message in topics.read_messages(get_state_topic(warm_topic)) if message.key == MANIFEST_KEY
    ][-1]
    topics.send_messages(
        topics.create_named_topic(f"{warm_topic}.other.state", cleanup_policy="compact"),
        [(manifest.key, manifest.value)],
    )
    with pytest.raises(StateError, match=f"belongs to the group '{get_group_id(warm_topic)}'"):
        run_until_caught_up(bootstrap, warm_topic, group="other")


def test_a_state_topic_with_the_delete_policy_is_rejected(bootstrap, topics):
    topic = topics.create_topic()
    topics.create_named_topic(get_state_topic(topic), cleanup_policy="compact,delete")
    with pytest.raises(SettingsError, match=r"set its cleanup\.policy to 'compact'"):
        run_until_caught_up(bootstrap, topic)


def test_outputs_over_the_size_limit_are_truncated_and_reported(bootstrap, topics, caplog):
    topic = topics.create_topic()
    for kind in ("alerts", "dead-letters"):
        topics.create_named_topic(f"{topic}.{kind}", max_message_bytes=4000)
    large = [("host-0", {"x0": 0, "x1": 99, "x2": 0, "note": "n" * 9000}), ("host-0", b"?" * 9000)]
    topics.send_messages(topic, [*generate_readings(key_count=1, step_count=140), *large * 3])
    counts = run_until_caught_up(bootstrap, topic, fields=["x*"])
    alert, letter = topics.read_json(f"{topic}.alerts")[-1], topics.read_json(f"{topic}.dead-letters")[-1]
    assert (alert["truncated"], alert["record"], alert["fields"][0]["name"]) == (True, None, "x1")
    assert (letter["truncated"], letter["value_size"], letter["value_base64"][:4]) == (True, 9000, "Pz8/")
    assert counts["truncated"] == 6
    assert "raise the topic's max.message.bytes" in get_warnings(caplog)


@pytest.mark.parametrize("guarantee", ["exactly_once", "at_least_once"])
def test_an_output_that_cannot_fit_stops_the_worker_with_nothing_lost(bootstrap, topics, guarantee, monkeypatch):
    monkeypatch.setattr("windthrow.kafka.cluster.Cluster.get_topic_config", lambda *_: {})  # as without DescribeConfigs
    topic = topics.create_topic()
    topics.create_named_topic(f"{topic}.alerts", max_message_bytes=200)
    topics.send_messages(topic, generate_readings(key_count=1, step_count=140))
    send_spike(topics, topic)
    with pytest.raises(BrokerError, match=rf"cannot write \d+ bytes to '{topic}.alerts'.*max.message.bytes"):
        run_until_caught_up(bootstrap, topic, guarantee=guarantee)
    run_until_caught_up(bootstrap, topic, guarantee=guarantee, alerts_topic=f"{topic}.larger")
    assert get_source_position(topics.read_json(f"{topic}.larger")[-1]) == (0, 140)

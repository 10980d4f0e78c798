"""A series whose key is in the payload reaches one model, whichever partitions hold its messages."""

import signal
from itertools import groupby

import pytest

from tests.support.streams import (
    START_MS,
    assert_same_as_scan,
    distribute_round_robin,
    generate_readings,
    get_source_position,
    scan_alerts,
)
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id, run_until_caught_up
from windthrow.errors import SettingsError


def test_a_backlog_spread_over_partitions_gives_the_alerts_of_scan(bootstrap, topics):
    topic, messages = topics.create_topic(partition_count=3), generate_readings(step_count=1500)
    sources = topics.send_messages(topic, [*distribute_round_robin(messages), (None, b"{", START_MS, 1)])
    counts = run_until_caught_up(bootstrap, topic, key="host", kafka={"max.partition.fetch.bytes": 10_000})
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)
    assert [get_source_position(letter) for letter in topics.read_json(f"{topic}.dead-letters")] == sources[-1:]
    assert counts["rekeyed"] == counts["records"] == len(messages)
    assert run_until_caught_up(bootstrap, topic, key="host")["records"] == 0


def test_event_time_orders_messages_of_one_millisecond(bootstrap, topics):
    topic = topics.create_topic(partition_count=3)
    messages = [
        (key, {"time": timestamp, **record}, START_MS) for key, record, timestamp in generate_readings(spike_rate=0.01)
    ]
    sources = topics.send_messages(topic, distribute_round_robin(messages))
    run_until_caught_up(bootstrap, topic, key="host")
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)


def test_each_record_of_a_message_with_many_keys_is_scored_once(bootstrap, topics):
    topic, messages = topics.create_topic(partition_count=3), generate_readings(key_count=6)
    steps = enumerate(groupby(messages, key=lambda message: message[2]))
    topics.send_messages(
        topic, [(None, [{"host": k, **r} for k, r, _ in step], timestamp, n % 3) for n, (timestamp, step) in steps]
    )
    assert run_until_caught_up(bootstrap, topic, key="host")["records"] == len(messages)
    actual = sorted((alert["record"]["host"], alert["score"]) for alert in topics.read_json(f"{topic}.alerts"))
    assert actual == sorted((row["key"], row["score"]) for row in scan_alerts(messages)) != []


def test_sigkill_duplicates_and_loses_nothing_in_either_stage(bootstrap, topics):
    topic, messages, sources = (
        topics.create_topic(partition_count=3),
        generate_readings(step_count=900, spike_rate=0.01),
        [],
    )
    for start in (0, 1200):
        sources += topics.send_messages(topic, distribute_round_robin(messages)[start : start + 1200])
        with WorkerProcess(bootstrap, topic, key="host", worker_id="a", commit_interval=0.05) as worker:
            wait_until(lambda w=worker: w.get_metric("windthrow_rekeyed_total") == 1200)
            worker.stop(signal.SIGKILL)
    sources += topics.send_messages(topic, distribute_round_robin(messages)[2400:])
    run_until_caught_up(bootstrap, topic, key="host", worker_id="a")
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)


@pytest.mark.parametrize("rekey", [True, False])
def test_a_group_cannot_change_its_rekey_setting(bootstrap, topics, rekey):
    topic = topics.create_topic()
    topics.send_messages(topic, distribute_round_robin(generate_readings(step_count=5), 1))
    assert run_until_caught_up(bootstrap, topic, key="host", rekey=rekey)["records"] == 20
    assert (f"{topic}.{get_group_id(topic)}.rekey" in topics.list_derived_topics(topic)) == rekey
    with pytest.raises(SettingsError, match="or use a new group"):
        run_until_caught_up(bootstrap, topic, key="host", rekey=not rekey)

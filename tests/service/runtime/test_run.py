"""The service from end to end, on real Kafka."""

import json
import signal
from base64 import b64decode
from functools import partial
from pathlib import Path
from unittest.mock import create_autospec

import jsonschema
import pytest
from kafka import KafkaProducer

from tests.support.streams import START_MS, assert_same_as_scan, generate_readings, get_source_position
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id, run_until_caught_up
from windthrow.kafka.reader import poll_partitions
from windthrow.service.observer import Observer
from windthrow.stream.detector import Detector

SCHEMAS = Path(__file__).parents[3] / "schemas"


def test_alerts_equal_those_of_scan(bootstrap, topics):
    topic, messages = topics.create_topic(partition_count=3), generate_readings(key_count=8)
    sources = topics.send_messages(topic, messages)
    counts = run_until_caught_up(bootstrap, topic)

    alerts = topics.read_json(f"{topic}.alerts")
    assert_same_as_scan(alerts, messages, sources)
    assert (counts["records"], counts["alerts"]) == (len(messages), len(alerts))
    assert sum(topics.get_committed_offsets(topic, get_group_id(topic)).values()) == len(messages)
    for alert in alerts:
        assert alert["record"] == messages[sources.index(get_source_position(alert))][1]
    opened = {update["incident"] for update in topics.read_json(f"{topic}.incidents") if update["status"] == "opened"}
    assert opened == {alert["incident"] for alert in alerts}


def test_every_kind_of_output_matches_its_schema(bootstrap, topics):
    topic = topics.create_topic()
    messages = [
        (key, {**record, "time": timestamp}, timestamp)
        for key, record, timestamp in generate_readings(key_count=2, spike_rate=0, step_ms=10_000)
    ]
    messages[400][1]["x1"] = 500
    messages[500][1]["x1"] = float("inf")
    messages = [message for index, message in enumerate(messages) if index < 600 or message[0] == "host-0"]
    topics.send_messages(topic, [*messages, ("bad", b"\xff")])
    run_until_caught_up(bootstrap, topic)

    for kind, name in [
        ("alerts", "alert"),
        ("incidents", "incident"),
        ("dead-letters", "dead-letter"),
        ("metrics",) * 2,
    ]:
        schema = json.loads((SCHEMAS / f"{name}.schema.json").read_text())
        records = topics.read_json(f"{topic}.{kind}")
        assert records
        for record in records:
            jsonschema.validate(record, schema)
            assert record.keys() == schema["properties"].keys()
    assert {update["kind"] for update in topics.read_json(f"{topic}.incidents")} == {"anomaly", "silence"}
    spike = next(alert for alert in topics.read_json(f"{topic}.alerts") if get_source_position(alert) == (0, 400))
    assert spike["time"] == spike["logged_at"] == "2023-11-14T22:46:40.000000Z"
    cause = spike["fields"][0]
    assert (cause["name"], cause["value"]) == ("x1", 500)
    assert -10 < cause["expected_low"] < 0 < cause["expected_high"] < 10


def test_a_worker_serves_its_health_and_drains_on_sigterm(bootstrap, topics):
    topic, messages = topics.create_topic(partition_count=2), generate_readings()
    with WorkerProcess(bootstrap, topic, metrics_interval=0.5) as worker:
        worker.wait_until_ready()
        sources = topics.send_messages(topic, messages)
        wait_until(lambda: worker.get_metric("windthrow_records_total") == len(messages))
        assert worker.get_page("/healthz") == (200, "ok\n")
        assert worker.get_page("/nowhere")[0] == 404
        wait_until(lambda: len(topics.read_json(f"{topic}.metrics")) >= 2)
        assert worker.stop(signal.SIGTERM) == 0
        assert "WARNING" not in worker.log

    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)
    last = topics.read_json(f"{topic}.metrics")[-1]
    assert (last["counts"]["records"], last["keys_scoring"], last["lag"]) == (len(messages), 4, 0)
    # The worker has left the group, so its partitions do not wait for a timeout.
    assert topics.admin.describe_groups([get_group_id(topic)])[get_group_id(topic)]["members"] == []


def test_a_worker_ignores_sighup_sigusr1_and_sigusr2(bootstrap, topics):
    topic = topics.create_topic()
    with WorkerProcess(bootstrap, topic) as worker:
        worker.wait_until_ready()
        for number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
            worker.process.send_signal(number)
        topics.send_messages(topic, generate_readings(step_count=10))
        wait_until(lambda: worker.get_metric("windthrow_records_total") == 40)
        assert worker.stop() == 0


def test_a_baseline_is_trained_once_for_all_partitions(bootstrap, topics, tmp_path, monkeypatch):
    topic, messages, baseline = (
        topics.create_topic(partition_count=3),
        generate_readings(key_count=6, spike_rate=0.01),
        tmp_path / "baseline.jsonl",
    )
    history = generate_readings(key_count=6, spike_rate=0, seed=1)
    baseline.write_text("".join(json.dumps({"host": key, **record}) + "\n" for key, record, _ in history))
    sources = topics.send_messages(
        topic, [(key, {"host": key, **record}, timestamp) for key, record, timestamp in messages]
    )
    set_baseline = create_autospec(Detector.set_baseline, side_effect=Detector.set_baseline)
    monkeypatch.setattr(Detector, "set_baseline", set_baseline)
    run_until_caught_up(bootstrap, topic, key="host", rekey=False, baseline=baseline)
    assert set_baseline.call_count == 1
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources, baseline=baseline)


def test_until_caught_up_stops_at_the_ends_seen_at_start(bootstrap, topics):
    topic, messages = topics.create_topic(), generate_readings(key_count=1, step_count=100)

    class LateProducer(Observer):
        def on_partition_restored(self, *_):
            topics.send_messages(topic, messages[60:])

    topics.send_messages(topic, messages[:60])
    assert run_until_caught_up(bootstrap, topic, [LateProducer()])["records"] == 60
    assert topics.get_committed_offsets(topic, get_group_id(topic)) == {0: 60}
    assert run_until_caught_up(bootstrap, topic)["records"] == 40


def test_an_empty_topic_is_caught_up_at_once_and_gets_its_topics(bootstrap, topics):
    topic = topics.create_topic(partition_count=2)
    assert run_until_caught_up(bootstrap, topic, alerts_topic=f"{topic}.pages")["records"] == 0
    roles = ["dead-letters", f"{get_group_id(topic)}.state", "incidents", "metrics", "pages"]
    assert topics.list_derived_topics(topic) == [f"{topic}.{role}" for role in roles]


def test_a_new_group_can_start_at_the_end(bootstrap, topics):
    topic = topics.create_topic()
    topics.send_messages(topic, generate_readings(step_count=10))
    assert run_until_caught_up(bootstrap, topic, start="latest")["records"] == 0
    topics.send_messages(topic, generate_readings(step_count=5))
    assert run_until_caught_up(bootstrap, topic, start="latest")["records"] == 20


def test_aborted_input_is_not_scored(bootstrap, topics):
    topic = topics.create_topic()
    producer = KafkaProducer(bootstrap_servers=bootstrap, transactional_id=topic)
    producer.init_transactions()
    for count, end in [(3, producer.commit_transaction), (5, producer.abort_transaction)]:
        producer.begin_transaction()
        for value in range(count):
            producer.send(topic, json.dumps({"x": value}).encode(), b"a")
        producer.flush()
        end()
    producer.close()
    assert run_until_caught_up(bootstrap, topic)["records"] == 3


def test_each_input_has_its_own_settings(bootstrap, topics):
    first, second, messages = topics.create_topic(), topics.create_topic(partition_count=2), generate_readings()
    first_sources = topics.send_messages(first, messages)
    second_sources = topics.send_messages(
        second, [(key, {"host": key, **record}, timestamp) for key, record, timestamp in messages]
    )
    overrides = {"key": "host", "ignore": ["x2"], "seed": 7}
    run_until_caught_up(bootstrap, first, topics={second: overrides}, seed=3)
    assert_same_as_scan(topics.read_json(f"{first}.alerts"), messages, first_sources, seed=3)
    assert_same_as_scan(topics.read_json(f"{second}.alerts"), messages, second_sources, ignore=["x2"], seed=7)


def test_observers_receive_committed_outputs_and_open_incidents(bootstrap, topics):
    class Recorder(Observer):
        def __init__(self):
            self.alerts, self.incidents, self.released_partitions, self.row_count = [], [], [], 0

        def on_partition_restored(self, topic, partition, incidents, *_):
            self.incidents += incidents

        def on_batch_scored(self, topic, partition, batch, verdicts, *_):
            self.row_count += len(batch)

        def on_commit(self, topic, partition, alerts, incidents):
            self.alerts += [json.loads(alert.encode()) for alert in alerts]

        def on_partition_released(self, topic, partition):
            self.released_partitions.append(partition)

    topic, first, second = topics.create_topic(), Recorder(), Recorder()
    topics.send_messages(
        topic,
        [*generate_readings(key_count=1, spike_rate=0), ("host-0", {"x0": 0, "x1": 90, "x2": 0}, START_MS + 400_000)],
    )
    run_until_caught_up(bootstrap, topic, [first])
    run_until_caught_up(bootstrap, topic, [second])
    assert first.alerts == topics.read_json(f"{topic}.alerts")
    assert (first.row_count, first.incidents, first.released_partitions) == (401, [], [0])
    assert [(incident.id, incident.field) for incident in second.incidents] == [(first.alerts[-1]["incident"], "x1")]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": "no-such-topic-here"}, "there is no topic 'no-such-topic-here'"),
        ({"alpha": 2}, "bad setting 'alpha'"),
        ({"model": "no-such-file.wt"}, "no-such-file.wt"),
        ({"kafka": {"group.protocol": "consumer"}}, "'group.protocol' must be 'classic', not 'consumer'"),
    ],
)
def test_a_startup_error_prints_one_message_and_creates_no_topic(bootstrap, topics, settings, message):
    topic = topics.create_topic()
    with WorkerProcess(bootstrap, topic, **settings) as worker:
        assert worker.wait_for_exit() == 1
        (line,) = worker.log.splitlines()
    assert line.startswith("windthrow: ") and message in line
    assert topics.list_derived_topics(topic) == []


def test_a_dead_letter_holds_the_original_bytes(bootstrap, topics):
    topic = topics.create_topic()
    topics.send_messages(topic, [("a", {"x": 1}), (b"\x00k\xff", b'{"x": \x80', START_MS), ("a", {"x": 2})])
    assert run_until_caught_up(bootstrap, topic)["records"] == 2
    (letter,) = topics.read_json(f"{topic}.dead-letters")
    assert letter["source"] == {"topic": topic, "partition": 0, "offset": 1}
    assert (b64decode(letter["key_base64"]), b64decode(letter["value_base64"])) == (b"\x00k\xff", b'{"x": \x80')
    assert letter["reason"]


def test_pending_outputs_trigger_an_early_commit(bootstrap, topics):
    topic, messages = topics.create_topic(), generate_readings(key_count=1, spike_rate=0)
    messages[300][1]["x1"] = 60
    with WorkerProcess(bootstrap, topic, commit_interval=30, metrics_interval=600) as worker:
        worker.wait_until_ready()
        topics.send_messages(topic, messages)
        assert [
            get_source_position(alert) for alert in wait_until(lambda: topics.read_json(f"{topic}.alerts"), 20)
        ] == [(0, 300)]
        assert topics.get_committed_offsets(topic, get_group_id(topic)) == {0: len(messages)}


def test_alerts_are_independent_of_the_poll_size(bootstrap, topics, monkeypatch):
    topic, messages = topics.create_topic(partition_count=2), generate_readings()
    sources = topics.send_messages(topic, messages)
    monkeypatch.setattr(
        "windthrow.service.runtime.group_consumer.poll_partitions", partial(poll_partitions, max_count=1)
    )
    run_until_caught_up(bootstrap, topic)
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)

"""Each kind of bad input, through Kafka. One run processes all cases, between valid records."""

import json
from base64 import b64decode

import pytest

from tests.inputs import producers
from tests.inputs.registry_server import run_registry
from tests.support.in_memory_partition import InMemoryPartition
from tests.support.streams import START_MS, generate_readings, get_source_position
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import WorkerProcess, run_until_caught_up

UNREADABLE = {
    "not JSON": (b"\x89PNG\r\n", "JSON"),
    "truncated": (b'{"x0": 1, "x', "JSON"),
    "no usable field": (b'{"x0": null}', "field"),
    "too deep": (b'{"a":' * 5000 + b"1" + b"}" * 5000, "nest|deep"),
    "too many fields": (json.dumps({f"f{n}": n for n in range(5000)}).encode(), "fields"),
    "too large": (b'{"x0": "' + b"7" * (17 << 20) + b'"}', "larger than"),
}
EMPTY = {"tombstone": None, "empty": b""}
INCOMPLETE = {
    "absent": b'{"x0": 0.1, "x1": 70}',
    "null": b'{"x0": 0.1, "x1": 70, "x2": null}',
    "bare NaN": b'{"x0": 0.1, "x1": 70, "x2": NaN}',
    "quoted NaN": b'{"x0": 0.1, "x1": 70, "x2": "NaN"}',
}
EXTREME = {
    "infinity": b'{"x0": 0.1, "x1": Infinity, "x2": 0.1}',
    "1e308": b'{"x0": 0.1, "x1": 1e308, "x2": 0.1}',
}
IRREGULAR_TIMES = {"early": 1_000_000_000_000, "repeated": START_MS + 199_000, "future": 4_000_000_000_000}


class CaseResults:
    """Each case has its own key: 200 valid records, the case, 100 more, and a small spike."""

    def __init__(self, topics):
        valid = [
            {"time": timestamp, **record}
            for _, record, timestamp in generate_readings(key_count=1, step_count=300, spike_rate=0)
        ]
        spike = {"time": START_MS + 300_000, "x0": 0, "x1": 15, "x2": 0}
        cases = {name: value for name, (value, _) in UNREADABLE.items()} | EMPTY | INCOMPLETE | EXTREME
        cases |= {name: {**spike, "time": time} for name, time in IRREGULAR_TIMES.items()}
        streams = {name: [*valid[:200], value, *valid[200:], spike] for name, value in cases.items()}
        self.clean = streams["clean"] = streams[None] = [*valid, spike]
        later = [{**record, "extra": record["x0"] * record["x1"] % 1} for record in valid[100:]]
        streams["later"] = [*valid[:100], *later, {**spike, "x1": 0, "extra": 500}]
        messages = [(key, value) for key, values in streams.items() for value in values]

        topic = topics.create_topic(max_message_bytes=20 << 20)
        topics.send_messages(topic, messages, max_request_size=20 << 20, compression_type="gzip")
        self.counts, self.sent = run_until_caught_up(topics.bootstrap, topic), len(messages)
        starts = {key: [k for k, _ in messages].index(key) for key in streams}
        self.alerts = {key: {} for key in streams}
        for alert in topics.read_json(f"{topic}.alerts"):
            self.alerts[alert["key"]][get_source_position(alert)[1] - starts[alert["key"]]] = alert
        self.dead_letters = {
            b64decode(dead_letter["key_base64"]).decode(): dead_letter
            for dead_letter in topics.read_json(f"{topic}.dead-letters")
        }
        self.case_offsets = {key: start + 200 for key, start in starts.items()}


@pytest.fixture(scope="module")
def results(bootstrap):
    with TopicManager(bootstrap) as topics:
        return CaseResults(topics)


@pytest.mark.parametrize("case", UNREADABLE)
def test_an_unreadable_message_is_dead_lettered_and_scoring_continues(results, case):
    value, reason = UNREADABLE[case]
    dead_letter = results.dead_letters[case]
    stored = b64decode(dead_letter["value_base64"])
    assert stored == value or (case == "too large" and dead_letter["truncated"] and value.startswith(stored) and stored)
    assert get_source_position(dead_letter) == (0, results.case_offsets[case])
    assert any(word in dead_letter["reason"] for word in reason.split("|"))
    assert 301 in results.alerts[case]


def test_tombstones_and_empty_values_are_skipped_and_every_message_is_accounted_for(results):
    assert (results.counts["skipped"], results.counts["dead_letters"]) == (len(EMPTY), len(UNREADABLE))
    assert results.counts["records"] + results.counts["skipped"] + results.counts["dead_letters"] == results.sent


def test_a_message_with_no_key_is_scored(results):
    assert 300 in results.alerts[None]


@pytest.mark.parametrize("case", INCOMPLETE)
def test_a_record_that_lacks_a_field_is_scored_on_the_others_and_counted(results, case):
    assert results.alerts[case][200]["fields"][0]["name"] == "x1"
    assert results.counts["incomplete"] == len(INCOMPLETE)


@pytest.mark.parametrize(("case", "expected_value"), [("infinity", "Infinity"), ("1e308", 1e308)])
def test_an_extreme_value_alerts_and_does_not_distort_the_model(results, case, expected_value):
    alert = results.alerts[case][200]
    assert alert["fields"][0]["value"] == alert["record"]["x1"] == expected_value
    assert results.alerts[case][301]["fields"][0]["expected_high"] < 10


def test_a_field_that_appears_later_is_scored(results):
    assert results.alerts["later"][300]["fields"][0]["name"] == "extra"


@pytest.mark.parametrize("case", IRREGULAR_TIMES)
def test_a_record_with_an_irregular_time_is_scored(results, case):
    assert {200, 301} <= results.alerts[case].keys()


def test_bad_input_does_not_affect_other_keys(results):
    isolated = InMemoryPartition([("clean", record, START_MS) for record in results.clean]).run()["in.alerts"]
    assert (
        [alert["score"] for alert in results.alerts["clean"].values()] == [alert["score"] for alert in isolated] != []
    )


def test_a_high_dead_letter_share_fails_readiness_until_valid_messages_arrive(bootstrap, topics):
    topic = topics.create_topic()
    topics.send_messages(topic, [("a", f"cpu,host=a usage={number}") for number in range(50)])
    with WorkerProcess(bootstrap, topic) as worker:
        worker.wait_for_log("nearly every message of .* is dead-lettered: .*JSON")
        status, text = worker.get_page("/readyz")
        assert status == 503 and "dead-lettered" in text and "JSON" in text
        assert worker.get_page("/healthz")[0] == 200
        topics.send_messages(topic, generate_readings(step_count=50))
        worker.wait_until_ready()


@pytest.mark.parametrize("rekey", [True, False])
def test_a_schema_registry_outage_blocks_decoding_without_dead_letters(bootstrap, topics, rekey):
    topic = topics.create_topic()
    series = [producers.Reading("a", 1_700_000_000 + second, {"load": second % 7 / 2}) for second in range(100)]
    with run_registry() as registry:
        topics.send_messages(topic, [(None, value) for value in producers.encode_registry_avro(series, registry)])
        registry.failure = 503
        settings = producers.get_settings(producers.encode_registry_avro, registry)
        with WorkerProcess(bootstrap, topic, rekey=rekey, **settings) as worker:
            worker.wait_for_log("is blocked")
            request_count = len(registry.requests)
            wait_until(lambda: len(registry.requests) > request_count)
            assert "blocked" in worker.get_page("/readyz")[1]
            assert worker.get_metric("windthrow_records_total") == 0
            registry.failure = None
            wait_until(lambda: worker.get_metric("windthrow_records_total") == 100)
            worker.wait_until_ready()
    assert topics.read_json(f"{topic}.dead-letters") == []

"""Every output fits its topic, whatever part of the input is large."""

import json
from contextlib import closing

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from kafka import KafkaProducer

from tests.support.in_memory_partition import InMemoryPartition, create_context
from tests.support.streams import START_MS
from tests.support.workers import get_group_id, run_until_caught_up
from windthrow.errors import SettingsError
from windthrow.inputs.limits import MAX_KEY_LENGTH, MAX_NAME_LENGTH, MAX_VALUES
from windthrow.outputs.records import Alert, DeadLetter, FieldEvidence, IncidentUpdate, Source
from windthrow.service.checkpoint import state_records
from windthrow.service.runtime import output_buffer
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topics import MIN_OUTPUT_LIMIT, MIN_STATE_LIMIT

LONGEST_KEY = "\N{GRINNING FACE}" * MAX_KEY_LENGTH
TEXTS = st.builds(str.__mul__, st.sampled_from(["a", "\0", "\N{GRINNING FACE}"]), st.integers(1, 9000))


@settings(derandomize=True, max_examples=60, deadline=None)
@given(TEXTS, TEXTS, st.sampled_from([MIN_OUTPUT_LIMIT, 5000, 40_000]))
def test_each_kind_of_output_fits_any_accepted_limit(key, text, limit):
    time, number = "2026-01-01T00:00:00.000000Z", -1.2345678901234567e-100
    source = Source(topic="t" * 249, partition=2**31 - 1, offset=2**63 - 1)
    common = {"group": "g" * 249, "source": source, "logged_at": time}
    incident = common | {"key": key, "time": time, "severity": "critical", "incident": "f" * 16}
    field = FieldEvidence(name=text, value=text, expected_low=number, expected_high=number, rate=False, reason="weekly")
    input_topics = create_context().topics
    input_topics.size_limits.update(dict.fromkeys(input_topics.outputs, limit))
    numbers = dict.fromkeys(("score", "p_value", "density_ratio"), number)
    alert = Alert(**incident, **numbers, fields=[field] * 3, record={text: text})
    resolution = {"kind": "anomaly", "status": "resolved", "reason": "new_normal", "opened_at": time, "alerts": 2**40}
    update = IncidentUpdate(**incident, **resolution, field=text)
    encoded = dict.fromkeys(("key_base64", "value_base64"), "AAAA" * len(text))
    letter = DeadLetter(**common, **encoded, reason=text, value_size=2**30)
    buffer = output_buffer.OutputBuffer(input_topics)
    buffer.add_output(TaskOutput(0, [alert], [update], [letter]))
    assert len(buffer.records) == 3
    for record in buffer.records:
        assert len(record.key) + len(record.value) + output_buffer.FRAMING_BYTES <= limit
        assert json.loads(record.value)["source"] == dict(source)


def test_the_state_of_a_long_key_with_a_large_model_fits():
    first_chunk, chunks = state_records.split_snapshot(LONGEST_KEY, bytes(64 << 20))
    head = state_records.KeyHead(0, 0, {}, first_chunk, list(chunks))
    records = [state_records.encode_record(state_records.HEAD_PREFIX, LONGEST_KEY, head)]
    records += [state_records.encode_record(state_records.CHUNK_PREFIX, name, chunk) for name, chunk in chunks.items()]
    assert max(len(key) + len(value) for key, value in records) + output_buffer.FRAMING_BYTES <= MIN_STATE_LIMIT


def test_a_deeply_nested_envelope_does_not_stop_the_worker():
    events = [f'{{"op": "c", "after": {{"x": {x}}}, "before": null}}' for x in (1, 2, 1e300)]
    events[-1] = events[-1].replace("null", "[" * 900 + "]" * 900)
    outputs = InMemoryPartition([(None, event, START_MS) for event in events], format="debezium", rekey=False).run()
    assert [alert["record"]["after"] for alert in outputs["in.alerts"]] == [{"x": 1e300}]


def test_a_new_category_among_very_many_null_fields_does_not_stop_the_worker():
    last = {"status": "down"} | dict.fromkeys(map(str, range(MAX_VALUES)))
    messages = [(None, {"name": "m", "fields": fields}, START_MS) for fields in [*[{"status": "ok"}] * 300, last]]
    outputs = InMemoryPartition(messages, format="telegraf", rekey=False).run()
    assert [alert["fields"][0]["value"] for alert in outputs["in.alerts"]] == ["down"]


def test_one_message_cannot_multiply_into_an_unbounded_commit(monkeypatch):
    monkeypatch.setattr(output_buffer, "MAX_PENDING_BYTES", 50_000)
    message = {"note": "n" * 20_000, "items": [{"x": 1e300}] * 50}
    alerts = InMemoryPartition([("a", message, START_MS)], unnest="items").run()["in.alerts"]
    assert [alert["truncated"] for alert in alerts] == [False] * 3 + [True] * 47


@pytest.mark.parametrize(("limit", "key_setting"), [(None, []), (MIN_OUTPUT_LIMIT, ["host"])])
def test_huge_values_keys_names_and_headers_through_kafka(bootstrap, topics, limit, key_setting):
    topic, name = topics.create_topic(max_message_bytes=20 << 20), "\N{GRINNING FACE}" * MAX_NAME_LENGTH
    for role in ("alerts", "incidents", "dead-letters", "metrics") if limit else ():
        topics.create_named_topic(f"{topic}.{role}", max_message_bytes=limit)
    host = {"host": LONGEST_KEY} if key_setting else {}
    values = [host | {name: "ok", "x": x} for x in np.random.default_rng(0).normal(size=200).tolist()]
    values += [host | {name: "no " * 700_000, "x": 0}, host | {name * 500: 1}]
    messages = [(LONGEST_KEY, json.dumps(value, ensure_ascii=False)) for value in values] + [("k" * (2 << 20), "?")]
    options = {"max_request_size": 20 << 20, "compression_type": "gzip"}
    topics.send_messages(topic, messages, **options)
    with closing(KafkaProducer(bootstrap_servers=bootstrap, **options)) as producer:
        producer.send(topic, b'{"x": 1}', headers=[("trace", bytes(3 << 20))]).get()

    counts = run_until_caught_up(bootstrap, topic, key=key_setting)
    assert (counts["records"], counts["dead_letters"]) == (202, 2)
    alert, incident = topics.read_json(f"{topic}.alerts")[-1], topics.read_json(f"{topic}.incidents")[-1]
    assert (alert["source"]["offset"], alert["truncated"], alert["fields"][0]["value"][:5]) == (200, True, "no no")
    assert (incident["incident"], incident["truncated"]) == (alert["incident"], bool(limit))
    dead_letters = topics.read_json(f"{topic}.dead-letters")
    assert {output["group"] for output in [alert, incident, *dead_letters]} == {get_group_id(topic)}


@pytest.mark.parametrize("role", ["alerts", "state"])
def test_a_topic_whose_limit_is_too_small_is_refused_at_start(bootstrap, topics, role):
    topic = topics.create_topic()
    name = f"{topic}.{get_group_id(topic)}.state" if role == "state" else f"{topic}.alerts"
    topics.create_named_topic(name, max_message_bytes=2000, cleanup_policy="compact")
    with pytest.raises(SettingsError, match=f"'{name}' has max.message.bytes=2000; raise it"):
        run_until_caught_up(bootstrap, topic)

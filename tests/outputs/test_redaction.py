"""Ignored fields are in no output, and text that looks like a credential is not shown as evidence."""

import json
from base64 import b64decode

import numpy as np
import pytest

from tests.cli.runner import parse_json_lines, run_command
from tests.inputs import producers
from tests.inputs.registry_server import run_registry
from tests.support.in_memory_partition import InMemoryPartition
from tests.support.streams import START_MS
from windthrow.outputs.redaction import Redactor
from windthrow.settings.loading import Settings

SECRET = "example-secret"
CPU = [*np.random.default_rng(0).normal(50, 2, 300).tolist(), 950.0]
IGNORE_SETTINGS = [{"ignore": "*pin"}, {"rules": [{"field": "*pin", "kind": "ignore"}]}]
TEXT_PRODUCERS = [p for p, (name, _) in producers.PRODUCERS.items() if name not in ("prometheus", "otlp")]


def process_values(values, **settings):
    return InMemoryPartition([("a", value, START_MS) for value in values], **settings, rekey=False).run()


def create_redactor(**settings):
    return Redactor(Settings.from_mapping(settings))


@pytest.fixture(scope="module")
def registry():
    with run_registry() as server:
        yield server


@pytest.mark.parametrize("ignore_setting", IGNORE_SETTINGS)
@pytest.mark.parametrize("producer", TEXT_PRODUCERS)
def test_alerts_of_each_format_omit_an_ignored_field(producer, ignore_setting, registry):
    readings = [producers.Reading("a", 1_700_000_000 + n, {"cpu": cpu, "pin": SECRET}) for n, cpu in enumerate(CPU)]
    outputs = process_values(
        producer(readings, registry), **producers.get_settings(producer, registry), **ignore_setting
    )
    assert "950" in json.dumps(outputs["in.alerts"][-1]["record"])
    assert SECRET not in json.dumps(outputs)


@pytest.mark.parametrize(
    ("settings", "record", "expected"),
    [
        ({"ignore": "auth"}, {"auth": {"pin": 1}, "author": 2}, {"author": 2}),
        ({"ignore": "id"}, {"id": 1, "user": {"id": 2}}, {"user": {"id": 2}}),
        ({"ignore": "a.pin"}, {"a.pin": 1, "a": {"pin": 2, "b": 3}}, {"a": {"b": 3}}),
        ({"ignore": "users.*.pin"}, {"users": [{"pin": 1, "age": 2}]}, {"users": [{"age": 2}]}),
        ({"ignore": "1"}, [7, 8, 9], [7, None, 9]),
        ({"rules": [{"key": "other", "field": "pin", "kind": "ignore"}]}, {"pin": 1}, {"pin": 1}),
        ({"rules": [{"field": "auth", "kind": "ignore"}]}, {"auth": {"pin": 1}, "x": 2}, {"x": 2}),
        (
            {"rules": [{"kind": "ignore"}, {"field": "a.x", "kind": "gauge"}, {"field": "a.pin", "mute": True}]},
            {"a": {"pin": 1, "x": 2}},
            {"a": {"x": 2}},
        ),
        ({"format": "telegraf", "ignore": "labels.pod"}, {"tags": {"pod": "p", "dc": "d"}}, {"tags": {"dc": "d"}}),
        (
            {"format": "debezium", "ignore": "pin"},
            {"before": {"pin": 1, "x": 2}, "after": '{"pin": 3, "x": 4}', "op": "u"},
            {"before": {"x": 2}, "after": '{"x": 4}', "op": "u"},
        ),
    ],
)
def test_only_the_ignored_fields_are_removed(settings, record, expected):
    assert create_redactor(**settings).redact_record(record, "a") == expected


@pytest.mark.parametrize("ignore_setting", IGNORE_SETTINGS)
@pytest.mark.parametrize(
    ("settings", "message", "expected"),
    [
        ({}, '{"pin": "%s", "x": null, "y": {"z": "" }, "' + "n" * 2000 + '": 1}', None),
        ({}, '{"x": 1, "pin": "%s", ', b""),
        ({}, '"{\\"pin\\": \\"%s\\", \\"x\\": 1}"', b'"{\\"x\\": 1}"'),
        ({"format": "debezium"}, '[{"after": {"pin": "%s", "x": 1}}]', b'[{"after": {"x": 1}}]'),
        ({"format": "influx"}, 'm pin="%s",x= 1', b""),
        ({"format": "otlp"}, '{"resourceMetrics": {"key": "pin", "value": "%s"}}', b""),
    ],
)
def test_dead_letters_omit_an_ignored_field(settings, message, expected, ignore_setting, caplog):
    (dead_letter,) = process_values([message % SECRET], **settings, **ignore_setting)["in.dead-letters"]
    value = b64decode(dead_letter["value_base64"])
    assert dead_letter["redacted"] and dead_letter["value_size"] == len(message % SECRET)
    assert SECRET not in f"{dead_letter} {value} {caplog.text}"
    assert value == expected if expected is not None else json.loads(value)["y"] == {"z": ""}


def test_a_dead_letter_with_no_ignored_field_keeps_its_bytes():
    messages = [b"\x89PNG", b'{"x":  null}']
    dead_letters = process_values(messages, ignore="pin")["in.dead-letters"]
    assert [(b64decode(dead_letter["value_base64"]), dead_letter["redacted"]) for dead_letter in dead_letters] == [
        (message, False) for message in messages
    ]


def test_a_binary_dead_letter_is_omitted_since_it_has_no_field_names(registry):
    write = producers.create_serializer("avro", registry, producers.build_avro_record({"pin": "string"}, "OnlyPin"))
    settings = {"format": "schema-registry", "schema_registry": registry.url, "ignore": "pin"}
    (dead_letter,) = process_values([write({"pin": SECRET}, producers.VALUES)], **settings)["in.dead-letters"]
    assert (dead_letter["value_base64"], dead_letter["redacted"]) == ("", True)


def test_an_ignored_metricbeat_dimension_is_not_in_the_key():
    event = {"event": {"dataset": "prometheus.collector"}, "host": {"name": "a"}}
    events = [event | {"prometheus": {"labels": {"pin": SECRET, "job": "web"}, "metrics": {"x": x}}} for x in CPU]
    outputs = process_values(events, format="metricbeat", ignore=["prometheus.labels.pin", "event"])
    assert [alert["key"] for alert in outputs["in.alerts"]] == ['prometheus.collector{host="a",job="web"}']
    assert SECRET not in json.dumps(outputs)


def test_include_record_false_omits_the_input():
    outputs = process_values([*({"cpu": cpu} for cpu in CPU), b"not JSON"], include_record=False)
    assert [(alert["record"], alert["fields"][0]["value"]) for alert in outputs["in.alerts"]] == [(None, 950)]
    assert [dead_letter["value_base64"] for dead_letter in outputs["in.dead-letters"]] == [""]


@pytest.mark.parametrize(
    ("name", "text", "expected"),
    [
        ("status", "ERR_CONNECTION_REFUSED_BY_UPSTREAM", "ERR_CONNECTION_REFUSED_BY_UPSTREAM"),
        ("status", "HTTP 503 from web-07.eu-west-1.example.com", "HTTP 503 from web-07.eu-west-1.example.com"),
        ("status", "token expired", "token expired"),
        ("session_token", "abc", "[redacted]"),
        ("status", "failed: password=two words", "failed: [redacted]"),
        ("status", "sent Bearer abc.def", "sent [redacted]"),
        ("status", "postgres://ann:pw@db/shop", "postgres://[redacted]@db/shop"),
        ("status", "used ex_4f9Qz81LmXc7Tb20Ka55 twice", "used [redacted] twice"),
    ],
)
def test_a_new_category_is_shown_without_credentials(name, text, expected):
    alert = process_values([*[{name: "ok"}] * 300, {name: text}])["in.alerts"][-1]
    assert [(field["name"], field["value"]) for field in alert["fields"]] == [(name, expected)]


def test_a_scan_omits_an_ignored_field_from_its_dead_letters_and_warnings(tmp_path):
    (tmp_path / "a.txt").write_text("\n".join([*(f"m cpu={cpu}" for cpu in CPU), f'm pin="{SECRET}",cpu=']))
    options = "--format", "influx", "--ignore", "pin", "--dead-letters", "dead.jsonl"
    warnings = run_command("scan", "a.txt", *options, directory=tmp_path).stderr
    (dead_letter,) = parse_json_lines((tmp_path / "dead.jsonl").read_bytes())
    assert (dead_letter["value_base64"], dead_letter["reason"]) == ("", "not valid line protocol: [redacted]")
    assert dead_letter["reason"] in warnings


def test_a_scan_and_its_report_omit_ignored_columns(tmp_path):
    rows = [f"{cpu},{SECRET},{SECRET}" for cpu in CPU]
    (tmp_path / "a.csv").write_text("\n".join(["cpu,PassCode,card_pin", *rows]))
    options = "--ignore", "passcode", "--set", 'rules=[{"field": "card_*", "kind": "ignore"}]', "--report", "a.html"
    (alert,) = parse_json_lines(run_command("scan", "a.csv", *options, directory=tmp_path).stdout)
    report = (tmp_path / "a.html").read_text()
    assert alert["record"] == {"cpu": 950}
    assert [text for text in ("950", SECRET, "PassCode", "card_pin") if text in report] == ["950"]

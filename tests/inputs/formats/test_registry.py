import json
from base64 import b64encode
from decimal import Decimal
from math import inf

import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient

from tests.inputs.helpers import create_decoder, decode_messages, get_fields, get_rows, make_text_cell, make_utc_time
from tests.inputs.producers import (
    KEYS,
    VALUES,
    add_registry_header,
    build_avro_record,
    build_protobuf_classes,
    create_serializer,
)
from windthrow.errors import SettingsError
from windthrow.inputs.formats.base import RetryableDecodeError

EVENT_TIME = make_utc_time(2024, 3, 2, 15, 4, 5)


@pytest.fixture
def decoder(registry):
    return create_decoder(format="schema-registry", schema_registry=registry.url)


def test_avro_logical_types_and_structured_key_are_decoded(registry, decoder):
    field_types = {
        "seen": {"type": "long", "logicalType": "timestamp-millis"},
        "price": {"type": "bytes", "logicalType": "decimal", "precision": 6, "scale": 2},
        "load": ["null", "double"],
        "cores": {"type": "array", "items": "float"},
    }
    record = {"seen": EVENT_TIME, "price": Decimal("-1.25"), "load": inf, "cores": [0.5]}
    value = create_serializer("avro", registry, build_avro_record(field_types))(record, VALUES)
    key = create_serializer("avro", registry, build_avro_record({"host": "string"}, "Key"))({"host": "web"}, KEYS)
    for _ in range(2):
        decoded = decode_messages(value, keys=[key], decoder=decoder)
        assert get_rows(decoded) == [("web", EVENT_TIME, {"price": -1.25, "load": inf, "cores.0": 0.5})]
        assert decoded.get_record(0)["load"] == "Infinity"


def test_schemas_evolve_and_each_is_fetched_once(registry, decoder):
    old = create_serializer("avro", registry, build_avro_record({"a": "int"}))({"a": 1}, VALUES)
    new = create_serializer("avro", registry, build_avro_record({"b": "int", "a": "long"}))({"a": 2, "b": 3}, VALUES)
    other = create_serializer("json", registry, {"title": "Reading", "type": "object"})({"a": 4}, VALUES)
    registry.requests.clear()
    for _ in range(2):
        assert get_fields(decode_messages(old, new, other, old, decoder=decoder)) == [
            {"a": 1},
            {"a": 2, "b": 3},
            {"a": 4},
            {"a": 1},
        ]
    assert len(registry.requests) == 3


def test_avro_references_are_resolved(registry, decoder):
    client = SchemaRegistryClient({"url": registry.url})
    client.register_schema("inner", Schema(json.dumps(build_avro_record({"x": "int"}, "Inner")), "AVRO"))
    outer = Schema(
        json.dumps(build_avro_record({"a": "Inner", "b": "Inner"})), "AVRO", [SchemaReference("Inner", "inner", 1)]
    )
    value = create_serializer("avro", registry, outer)({"a": {"x": 1}, "b": {"x": 2}}, VALUES)
    assert get_fields(decode_messages(value, decoder=decoder)) == [{"a.x": 1, "b.x": 2}]


def test_a_deep_value_of_a_recursive_type_is_rejected(registry, decoder):
    shallow = create_serializer("avro", registry, build_avro_record({"x": "int", "next": ["null", "Reading"]}))(
        {"x": 1}, VALUES
    )
    decoded = decode_messages(shallow, shallow[:5] + b"\x02\x02" * 500_000, decoder=decoder)
    assert (get_fields(decoded), decoded.rejected) == ([{"x": 1}], [(1, "nested more than 32 levels deep")])


def test_protobuf_keeps_default_values_and_resolves_references_and_indexes(registry, decoder):
    get_class = build_protobuf_classes(
        'name: "disk.proto" package: "p" message_type {name: "Disk" field {name: "free" number: 1 type: TYPE_UINT64}}',
        """name: "host.proto" package: "p" dependency: ["disk.proto", "google/protobuf/timestamp.proto"]
        enum_type {name: "State" value {name: "IDLE" number: 0}}
        message_type {name: "First"}
        message_type {name: "Outer" nested_type {name: "Host"
            field {name: "seen" number: 1 type_name: ".google.protobuf.Timestamp"}
            field {name: "errors" number: 2 type: TYPE_INT32}
            field {name: "load" number: 3 type: TYPE_DOUBLE}
            field {name: "state" number: 4 type_name: ".p.State"}
            field {name: "disks" number: 5 type_name: ".p.Disk" label: LABEL_REPEATED}
            field {name: "spare" number: 6 type_name: ".p.Disk"}}}""",
    )
    host = get_class("p.Outer.Host")
    value = create_serializer("protobuf", registry, host)(host(seen=EVENT_TIME, load=0.5, disks=[{"free": 7}]), VALUES)
    expected = {"errors": 0, "load": 0.5, "state": make_text_cell("IDLE"), "disks.0.free": 7}
    assert get_rows(decode_messages(value, decoder=decoder)) == [("", EVENT_TIME, expected)]
    huge_index = value[:5] + b"\x02" + b"\xb0" * 50 + b"\x00"
    assert decode_messages(huge_index, decoder=decoder).rejected == [(0, "not valid Protobuf for its schema")]


def test_flat_protobuf_fast_path_gives_the_same_rows(registry, decoder):
    get_class = build_protobuf_classes(
        """name: "host.proto" dependency: "google/protobuf/timestamp.proto"
        enum_type {name: "State" value {name: "IDLE" number: 0}}
        message_type {name: "Other" field {name: "x" number: 2 type: TYPE_INT32}}
        message_type {name: "Host"
            field {name: "seen" number: 1 type_name: ".google.protobuf.Timestamp"}
            field {name: "errors" number: 2 type: TYPE_INT32}
            field {name: "load" number: 3 type: TYPE_DOUBLE oneof_index: 0}
            field {name: "state" number: 4 type_name: ".State"}
            oneof_decl {name: "choice"}}"""
    )
    host, other = get_class("Host"), get_class("Other")
    serialize = create_serializer("protobuf", registry, host)
    full, empty = serialize(host(seen=EVENT_TIME, errors=2, load=0.0), VALUES), serialize(host(), VALUES)
    other_message = full[:5] + b"\0" + other(x=9).SerializeToString()
    expected = [
        ("a", EVENT_TIME, {"errors": 2, "load": 0, "state": make_text_cell("IDLE")}),
        ("b", None, {"errors": 0, "state": make_text_cell("IDLE")}),
    ]
    for _ in range(2):
        assert (
            get_rows(decode_messages(*[full, empty] * 100, keys=[b"a", b"b"] * 100, decoder=decoder)) == expected * 100
        )
    assert get_fields(decode_messages(empty, other_message, decoder=decoder)) == [expected[1][2], {"x": 9}]
    assert [message for message, _ in decode_messages(full, full[:-1], full[:5], decoder=decoder).rejected] == [1, 2]


def test_debezium_avro_event_is_decoded(registry):
    schema = build_avro_record({"after": ["null", build_avro_record({"x": "int"}, "Row")], "op": "string"})
    value = create_serializer("avro", registry, schema)({"after": {"x": 5}, "op": "c"}, VALUES)
    assert get_fields(decode_messages(value, format="debezium", schema_registry=registry.url)) == [{"x": 5}]


@pytest.mark.parametrize("status", [401, 404, 500, 503])
def test_registry_http_error_is_retryable_and_rejects_no_message(registry, decoder, status):
    value = create_serializer("avro", registry, build_avro_record({"a": "int"}))({"a": 1}, VALUES)
    registry.failure = status
    with pytest.raises(RetryableDecodeError, match=f"HTTP {status}"):
        decode_messages(value, decoder=decoder)
    registry.failure = None
    assert get_fields(decode_messages(value, decoder=decoder)) == [{"a": 1}]


def test_stopped_registry_is_retryable(registry, decoder):
    registry.shutdown()
    registry.server_close()
    with pytest.raises(RetryableDecodeError):
        decode_messages(add_registry_header(1, b"\0"), decoder=decoder)


def test_invalid_messages_are_rejected_and_an_unknown_id_is_requested_once(registry, decoder):
    value = create_serializer("avro", registry, build_avro_record({"a": "double"}))({"a": 1}, VALUES)
    registry.requests.clear()
    decoded = decode_messages(
        value[:-1], value + b"x", b'{"a": 1}', *[add_registry_header(99, b"")] * 5, decoder=decoder
    )
    assert len(decoded.rejected) == 8
    assert decoded.rejected[-1][1] == "the registry has no schema 99"
    assert len(registry.requests) == 2


def test_password_is_sent_and_absent_from_errors(registry, tmp_path):
    (tmp_path / "password").write_text("hunter2\n")
    credentials = {"schema_registry_username": "me", "schema_registry_password_file": tmp_path / "password"}
    registry.failure = 401
    with pytest.raises(RetryableDecodeError) as retryable:
        decode_messages(
            add_registry_header(1, b""), format="schema-registry", schema_registry=registry.url, **credentials
        )
    assert registry.requests[0][1] == "Basic " + b64encode(b"me:hunter2").decode()
    with pytest.raises(SettingsError) as settings_error:
        create_decoder(format="schema-registry", schema_registry=registry.url.replace("//", "//me:hunter2@"))
    assert "hunter2" not in f"{retryable.value} {settings_error.value}"

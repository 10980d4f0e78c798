"""The declared logical type determines how a value is read, in Connect's JSON, Avro, Protobuf and JSON Schema."""

import json
from base64 import b64encode
from io import BytesIO

import avro.io
import avro.schema
import fastavro
import msgspec
import pytest
from confluent_kafka.schema_registry import Schema, SchemaReference, SchemaRegistryClient
from google.type import date_pb2, datetime_pb2, money_pb2, timeofday_pb2
from hypothesis import given
from hypothesis import strategies as st

from tests.inputs.helpers import create_decoder, decode_messages, get_fields, get_rows, make_text_cell, make_utc_time
from tests.inputs.producers import add_registry_header, build_avro_record
from windthrow.inputs.formats.logical_types import CONVERTERS

EVENT_TIME, DAYS, SECOND, SECOND_OF_DAY = make_utc_time(2024, 3, 2, 15, 4, 5), 19_784, 1_709_391_845, 54_245
CONNECT, DEBEZIUM = "org.apache.kafka.connect.data.", "io.debezium.time."
# The schema's name, the value as written, and the value in an alert's record.
TEMPORAL_TYPES = [
    (CONNECT + "Date", DAYS, "2024-03-02"),
    (CONNECT + "Time", SECOND_OF_DAY * 10**3, "15:04:05"),
    (CONNECT + "Timestamp", SECOND * 10**3, "2024-03-02T15:04:05Z"),
    (DEBEZIUM + "Date", -1, "1969-12-31"),
    (DEBEZIUM + "Date", 2**31 - 1, None),
    (DEBEZIUM + "Year", 2024, "2024-01-01"),
    (DEBEZIUM + "Time", SECOND_OF_DAY * 10**3, "15:04:05"),
    (DEBEZIUM + "MicroTime", SECOND_OF_DAY * 10**6 + 5, "15:04:05.000005"),
    (DEBEZIUM + "NanoTime", SECOND_OF_DAY * 10**9, "15:04:05"),
    (DEBEZIUM + "Timestamp", 1000, "1970-01-01T00:00:01"),
    (DEBEZIUM + "MicroTimestamp", SECOND * 10**6, "2024-03-02T15:04:05"),
    (DEBEZIUM + "MicroTimestamp", 9_223_372_036_825_200_000, None),
    (DEBEZIUM + "NanoTimestamp", SECOND * 10**9, "2024-03-02T15:04:05"),
    (DEBEZIUM + "ZonedTime", "15:04:05Z", "15:04:05Z"),
    (DEBEZIUM + "ZonedTimestamp", "infinity", None),
    (DEBEZIUM + "IsoDate", "2024-03-02Z", "2024-03-02"),
    (DEBEZIUM + "IsoTime", "15:04:05.1Z", "15:04:05.1Z"),
]
VARIABLE_DECIMAL = "io.debezium.data.VariableScaleDecimal"
JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text("PT1DS=-:Zé", max_size=8),
    lambda items: (
        st.lists(items, max_size=2)
        | st.dictionaries(st.sampled_from(["scale", "value", "$date", "$numberLong"]), items, max_size=2)
    ),
    max_leaves=3,
)


def wrap_payload(payload, **schemas):
    members = [schema | {"field": name} for name, schema in schemas.items()]
    return {"schema": {"type": "struct", "fields": members}, "payload": payload}


def register_schema(registry, schema, schema_type="AVRO", subject="readings-value", references=()):
    source = schema if schema_type == "PROTOBUF" else json.dumps(schema)
    references = [SchemaReference(name, name, 1) for name in references]
    return SchemaRegistryClient({"url": registry.url}).register_schema(subject, Schema(source, schema_type, references))


def encode_avro(schema, value):
    """Uses Apache's reference library. `schema` has no logical types, so that any value can be written."""
    stream = BytesIO()
    avro.io.DatumWriter(avro.schema.parse(json.dumps(schema))).write(value, avro.io.BinaryEncoder(stream))
    return stream.getvalue()


def decode_framed(registry, schema_id, *payloads, format="schema-registry", **settings):
    """Decodes twice, since the second call takes the fast path."""
    decoder = create_decoder(format=format, schema_registry=registry.url, **settings)
    first, second = (
        decode_messages(*(add_registry_header(schema_id, payload) for payload in payloads), decoder=decoder)
        for _ in range(2)
    )
    assert (get_rows(first), first.rejected) == (get_rows(second), [])
    return second


@pytest.mark.parametrize(("name", "value", "expected"), TEMPORAL_TYPES)
def test_connect_date_or_time_is_not_scored(name, value, expected):
    decoder = create_decoder(format="connect")
    for _ in range(2):
        decoded = decode_messages(wrap_payload({"due": value, "x": 1}, due={"name": name}), decoder=decoder)
        assert get_fields(decoded) == [{"x": 1}]
        assert decoded.get_record(0) == {"due": expected, "x": 1}


def test_connect_date_or_time_through_a_registry_is_not_scored(registry):
    names = {f"c{index}": name for index, (name, _, _) in enumerate(TEMPORAL_TYPES)}
    values, expected = ({f"c{index}": row[part] for index, row in enumerate(TEMPORAL_TYPES)} for part in (1, 2))
    types = {name: "long" if type(value) is int else "string" for name, value in values.items()}
    avro_schema = build_avro_record(
        {name: ["null", {"type": types[name], "connect.name": names[name]}] for name in names}
    )
    json_schema = {"properties": {name: {"oneOf": [{"type": "null"}, {"title": names[name]}]} for name in names}}
    for schema_id, payload in (
        (register_schema(registry, avro_schema), encode_avro(avro_schema, values)),
        (register_schema(registry, json_schema, "JSON"), json.dumps(values).encode()),
    ):
        decoded = decode_framed(registry, schema_id, payload)
        assert (get_fields(decoded), decoded.get_record(0)) == ([{}], expected)


def test_declared_date_is_the_event_time_only_by_its_name():
    date, time = {"name": CONNECT + "Date"}, {"name": CONNECT + "Time"}
    birth_message = wrap_payload({"born": DAYS, "x": 1}, born=date)
    assert get_rows(decode_messages(birth_message, format="connect")) == [("", None, {"x": 1})]
    assert get_rows(decode_messages(birth_message, format="connect", time="born")) == [
        ("", make_utc_time(2024, 3, 2), {"x": 1})
    ]
    assert get_rows(decode_messages(birth_message, format="connect", key="born")) == [("2024-03-02", None, {"x": 1})]
    split_message = wrap_payload({"date": DAYS, "time": SECOND_OF_DAY * 1000, "x": 1}, date=date, time=time)
    assert get_rows(decode_messages(split_message, format="connect")) == [("", EVENT_TIME, {"x": 1})]


def test_declared_unit_and_zone_determine_the_event_time():
    epoch_message = wrap_payload({"ts": 86_400_000, "x": 1}, ts={"name": CONNECT + "Timestamp"})
    assert get_rows(decode_messages(epoch_message, format="connect"))[0][1] == make_utc_time(1970, 1, 2)
    local_message = wrap_payload({"ts": (SECOND + 3600) * 10**6, "x": 1}, ts={"name": DEBEZIUM + "MicroTimestamp"})
    assert get_rows(decode_messages(local_message, format="connect", timezone="Europe/Berlin"))[0][1] == EVENT_TIME


def test_debezium_date_column_is_inferred_by_name_only_without_a_schema():
    row = {"order_date": DAYS, "shipDate": DAYS, "date_of_birth": -50, "sales_to_date": 7, "update": 1}
    event = {"op": "c", "after": row}
    assert get_fields(decode_messages(event, format="debezium")) == [{"sales_to_date": 7, "update": 1}]
    with_schema = wrap_payload(event, after={"fields": [{"field": "order_date", "type": "int32"}]})
    assert get_fields(decode_messages(with_schema, format="debezium")) == [row]


def test_debezium_placeholder_for_an_unchanged_column_is_missing():
    event = {"op": "u", "after": {"notes": "__debezium_unavailable_value", "x": 1}}
    assert get_fields(decode_messages(event, format="debezium")) == [{"x": 1}]


@given(st.sampled_from([*CONVERTERS, CONNECT + "Decimal"]), JSON_VALUES, JSON_VALUES)
def test_any_value_of_any_logical_type_is_scored_or_rejected(name, value, scale):
    schema = {"name": name, "parameters": {"scale": scale}}
    message = wrap_payload({"v": value, "a": value, "x": 1}, v=schema, a={"items": schema})
    decoded = decode_messages(message, format="connect")
    assert decoded.rejected or (
        get_fields(decoded)[0]["x"],
        json.loads(msgspec.json.encode(decoded.get_record(0)))["x"],
    ) == (
        1,
        1,
    )


def test_connect_decimals_and_intervals_are_numbers_at_any_depth():
    decimal, encoded = {"name": CONNECT + "Decimal", "parameters": {"scale": "2"}}, b64encode(b"\xff\x83").decode()
    message = wrap_payload(
        {
            "a": [encoded, None],
            "m": {"k": encoded},
            "p": [[7, encoded]],
            "s": [{"d": encoded}],
            "i": "P0Y0M1DT0H1M1.5S",
        },
        a={"type": "array", "items": decimal},
        m={"type": "map", "keys": {"type": "string"}, "values": decimal},
        p={"type": "map", "keys": {"type": "int32"}, "values": decimal},
        s={"type": "array", "items": {"type": "struct", "fields": [decimal | {"field": "d"}]}},
        i={"name": DEBEZIUM + "Interval"},
    )
    expected = {"a.0": -1.25, "m.k": -1.25, "p.0.0": 7, "p.0.1": -1.25, "s.0.d": -1.25, "i": 86_461.5}
    assert get_fields(decode_messages(message, format="connect")) == [expected]


def test_variable_scale_decimal_through_a_registry_is_one_number(registry):
    decimal = build_avro_record({"scale": "int", "value": "bytes"}, "VariableScaleDecimal") | {
        "namespace": "io.debezium.data"
    }
    avro_schema = build_avro_record({"a": ["null", decimal], "b": VARIABLE_DECIMAL})
    parts = {"scale": 1, "value": b"\x0f"}
    json_schema = {
        "properties": {name: {"$ref": "#/$defs/d"} for name in "ab"},
        "$defs": {"d": {"title": VARIABLE_DECIMAL}},
    }
    source = """syntax = "proto3"; message Row { VariableScaleDecimal a = 1; VariableScaleDecimal b = 2;
        message VariableScaleDecimal { int32 scale = 1; bytes value = 2; } }"""
    for schema_id, payload in (
        (register_schema(registry, avro_schema), encode_avro(avro_schema, {"a": parts, "b": parts})),
        (register_schema(registry, json_schema, "JSON"), json.dumps(dict.fromkeys("ab", parts | {"value": "Dw=="}))),
        (register_schema(registry, source, "PROTOBUF"), "\0\n\5\b\1\x12\1\x0f\x12\5\b\1\x12\1\x0f"),
    ):
        payload = payload.encode() if isinstance(payload, str) else payload
        assert get_fields(decode_framed(registry, schema_id, payload)) == [{"a": 1.5, "b": 1.5}]


def test_mongodb_extended_json_gives_one_field_for_each_value():
    document = {
        "_id": {"$oid": "65e3401500000000000000aa"},
        "size": {"$numberLong": "5000000000"},
        "prices": [{"$numberDecimal": "1.25"}, {"$numberInt": "2"}],
        "seen": {"$date": SECOND * 1000},
        "born": {"$date": {"$numberLong": "-1000"}},
        "version": {"$timestamp": {"t": SECOND, "i": 3}},
    }
    expected = {"_id": make_text_cell(document["_id"]["$oid"]), "size": 5e9, "prices.0": 1.25, "prices.1": 2}
    events = [{"op": "c", "after": json.dumps(after)} for after in (document, {"size": 5})]
    assert get_fields(decode_messages(*events, format="debezium")) == [expected, {"size": 5}]
    assert get_fields(decode_messages(document, format="connect")) == [expected]


BIG_DECIMAL = encode_avro(build_avro_record({"unscaled": "bytes", "scale": "int"}), {"unscaled": b"\x0f", "scale": 1})


@pytest.mark.parametrize(
    ("base_type", "attributes", "value", "expected"),
    [
        ("long", {"logicalType": "timestamp-millis"}, 2**63 - 1, {}),
        ("long", {"logicalType": "local-timestamp-micros"}, -(2**63), {}),
        ("long", {"logicalType": "timestamp-nanos"}, 10**9, {}),
        ("int", {"logicalType": "date"}, 2**31 - 1, {}),
        ("int", {"logicalType": "time-millis"}, 5000, {}),
        ("long", {"logicalType": "time-micros"}, 86_400 * 10**6, {}),
        ("string", {"logicalType": "uuid"}, "", {}),
        ("string", {"logicalType": "uuid"}, "legacy", {"v": make_text_cell("legacy")}),
        ("bytes", {"logicalType": "decimal", "precision": 3, "scale": -2}, b"\x05", {"v": 500}),
        ("bytes", {"logicalType": "decimal", "precision": 1, "scale": 3}, b"\x01\x01", {"v": 0.257}),
        ("bytes", {"logicalType": "big-decimal"}, BIG_DECIMAL, {"v": 1.5}),
        ("fixed", {"logicalType": "duration"}, b"\0\0\0\0\1\0\0\0\xf4\1\0\0", {"v": 86_400.5}),
        ("string", {"default": None}, "a", {"v": make_text_cell("a")}),
        ("long", {"logicalType": "unknown"}, 4, {"v": 4}),
    ],
)
def test_avro_edge_value_from_java_does_not_reject_the_record(registry, base_type, attributes, value, expected):
    base_schema = {"type": base_type} | ({"name": "F", "size": 12} if base_type == "fixed" else {})
    schema = build_avro_record({"v": base_schema | attributes, "x": "int"})
    schema["fields"][0]["default"] = None
    payload = encode_avro(build_avro_record({"v": base_schema, "x": "int"}), {"v": value, "x": 1})
    assert get_fields(decode_framed(registry, register_schema(registry, schema), payload)) == [expected | {"x": 1}]


def test_top_level_avro_union_of_references_is_decoded(registry):
    events = [
        build_avro_record({"x": "int"}, "shop.Order"),
        build_avro_record({"y": "double", "order": "shop.Order"}, "shop.Refund"),
    ]
    register_schema(registry, events[0], subject="shop.Order")
    register_schema(registry, events[1], subject="shop.Refund", references=["shop.Order"])
    schema_id = register_schema(registry, ["shop.Order", "shop.Refund"], references=["shop.Order", "shop.Refund"])
    payloads = []
    for event in ({"x": 1}, {"y": 2.5, "order": {"x": 3}}):
        fastavro.schemaless_writer(stream := BytesIO(), events, event)
        payloads.append(stream.getvalue())
    assert get_fields(decode_framed(registry, schema_id, *payloads)) == [{"x": 1}, {"y": 2.5, "order.x": 3}]


def test_protobuf_date_and_time_types_are_not_scored(registry):
    imports = ["type/date", "type/timeofday", "type/datetime", "type/money", "protobuf/timestamp"]
    source = f"""syntax = "proto3"; {" ".join(f'import "google/{name}.proto";' for name in imports)}
        message Row {{ google.type.Date due = 1; google.type.TimeOfDay opens = 2; google.type.DateTime seen = 3;
            google.type.Money price = 4; google.protobuf.Timestamp expires = 5; }}"""
    day, time = {"year": 2024, "month": 3, "day": 2}, {"hours": 16, "minutes": 4, "seconds": 5}
    messages = (
        date_pb2.Date(**day),
        timeofday_pb2.TimeOfDay(**time),
        datetime_pb2.DateTime(**day, **time, time_zone={"id": "Europe/Berlin"}),
        money_pb2.Money(currency_code="EUR", units=2, nanos=500_000_000),
    )
    parts = [*(message.SerializeToString() for message in messages), b"\b" + b"\xff" * 8 + b"\x7f"]
    payload = b"\0" + b"".join(bytes([number << 3 | 2, len(part)]) + part for number, part in enumerate(parts, 1))
    decoded = decode_framed(registry, register_schema(registry, source, "PROTOBUF"), payload)
    assert get_rows(decoded) == [("", EVENT_TIME, {"price.amount": 2.5, "price.currency_code": make_text_cell("EUR")})]


@pytest.mark.parametrize("format_status", [None, 501])
def test_protobuf_schema_as_source_text_is_compiled(registry, format_status):
    register_schema(registry, 'syntax = "proto3"; message Disk { int32 free = 1; }', "PROTOBUF", "a/disk.proto")
    source = """syntax = "proto3"; import "a/disk.proto"; import "confluent/meta.proto";
        message Host { Disk disk = 1 [(confluent.field_meta) = { doc: "root" }]; }"""
    schema_id = register_schema(registry, source, "PROTOBUF", references=["a/disk.proto"])
    registry.format_status = format_status
    assert get_fields(decode_framed(registry, schema_id, b"\0\n\2\b\7")) == [{"disk.free": 7}]


def test_protobuf_source_that_does_not_compile_is_rejected_with_the_cause(registry):
    schema_id = register_schema(registry, 'syntax = "proto3"; message Host { Disk disk = 1; }', "PROTOBUF")
    decoded = decode_messages(
        add_registry_header(schema_id, b"\0"), format="schema-registry", schema_registry=registry.url
    )
    assert '"Disk" is not defined' in decoded.rejected[0][1]


def test_schema_id_and_its_references_are_resolved_in_the_context_of_the_topic(registry):
    default_id = register_schema(registry, build_avro_record({"other": "int"}, "Inner"), subject="Inner")
    register_schema(registry, build_avro_record({"x": "int"}, "Inner"), subject=":.staging:Inner")
    register_schema(registry, build_avro_record({"a": "Inner"}), subject=":.staging:orders-value", references=["Inner"])
    registry.context_ids["orders-value", default_id] = ":.staging:orders-value"
    assert get_fields(decode_framed(registry, default_id, b"\2", topic="orders")) == [{"a.x": 1}]
    assert get_fields(decode_framed(registry, default_id, b"\2", topic="payments")) == [{"other": 1}]

"""Encodes readings in every format. Line protocol, OTLP and the registry formats use their official serializers."""

import json
from datetime import UTC, datetime
from typing import NamedTuple

import numpy as np
from confluent_kafka.schema_registry import SchemaRegistryClient
from confluent_kafka.schema_registry.avro import AvroSerializer
from confluent_kafka.schema_registry.json_schema import JSONSerializer
from confluent_kafka.schema_registry.protobuf import ProtobufSerializer
from confluent_kafka.serialization import MessageField, SerializationContext
from google.protobuf import descriptor_pb2, descriptor_pool, json_format, message_factory, text_format, timestamp_pb2
from influxdb_client import Point
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics import export
from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.util.instrumentation import InstrumentationScope

VALUES = SerializationContext("readings", MessageField.VALUE)
SPIKE_ROWS = [901, 1400]
KEYS = SerializationContext("readings", MessageField.KEY)


class Reading(NamedTuple):
    host: str
    second: int
    fields: dict

    @property
    def iso_time(self):
        return datetime.fromtimestamp(self.second, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    @property
    def flat_record(self):
        return {"host": self.host, "timestamp": self.second * 1000, **self.fields}


def make_readings(count=2000):
    values = np.random.default_rng(0).normal(50, 2, count).round(3)
    values[[spike for spike in SPIKE_ROWS if spike < count]] = 99
    return [
        Reading("ab"[row % 2], 1_700_000_000 + 30 * row, {"load": value}) for row, value in enumerate(values.tolist())
    ]


def _encode_json(documents):
    return [json.dumps(document, separators=(",", ":")).encode() for document in documents]


def encode_plain(readings, registry):
    return _encode_json(reading.flat_record for reading in readings)


def encode_telegraf(readings, registry):
    return _encode_json(
        {"fields": r.fields, "name": "m", "tags": {"host": r.host}, "timestamp": r.second} for r in readings
    )


def encode_influx(readings, registry):
    points = ({"measurement": "m", "tags": {"host": r.host}, "fields": r.fields, "time": r.iso_time} for r in readings)
    return [Point.from_dict(point).to_line_protocol().encode() + b"\n" for point in points]


def encode_prometheus(readings, registry):
    return _encode_json(
        {"labels": {"__name__": name, "host": r.host}, "name": name, "timestamp": r.iso_time, "value": repr(value)}
        for r in readings
        for name, value in r.fields.items()
    )


def build_otlp_request(metrics, resource=None):
    scope = export.ScopeMetrics(InstrumentationScope("tests"), metrics, "")
    return encode_metrics(export.MetricsData([export.ResourceMetrics(Resource(resource or {}), [scope], "")]))


def encode_otlp_request_json(request):
    """OTLP uses Protobuf's JSON mapping, but with enums as numbers."""
    return json_format.MessageToJson(request, indent=None, use_integers_for_enums=True).encode()


def _build_otlp_requests(readings):
    for start in range(0, len(readings), 100):
        block = readings[start : start + 100]
        points = {
            name: [export.NumberDataPoint({"host": r.host}, 0, r.second * 10**9, r.fields[name]) for r in block]
            for name in block[0].fields
        }
        yield build_otlp_request(
            [export.Metric(name, "", "", export.Gauge(data_points)) for name, data_points in points.items()]
        )


def encode_otlp_protobuf(readings, registry):
    return [request.SerializeToString() for request in _build_otlp_requests(readings)]


def encode_otlp_json(readings, registry):
    return list(map(encode_otlp_request_json, _build_otlp_requests(readings)))


def _get_field_types(reading, string_type, integer_type, float_type):
    return {
        name: {str: string_type, int: integer_type, float: float_type}[type(value)]
        for name, value in reading.flat_record.items()
    }


def encode_connect(readings, registry):
    types = _get_field_types(readings[0], "string", "int64", "double")
    schema = {"type": "struct", "fields": [{"type": t, "optional": False, "field": n} for n, t in types.items()]}
    return _encode_json({"schema": schema, "payload": reading.flat_record} for reading in readings)


def encode_debezium(readings, registry):
    source = {"version": "3.7.1.Final", "connector": "postgresql", "name": "db", "db": "shop", "table": "m"}
    return _encode_json(
        {
            "before": None,
            "after": r.flat_record,
            "source": source | {"ts_ms": r.second * 1000},
            "op": "c",
            "ts_ms": 2 * 10**12,
        }
        for r in readings
    )


def encode_metricbeat(readings, registry):
    metadata = {
        "event": {"dataset": "system.load", "module": "system", "duration": 115_000},
        "metricset": {"name": "load", "period": 10_000},
        "agent": {"type": "metricbeat", "version": "8.15.0"},
        "service": {"type": "system"},
    }
    return _encode_json(
        {"@timestamp": r.iso_time, **metadata, "host": {"name": r.host}, "system": {"load": r.fields}} for r in readings
    )


def create_serializer(type_name, registry, schema):
    client = SchemaRegistryClient({"url": registry.url})
    if type_name == "avro":
        return AvroSerializer(client, json.dumps(schema) if isinstance(schema, (dict, str)) else schema)
    return JSONSerializer(json.dumps(schema), client) if type_name == "json" else ProtobufSerializer(schema, client)


def build_avro_record(types, name="Reading"):
    return {
        "type": "record",
        "name": name,
        "fields": [{"name": field, "type": type_name} for field, type_name in types.items()],
    }


def build_protobuf_classes(*files):
    """Return a function that looks up a message class by name. `files` are descriptors in text format."""
    pool = descriptor_pool.DescriptorPool()
    pool.AddSerializedFile(timestamp_pb2.DESCRIPTOR.serialized_pb)
    for file in files:
        pool.Add(text_format.Parse(f'syntax: "proto3" {file}', descriptor_pb2.FileDescriptorProto()))
    return lambda name: message_factory.GetMessageClass(pool.FindMessageTypeByName(name))


def encode_registry_avro(readings, registry):
    serialize = create_serializer(
        "avro", registry, build_avro_record(_get_field_types(readings[0], "string", "long", "double"))
    )
    return [serialize(reading.flat_record, VALUES) for reading in readings]


def encode_registry_json(readings, registry):
    serialize = create_serializer("json", registry, {"title": "Reading", "type": "object"})
    return [serialize(reading.flat_record, VALUES) for reading in readings]


def build_reading_class(reading):
    types = enumerate(_get_field_types(reading, "STRING", "INT64", "DOUBLE").items(), 1)
    fields = " ".join(
        f'field {{name: "{name}" number: {number} type: TYPE_{type_name}}}' for number, (name, type_name) in types
    )
    return build_protobuf_classes(f'name: "reading.proto" message_type {{name: "Reading" {fields}}}')("Reading")


def encode_registry_protobuf(readings, registry):
    message = build_reading_class(readings[0])
    serialize = create_serializer("protobuf", registry, message)
    return [serialize(message(**reading.flat_record), VALUES) for reading in readings]


# Each producer's format, and the field that contains the host.
PRODUCERS = {
    encode_plain: ("json", "host"),
    encode_telegraf: ("telegraf", "host"),
    encode_influx: ("influx", "host"),
    encode_prometheus: ("prometheus", "host"),
    encode_otlp_json: ("otlp", "host"),
    encode_otlp_protobuf: ("otlp", "host"),
    encode_connect: ("connect", "host"),
    encode_debezium: ("debezium", "host"),
    encode_metricbeat: ("metricbeat", "host.name"),
    encode_registry_avro: ("schema-registry", "host"),
    encode_registry_protobuf: ("schema-registry", "host"),
    encode_registry_json: ("schema-registry", "host"),
}


def get_settings(producer, registry):
    name, key = PRODUCERS[producer]
    return {"format": name, "key": key} | ({"schema_registry": registry.url} if name == "schema-registry" else {})


def encode_file(producer, messages):
    if producer is encode_otlp_protobuf or PRODUCERS[producer][0] == "schema-registry":
        return b"".join(len(message).to_bytes(4) + message for message in messages)
    return b"".join(message.rstrip(b"\n") + b"\n" for message in messages)


def add_registry_header(schema_id, payload):
    return b"\0" + schema_id.to_bytes(4) + payload

"""Each format's cost per record, compared with its library's decoder and the detector. Needs the extra `test`."""

import json
from io import BytesIO

import fastavro
import msgspec
import numpy as np
from line_protocol_parser import parse_line
from opentelemetry.proto.metrics.v1.metrics_pb2 import MetricsData

from benchmarks.support.timing import measure_cpu_seconds, print_table
from tests.inputs import producers
from tests.inputs.helpers import create_decoder
from tests.inputs.registry_server import run_registry
from windthrow import Detector

RECORDS, FIELDS, HOSTS = 10_000, 10, 10
ONE_FIELD = (producers.encode_prometheus, producers.encode_otlp_json, producers.encode_otlp_protobuf)


def create_library_decoder(producer, readings, registry):
    if producer is producers.encode_influx:
        return parse_line
    if producer is producers.encode_otlp_protobuf:
        return MetricsData.FromString
    if producer is producers.encode_registry_avro:
        schema = fastavro.parse_schema(json.loads(registry.schemas[-1]["schema"]))
        return lambda message: fastavro.schemaless_reader(BytesIO(message[5:]), schema)
    if producer is producers.encode_registry_protobuf:
        parse = producers.build_reading_class(readings[0]).FromString
        return lambda message: parse(message[6:])
    decode = msgspec.json.Decoder().decode
    return (lambda message: decode(message[5:])) if producer is producers.encode_registry_json else decode


def measure_format(producer, registry):
    field_count = 1 if producer in ONE_FIELD else FIELDS
    values = np.random.default_rng(0).normal(50, 5, (RECORDS, field_count)).tolist()
    readings = [
        producers.Reading(f"web-{row % HOSTS}", 1_700_000_000 + row, {f"x{i}": x for i, x in enumerate(values[row])})
        for row in range(RECORDS)
    ]
    messages = producer(readings, registry)
    keys, settings = [None] * len(messages), producers.get_settings(producer, registry)
    if settings["format"] not in ("json", "connect", "schema-registry"):
        del settings["key"]
    decoder, detector, decode_with_library = (
        create_decoder(**settings),
        Detector(),
        create_library_decoder(producer, readings, registry),
    )
    batch = decoder.decode(messages, keys).batch
    assert len(batch) == RECORDS
    for _ in range(4):
        detector.process_batch(batch)
    functions = (
        lambda: list(map(decode_with_library, messages)),
        lambda: decoder.decode(messages, keys),
        lambda: detector.process_batch(batch),
    )
    library_cost, decoder_cost, detector_cost = (
        measure_cpu_seconds(function, 9) / RECORDS * 1e6 for function in functions
    )
    costs = (library_cost, decoder_cost, detector_cost, (decoder_cost + detector_cost) / (library_cost + detector_cost))
    return [
        producer.__name__.removeprefix("encode_").replace("_", " "),
        field_count,
        *(f"{cost:.2f}" for cost in costs),
    ]


if __name__ == "__main__":
    with run_registry() as server:
        print_table(
            [
                "Format",
                "Fields",
                "Bare decode, µs",
                "Windthrow's decode, µs",
                "Detector, µs",
                "Whole / (bare + detector)",
            ],
            [measure_format(producer, server) for producer in producers.PRODUCERS],
        )

"""Telegraf, line protocol, Prometheus and OTLP: formats whose records identify their own series."""

from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from influxdb_client import Point
from line_protocol_parser import parse_line
from opentelemetry.exporter.otlp.proto.common.metrics_encoder import encode_metrics
from opentelemetry.sdk.metrics import MeterProvider, export
from opentelemetry.sdk.resources import Resource

from tests.inputs import producers
from tests.inputs.helpers import (
    decode_messages,
    get_fields,
    get_rows,
    make_counter_cell,
    make_gauge_cell,
    make_text_cell,
    make_utc_time,
)
from tests.inputs.producers import build_otlp_request, encode_otlp_request_json

EVENT_TIME, SECOND = make_utc_time(2024, 3, 2, 15, 4, 5), 1709391845


def build_metric(name="cpu", timestamp=SECOND, fields=None, **tags):
    return {"fields": fields or {"idle": 90.5}, "name": name, "tags": tags, "timestamp": timestamp}


@pytest.mark.parametrize("timestamp", [SECOND, SECOND * 10**3, SECOND * 10**6, SECOND * 10**9, "2024-03-02T15:04:05Z"])
def test_telegraf_key_is_measurement_and_tags_regardless_of_message_key(timestamp):
    decoded = decode_messages(build_metric(timestamp=timestamp, host="a", cpu="cpu0"), keys=[b"a"], format="telegraf")
    assert get_rows(decoded) == [('cpu{cpu="cpu0",host="a"}', EVENT_TIME, {"idle": 90.5})]


def test_telegraf_batches_and_single_metrics_keep_their_order():
    batch = {"metrics": [build_metric("mem"), build_metric("net", fields={"bytes_recv": 5, "speed": 1})]}
    decoded = decode_messages(
        build_metric(), batch, {"other": 1}, build_metric("disk", fields={"a": {"b": 1}}), format="telegraf"
    )
    assert [row[0] for row in get_rows(decoded)] == ["cpu", "mem", "net", "disk"]
    assert get_fields(decoded)[2:] == [{"bytes_recv": make_counter_cell(5), "speed": 1}, {"a.b": 1}]
    assert decoded.get_record(2) == batch["metrics"][1]
    assert decoded.rejected == [(2, "not a Telegraf metric: Object missing required field `name`")]


def test_key_setting_selects_labels_and_ignore_excludes_them():
    message = build_metric(host="a", pod="x-1")
    assert decode_messages(message, format="telegraf", key=["name", "tags.host"]).batch.get_key(0) == "cpu|a"
    assert decode_messages(message, format="telegraf", ignore="tags.pod").batch.get_key(0) == 'cpu{host="a"}'


@pytest.mark.parametrize("pattern", ["host", "ho*", "tags.host", "labels.host"])
@pytest.mark.parametrize(
    ("producer", "expected_key"),
    [
        (producers.encode_telegraf, "m"),
        (producers.encode_influx, "m"),
        (producers.encode_prometheus, "load"),
        (producers.encode_otlp_json, "load"),
        (producers.encode_otlp_protobuf, "load"),
    ],
)
def test_ignored_label_is_absent_from_the_key(producer, expected_key, pattern):
    messages = producer([producers.Reading("private", SECOND, {"load": 1.5})], None)
    decoded = decode_messages(*messages, format=producers.PRODUCERS[producer][0], ignore=pattern)
    assert [key for key, _, _ in get_rows(decoded)] == [expected_key]


def test_line_protocol_from_the_official_client_is_decoded():
    point = Point("my cpu").tag("host", "a,b=c d").field("n", 3).field("a b", -1.5).field("up", True)
    line = point.field("say", 'a "b"\nc\\').time(EVENT_TIME).to_line_protocol()
    decoded = decode_messages(f"# comment\r\n{line}\n\nnet,host=a err_in=7u\r\n".encode(), format="influx")
    assert get_rows(decoded) == [
        ('my cpu{host="a,b=c d"}', EVENT_TIME, {"n": 3, "a b": -1.5, "up": 1, "say": make_text_cell('a "b"\nc\\')}),
        ('net{host="a"}', None, {"err_in": make_counter_cell(7)}),
    ]
    assert decoded.get_field_value(0, "say") == 'a "b"\nc\\'


def test_invalid_line_rejects_only_its_message():
    decoded = decode_messages(b"a x=1\na x=", b"a x=2", format="influx")
    assert (get_fields(decoded), decoded.rejected[0][0]) == ([{"x": 2}], 0)


@pytest.mark.parametrize(
    "line", [b"m =1 5", b"m x= 5", b"m x=1,=2 5", b",a=b x=1 5", b"m,a= x=1 5", b"m x=1 5x", b"m x=y 5"]
)
def test_malformed_line_protocol_is_rejected(line):
    assert "not valid line protocol" in decode_messages(line, format="influx").rejected[0][1]


def test_non_utf8_line_protocol_string_is_rejected():
    assert "not UTF-8" in decode_messages(b'm x=1,s="\xff"', format="influx").rejected[0][1]


NAMES = st.text('ab ,="#é', min_size=1, max_size=4).map(lambda name: "n" + name)
FIELD_VALUES = st.booleans() | st.integers(-(2**63), 2**63 - 1) | st.floats(-1e300, 1e300) | st.text('a ,="\\\n#')


@settings(max_examples=300)
@given(NAMES, st.dictionaries(NAMES, NAMES, max_size=3), st.dictionaries(NAMES, FIELD_VALUES, min_size=1, max_size=4))
def test_line_protocol_round_trips_with_the_official_client(name, tags, values):
    point = {"measurement": name, "tags": tags, "fields": values | {"x": 1.5}, "time": SECOND * 10**9}
    line = Point.from_dict(point).to_line_protocol()
    assert decode_messages(f"{line}\n{line}".encode(), format="influx").get_record(1) == point


@pytest.mark.parametrize("line", ["m x=1", "m,a=b x=-1e3,y=7u,z=F 5", r'm\ n,a\=b=c\,d x="\\",y\ =t  -5 '])
def test_line_protocol_agrees_with_another_parser(line):
    assert decode_messages(line.encode(), format="influx").get_record(0) == parse_line(line)


def build_sample(name, value):
    return {"timestamp": "2024-03-02T15:04:05Z", "value": value, "name": name, "labels": {"__name__": name, "job": "j"}}


def test_prometheus_samples_are_decoded_and_nan_is_skipped():
    decoded = decode_messages(
        build_sample("up", "1"),
        build_sample("q", "NaN"),
        build_sample("hits_total", "9"),
        build_sample("q", "+Inf"),
        format="prometheus",
    )
    assert get_rows(decoded) == [
        ('up{job="j"}', EVENT_TIME, {"up": 1}),
        ('hits_total{job="j"}', EVENT_TIME, {"hits_total": make_counter_cell(9)}),
        ('q{job="j"}', EVENT_TIME, {"q": inf}),
    ]
    assert (decoded.skipped_count, decoded.rejected) == (1, [])


def test_unselected_metrics_are_skipped_and_not_rejected():
    decoded = decode_messages(
        [build_sample("a", "1"), build_sample("b", "2")], build_sample("c", "3"), format="prometheus", fields="b"
    )
    assert (get_fields(decoded), decoded.skipped_count, decoded.get_record(0)["name"]) == ([{"b": 2}], 1, "b")


ENCODINGS = pytest.mark.parametrize(
    "encode", [lambda r: r.SerializeToString(), encode_otlp_request_json], ids=["protobuf", "json"]
)


@ENCODINGS
def test_otlp_from_the_official_sdk_is_decoded(encode):
    reader = export.InMemoryMetricReader()
    resource = Resource({"service.name": "shop", "telemetry.sdk.version": "1"})
    meter = MeterProvider([reader], resource, shutdown_on_exit=False).get_meter("tests")
    meter.create_counter("requests").add(2**53, {"code": 200, "ok": True, "via": ["a", "b"]})
    meter.create_up_down_counter("queue").add(0)
    meter.create_gauge("heat").set(21.5)
    meter.create_histogram("latency").record(0.25)
    decoded = decode_messages(encode(encode_metrics(reader.get_metrics_data())), format="otlp")
    assert {key: cells for key, _, cells in get_rows(decoded)} == {
        """requests{code="200",ok="true",service.name="shop",via="['a', 'b']"}""": {
            "requests": make_counter_cell(2**53)
        },
        'queue{service.name="shop"}': {"queue": make_gauge_cell(0)},
        'heat{service.name="shop"}': {"heat": make_gauge_cell(21.5)},
        'latency_count{service.name="shop"}': {"latency_count": make_counter_cell(1)},
        'latency_sum{service.name="shop"}': {"latency_sum": make_counter_cell(0.25)},
    }


@ENCODINGS
def test_otlp_deltas_are_gauges_and_flagged_points_are_skipped(encode):
    points = [export.NumberDataPoint({}, 0, SECOND * 10**9, value) for value in (1.0, float("nan"), 3.0, inf)]
    request = build_otlp_request(
        [export.Metric("hits", "", "", export.Sum(points, export.AggregationTemporality.DELTA, True))]
    )
    request.resource_metrics[0].scope_metrics[0].metrics[0].sum.data_points[0].flags = 1
    decoded = decode_messages(encode(request), format="otlp")
    assert get_rows(decoded) == [
        ("hits", EVENT_TIME, {"hits": make_gauge_cell(3)}),
        ("hits", EVENT_TIME, {"hits": make_gauge_cell(inf)}),
    ]
    assert decoded.get_record(0) == {"name": "hits", "labels": {}, "time_unix_nano": SECOND * 10**9, "value": 3}


def test_otlp_traces_are_rejected():
    assert "resourceMetrics" in decode_messages({"resourceSpans": []}, format="otlp").rejected[0][1]


def test_telegraf_uptime_as_text_is_skipped():
    from_json = decode_messages(build_metric("system", fields={"uptime_format": "3 days,  4:12"}), format="telegraf")
    from_line_protocol = decode_messages(b'system uptime_format="3 days,  4:12"', format="influx")
    assert (from_json.skipped_count, from_line_protocol.skipped_count) == (1, 1)

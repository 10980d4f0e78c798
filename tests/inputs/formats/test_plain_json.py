import json
from math import inf

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.inputs.helpers import (
    create_decoder,
    decode_messages,
    encode_message,
    get_fields,
    get_rows,
    make_text_cell,
    make_utc_time,
)


def test_nested_fields_are_named_by_dotted_path():
    decoded = decode_messages({"cpu": {"user": 1.5, "cores": [2, 3]}, "up": True, "state": "idle", "gone": None})
    assert get_fields(decoded) == [
        {"cpu.user": 1.5, "cpu.cores.0": 2, "cpu.cores.1": 3, "up": 1, "state": make_text_cell("idle")}
    ]


@pytest.mark.parametrize(
    ("raw_value", "value"),
    [("1.5", 1.5), (" -2e3 ", -2000), ("+Inf", inf), ("007", 7), (".5", 0.5), ("TRUE", 1), (10**400, inf)]
    + [(text, None) for text in ("", "NaN", "N/A", "null", "#DIV/0!")]
    + [(text, make_text_cell(text)) for text in ("1_000", "0x10", "1.2.3", "2024-13-45")],
)
def test_value_type_does_not_depend_on_other_records(raw_value, value):
    for neighbour in (1.0, "2", "word", None):
        assert get_fields(decode_messages({"a": raw_value}, {"a": neighbour}))[0].get("a") == value


def test_message_can_contain_several_records():
    decoded = decode_messages([{"a": 1}, {"a": 2}], b'{"a": 3}\n{"a": 4}\n', b"21.5", [5, 6])
    assert get_fields(decoded) == [{"a": 1}, {"a": 2}, {"a": 3}, {"a": 4}, {"value": 21.5}, {"0": 5, "1": 6}]
    assert decoded.message_index.tolist() == [0, 0, 1, 1, 2, 3]
    assert decoded.get_record(3) == {"a": 4}


def test_unnested_records_copy_the_enclosing_fields():
    message = {"site": "a", "data": {"readings": [{"id": 1, "t": 20}, {"id": 2, "t": 30}]}}
    decoded = decode_messages(message, unnest="data.readings", key=["site", "data.readings.id"])
    assert get_rows(decoded) == [("a|1", None, {"data.readings.t": 20}), ("a|2", None, {"data.readings.t": 30})]


def test_key_is_the_message_key_unless_key_fields_are_set():
    messages, keys = [{"host": 7, "a": 1}] * 3, [b"web", None, b"\xff"]
    assert [row[0] for row in get_rows(decode_messages(*messages, keys=keys))] == ["web", "", "\\xff"]
    assert get_rows(decode_messages(*messages, keys=keys, key="host")) == [("7", None, {"a": 1})] * 3


def test_keys_of_several_fields_never_collide():
    decoded = decode_messages({"a": "x|y", "b": "z", "v": 1}, {"a": "x", "b": "y|z", "v": 1}, key=["a", "b"])
    assert decoded.batch.get_key(0) != decoded.batch.get_key(1)


def test_missing_key_field_warns_once():
    decoder = create_decoder(key="hots")
    assert "'hots'" in decode_messages({"host": "a", "v": 1}, decoder=decoder).warnings[0][1]
    assert decode_messages({"host": "a", "v": 1}, decoder=decoder).warnings == []


def test_fields_and_ignore_accept_names_patterns_and_objects():
    record = {"ts": 1_700_000_000, "cpu": {"user": 1, "idle": 2}, "cpus": 3, "mem_free": 4, "t[0]": 5}
    assert get_rows(decode_messages(record, fields=["cpu", "mem_*", "t[0]"], ignore="cpu.idle")) == [
        ("", make_utc_time(2023, 11, 14, 22, 13, 20), {"cpu.user": 1, "mem_free": 4, "t[0]": 5})
    ]


def test_get_record_returns_valid_json():
    decoded = decode_messages(b'{"a": NaN, "b": [-Infinity], "c": 1e999, "d": {"e": "x"}}')
    assert decoded.get_record(0) == {"a": "NaN", "b": ["-Infinity"], "c": "Infinity", "d": {"e": "x"}}
    assert decoded.get_field_value(0, "d.e") == "x"


def test_empty_arrays_and_short_lines_count_towards_the_limits():
    decoded = decode_messages({"a": [[[]] * 200] * 200}, b"1\n" * 200_000)
    assert ["20,000 values" in decoded.rejected[0][1], "100,000 lines" in decoded.rejected[1][1]] == [True, True]


def test_lone_surrogate_is_rejected():
    assert len(decode_messages(b'{"a": "\\ud800", "b": NaN}').rejected) == 1


NAMES = st.sampled_from(["a", "b", "a.b", "0", "k", "ts", "time", "é", 'q"', ""])
TEXTS = ["", "x", "1", " 2.5", "nan", "-0", "true", "NA", "1700000000", "2 Jan 2024", "01/02/2024", "2024-01-02"]
ISO_TIMES = ["2024-01-02T03:04:05Z", "2024-01-02 03:04:05.1234567", "2024-01-02T03:04:05+0100"]
SCALARS = st.none() | st.booleans() | st.integers() | st.floats() | st.sampled_from([*TEXTS, *ISO_TIMES, 17 * 10**8])
VALUES = st.recursive(
    SCALARS, lambda children: st.lists(children, max_size=2) | st.dictionaries(NAMES, children), max_leaves=4
)
OPTIONS = st.sampled_from([{}, {"key": "k"}, {"key": ["k", "a.b"], "time": "b"}, {"fields": "a"}, {"ignore": "a"}])


@settings(max_examples=300, derandomize=True, deadline=None)
@given(st.lists(st.dictionaries(NAMES, VALUES, max_size=4), max_size=6), OPTIONS)
def test_inferred_schema_and_batching_do_not_change_rows(records, options):
    separate = [decode_messages(record, **options) for record in records]
    decoder = create_decoder(**options)
    for _ in range(2):
        together = decode_messages(*map(encode_message, records), decoder=decoder)
        assert get_rows(together) == [row for decoded in separate for row in get_rows(decoded)]
        assert [message for message, _ in together.rejected] == [
            i for i, decoded in enumerate(separate) if decoded.rejected
        ]
        json.dumps([together.get_record(row) for row in range(len(together.batch))], allow_nan=False)


@pytest.mark.parametrize("template", ["{}", "[{}]"])
def test_large_batch_keeps_message_order_around_schema_mismatches(template):
    decoder = create_decoder()
    records = [{"time": "2026-01-05T00:00:00Z", "a": i, "b": {"c": -i}, "d": f"w{i}"} for i in range(1000)]
    decode_messages(records[0], decoder=decoder)
    for index in (0, 127, 128, 129, *range(500, 800), 999):
        records[index]["a"] = str(index)
    decoded = decode_messages(*(template.format(json.dumps(record)).encode() for record in records), decoder=decoder)
    assert get_fields(decoded) == [{"a": i, "b.c": -i, "d": make_text_cell(f"w{i}")} for i in range(1000)]
    assert decoded.message_index.tolist() == list(range(1000))


def test_category_ignores_case_whitespace_and_unicode_form():
    variants = ["caf\u00e9", " CAF\u00c9.", "cafe\u0301", "\uff43\uff41\uff46\u00e9"]
    assert get_fields(decode_messages(*({"a": text} for text in variants))) == [{"a": make_text_cell("caf\u00e9")}] * 4

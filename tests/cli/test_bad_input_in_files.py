"""How `windthrow scan` handles each kind of invalid input. One file contains all of them, among valid records."""

import json
from base64 import b64decode

import numpy as np
import pytest

from tests.cli.runner import parse_json_lines, run_command
from windthrow.inputs import limits
from windthrow.stream.batch import MAX_FIELDS

START = 1_700_000_000
UNUSABLE = {
    "not JSON": (b"\xff\xfe garbage", "not valid JSON"),
    "truncated": (b'{"host": "a", "x": 1', "not valid JSON"),
    "no usable field": (b'{"host": "a", "x": null}', "no usable field"),
    "too large": (b'{"x": "' + b"a" * 2 * limits.MAX_MESSAGE_BYTES + b'"}', "larger than 16 MiB"),
    "too deep": (b'{"x":' * 40 + b"1" + b"}" * 40, "nested more than 32"),
    "far too deep": (b"[" * 100_000 + b"]" * 100_000, "nested more than 32"),
    "too many fields": (
        json.dumps({f"f{index}": 1 for index in range(MAX_FIELDS + 1)}).encode(),
        "more than 1,000 fields",
    ),
    "too many values": (json.dumps({"x": [0] * (limits.MAX_VALUES + 1)}).encode(), "more than 20,000 values"),
    "too many records": (json.dumps([{}] * (limits.MAX_RECORDS + 1)).encode(), "more than 100,000 records"),
    "long key": (json.dumps({"host": "k" * 9_000, "x": 1}).encode(), "key is longer than 8,192"),
    "long name": (json.dumps({"n" * 2_000: 1}).encode(), "name is longer than 1,024"),
}
SCORED = {
    "absent": b'{"host": "a", "x": 0.1}',
    "null": b'{"host": "a", "x": 0.1, "y": null}',
    "bare NaN": b'{"host": "a", "x": 0.1, "y": NaN}',
    "quoted NaN": b'{"host": "a", "x": 0.1, "y": "NaN"}',
    "early": b'{"host": "a", "ts": 1600000000, "x": 0.1, "y": 0.1}',
    "repeated": b'{"host": "a", "ts": 1600000000, "x": 0.1, "y": 0.1}',
    "far future": b'{"host": "a", "ts": "9999-01-01T00:00:00Z", "x": 0.1, "y": 0.1}',
    "new field": b'{"host": "a", "x": 0.1, "y": 0.1, "later": 5}',
}
EXTREME = {
    "infinity": b'{"host": "a", "x": Infinity, "y": 0.1}',
    "1e308": b'{"host": "a", "x": 1e308, "y": 0.1}',
}
SPIKE = b'{"host": "a", "x": 12, "y": 0.1}'
INVALID = {name: line for name, (line, _) in UNUSABLE.items()} | SCORED | EXTREME | {"no key": b'{"x": 1}'}


def generate_valid_lines(start, count):
    values = np.random.default_rng(start).normal(size=(count, 2)).tolist()
    return [
        json.dumps({"host": "ab"[index % 2], "ts": START + start + index, "x": x, "y": y}).encode()
        for index, (x, y) in enumerate(values)
    ]


def scan_lines(directory, lines, *arguments):
    (directory / "a.jsonl").write_bytes(b"\n".join(lines))
    return run_command("scan", "a.jsonl", "--key", "host", "--all", *arguments, directory=directory)


@pytest.fixture(scope="module")
def scan_result(tmp_path_factory):
    directory = tmp_path_factory.mktemp("bad")
    process = scan_lines(
        directory,
        [*generate_valid_lines(0, 1000), *INVALID.values(), b"", b"null", *generate_valid_lines(1000, 400), SPIKE],
        "--dead-letters",
        "dead.jsonl",
    )
    assert process.returncode == 0
    process.rows = parse_json_lines(process.stdout)
    process.rows_by_case = dict(zip(INVALID, process.rows[1000:], strict=False))
    process.dead_letters = {
        dead_letter["source"]["line"]: dead_letter
        for dead_letter in parse_json_lines((directory / "dead.jsonl").read_bytes())
    }
    return process


@pytest.mark.parametrize("name", UNUSABLE)
def test_an_unusable_record_is_a_dead_letter_with_its_bytes_line_and_reason(scan_result, name):
    line, reason = UNUSABLE[name]
    dead_letter = scan_result.dead_letters[1001 + list(INVALID).index(name)]
    assert reason in dead_letter["reason"]
    assert b64decode(dead_letter["value_base64"])[: limits.MAX_MESSAGE_BYTES] == line[: limits.MAX_MESSAGE_BYTES]
    assert (scan_result.rows_by_case[name]["score"], scan_result.rows_by_case[name]["alert"]) == (None, False)


def test_every_record_is_counted(scan_result):
    assert [row["row"] for row in scan_result.rows] == list(range(1401 + len(INVALID)))
    assert len(scan_result.dead_letters) == len(UNUSABLE)
    incomplete_count = 4 + len(EXTREME) + 201  # after the new field has appeared, the key's other records lack it
    assert (
        f"{len(UNUSABLE)} not scored; {incomplete_count} lacked a field; 2 empty messages skipped" in scan_result.stderr
    )
    assert "a.jsonl, line 1001: not scored: not valid JSON" in scan_result.stderr


@pytest.mark.parametrize("name", SCORED)
def test_a_record_with_missing_values_or_an_unusual_time_is_scored(scan_result, name):
    assert 0 < scan_result.rows_by_case[name]["p_value"] <= 1
    assert not scan_result.rows_by_case[name]["alert"]


def test_a_record_with_no_key_is_accepted(scan_result):
    assert scan_result.rows_by_case["no key"]["key"] is None
    assert 1001 + list(INVALID).index("no key") not in scan_result.dead_letters


@pytest.mark.parametrize(("name", "value"), [("infinity", "Infinity"), ("1e308", 1e308)])
def test_an_extreme_value_alerts_and_a_later_spike_still_alerts(scan_result, name, value):
    assert (
        scan_result.rows_by_case[name]["fields"][0]["value"] == scan_result.rows_by_case[name]["record"]["x"] == value
    )
    assert scan_result.rows[-1]["alert"]


def test_a_new_field_is_reported_by_name(scan_result):
    assert "'later' appeared" in scan_result.stderr


def test_other_keys_keep_their_p_values(scan_result, tmp_path):
    clean_rows = parse_json_lines(
        scan_lines(tmp_path, [*generate_valid_lines(0, 1000), *generate_valid_lines(1000, 400)]).stdout
    )
    assert [row["p_value"] for row in scan_result.rows if row["key"] == "b"] == [
        row["p_value"] for row in clean_rows if row["key"] == "b"
    ]


def test_over_90_percent_dead_letters_fails_with_the_first_error(tmp_path):
    process = scan_lines(tmp_path, [*generate_valid_lines(0, 2), *[b"{oops"] * 98])
    assert process.returncode == 1
    assert "98 of 100 records could not be scored; a.jsonl, line 3: not valid JSON" in process.stderr.splitlines()[-1]

import json
from base64 import b64decode

import numpy as np
import polars as pl
import pytest

import windthrow
from tests.cli import runner
from windthrow.inputs.files import frames, stream
from windthrow.inputs.sources import external_sort, order_sample
from windthrow.inputs.sources.reader import read_source
from windthrow.inputs.sources.record_order import RecordOrderError, order_chunks
from windthrow.settings.inputs import InputSettings

ROW_COUNT = 800
PERMUTATIONS = {
    "newest first": np.arange(ROW_COUNT)[::-1],
    "shuffled": np.random.default_rng(0).permutation(ROW_COUNT),
    "newest first within each key": np.r_[np.arange(0, ROW_COUNT, 2)[::-1], np.arange(1, ROW_COUNT, 2)[::-1]],
    "newest page first": np.arange(ROW_COUNT).reshape(8, -1)[::-1].ravel(),
}


@pytest.fixture(scope="module")
def table():
    rng, rows = np.random.default_rng(0), np.arange(ROW_COUNT)
    columns = {"ts": 1_700_000_000 + 60 * rows, "host": rows % 2, "cpu": rng.normal(50, 2, ROW_COUNT).round(2)}
    frame = pl.DataFrame(columns | {"state": rng.choice(["idle", "busy"], ROW_COUNT)})
    frame[701, "cpu"], frame[750, "state"] = 99.0, "Down"
    return frame


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 3_001)
    monkeypatch.setattr(frames, "_CHUNK_ROWS", 77)
    monkeypatch.setattr(external_sort, "_CHUNK_BYTES", 9_000)


def assert_sorted_verdicts(result, table, permutation):
    assert result["row"].to_list() == list(range(len(table)))
    assert result.drop("row").equals(windthrow.scan(table, key="host")[permutation].drop("row"))


@pytest.mark.parametrize("order", PERMUTATIONS)
@pytest.mark.parametrize("writer", ["write_csv", "write_ndjson", "write_parquet", None])
def test_unordered_input_gives_the_sorted_inputs_verdicts(table, order, writer, tmp_path, small_chunks):
    source = table[PERMUTATIONS[order]]
    if writer:
        getattr(source, writer)(tmp_path / "data")
    result = windthrow.scan(tmp_path / "data" if writer else source, key="host")
    assert_sorted_verdicts(result, table, PERMUTATIONS[order])


def test_disorder_after_the_lookahead_is_sorted_too(table, monkeypatch):
    monkeypatch.setattr(frames, "_CHUNK_ROWS", 20)
    monkeypatch.setattr(order_sample, "_MAX_SAMPLE_SIZE", 100)
    permutation = np.roll(np.arange(ROW_COUNT), ROW_COUNT // 2)
    with pytest.raises(RecordOrderError, match="later part"):
        list(read_source(table[permutation], InputSettings(key="host")))
    assert_sorted_verdicts(windthrow.scan(table[permutation], key="host"), table, permutation)


def test_one_reversed_key_among_many_is_sorted(table):
    table = table.with_columns(host=np.arange(ROW_COUNT) % 8)
    permutation = np.arange(ROW_COUNT)
    permutation[::8] = permutation[::8][::-1].copy()
    assert_sorted_verdicts(windthrow.scan(table[permutation], key="host"), table, permutation)


def test_records_that_share_a_time_are_reversed_with_the_file(table):
    table = table.with_columns(pl.col("ts") // 600 * 600)
    assert_sorted_verdicts(windthrow.scan(table.reverse(), key="host"), table, PERMUTATIONS["newest first"])


@pytest.mark.parametrize(("dtype", "ticks"), [(pl.Date, 2**31 - 1), (pl.Datetime("us", "Asia/Tokyo"), 2**62)])
def test_a_time_past_the_year_9999_is_null_in_the_record(table, dtype, ticks):
    (chunk,) = read_source(table.reverse().with_columns(expires=pl.lit(ticks).cast(dtype)), InputSettings())
    assert chunk.get_records(np.array([0])) == [table.row(0, named=True) | {"expires": None}]


def build_arrival_orders(table):
    rng, rows = np.random.default_rng(1), np.arange(ROW_COUNT)
    return {
        "by key, then time": table.sort("host", "ts"),
        "late records": table[np.argsort(rows + 300 * (rng.random(ROW_COUNT) < 0.05))],
        "jitter": table[np.argsort(rows + rng.uniform(0, 20, ROW_COUNT))],
        "resent batch": pl.concat([table[:500], table[400:]]),
        "wrong clock": table.with_columns(table["ts"].clone().scatter([3, 4, 5], 9_000_000_000)),
    }


@pytest.mark.parametrize("is_pipe", [False, True])
def test_arrival_order_is_kept(table, is_pipe, small_chunks):
    for name, frame in build_arrival_orders(table).items():
        chunks = read_source(frame, InputSettings(key="host", record_order="arrival"))
        times = np.concatenate([chunk.decoded.batch.times for chunk in order_chunks(chunks, None, is_pipe)])
        assert (times // 10**6).tolist() == frame["ts"].to_list(), name


def test_record_order_overrides_detection(table):
    def read_times(frame, record_order):
        (chunk,) = read_source(frame, InputSettings(record_order=record_order))
        return (chunk.decoded.batch.times // 10**6).tolist()

    assert read_times(table.reverse(), "arrival") == table["ts"].reverse().to_list()
    assert read_times(build_arrival_orders(table)["late records"], "time") == table["ts"].to_list()


def test_sorted_output_keeps_rows_sources_records_and_dead_letters(table, tmp_path):
    lines = table.reverse().write_ndjson().splitlines()
    empty_record = json.dumps({"ts": 1_700_000_001, "host": 0, "cpu": None})
    lines[10:10] = ["{broken", empty_record]
    (tmp_path / "a.jsonl").write_text("\n".join(lines))
    arguments = ["scan", "a.jsonl", "--key", "host", "--all", "--dead-letters", "dead.jsonl"]
    results = runner.parse_json_lines(runner.run_command(*arguments, directory=tmp_path).stdout)
    assert sorted(result["row"] for result in results) == list(range(len(lines)))
    alerts = [result for result in results if result["alert"]]
    assert [alert["fields"][0]["value"] for alert in alerts] == [99, "Down"]
    for alert in alerts:
        assert (alert["source"]["line"], alert["record"]) == (alert["row"] + 1, json.loads(lines[alert["row"]]))
    dead_letters = runner.parse_json_lines((tmp_path / "dead.jsonl").read_bytes())
    values_by_line = {
        dead_letter["source"]["line"]: b64decode(dead_letter["value_base64"]).decode() for dead_letter in dead_letters
    }
    assert values_by_line == {11: "{broken", 12: empty_record}


@pytest.mark.parametrize(("order", "message"), [("newest first", "newest first"), ("shuffled", "not in time order")])
def test_an_unordered_pipe_is_rejected(table, tmp_path, order, message):
    process = runner.run_command("scan", directory=tmp_path, stdin=table[PERMUTATIONS[order]].write_csv().encode())
    assert (process.returncode, process.stdout) == (1, b"")
    assert f"the records of the pipe are {message}; set record_order" in process.stderr

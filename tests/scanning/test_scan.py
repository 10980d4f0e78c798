import doctest
import gzip
import json
import sys
from datetime import datetime, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest

import windthrow
from windthrow.errors import InputError, SettingsError
from windthrow.inputs.files import frames, stream
from windthrow.inputs.sources.reader import read_source
from windthrow.scanning.scan import score_chunks
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.inputs import InputSettings

VERDICT_COLUMNS = ["score", "p_value", "alert", "incident"]


@pytest.fixture(scope="module")
def table():
    rng, row_count = np.random.default_rng(0), 1500
    frame = pl.DataFrame(
        {
            "seen": [datetime(2024, 1, 1) + timedelta(minutes=row) for row in range(row_count)],
            "host": np.arange(row_count) % 2,
            "cpu": rng.normal(50, 2, row_count),
            "jobs": rng.poisson(30, row_count),
            "state": rng.choice(["idle", "busy"], row_count),
            "up": rng.random(row_count) < 0.7,
        }
    )
    frame[1001, "cpu"], frame[300, "cpu"], frame[301, "state"] = 99.0, None, None
    return frame


@pytest.fixture(scope="module")
def expected(table):
    return windthrow.scan(table, key="host")


def test_scan_returns_a_row_for_each_record(table, expected):
    assert expected.columns[:8] == ["row", "key", "time", "score", "p_value", "alert", "incident", "field"]
    assert expected["row"].to_list() == list(range(len(table)))
    assert expected["key"].equals(table["host"].cast(pl.String))
    assert expected["time"].equals(table["seen"])
    assert expected.filter("alert").select("row", "key", "field").rows() == [(1001, "1", "cpu")]
    assert expected["incident"].is_not_null().equals(expected["alert"])
    assert (expected["score"][0], expected["p_value"][128:].null_count()) == (None, 0)


def write_array(table, path):
    path.write_text(json.dumps(json.loads(table.write_json()), indent=2))


def write_gzipped(table, path):
    table.write_parquet(path)
    path.write_bytes(gzip.compress(path.read_bytes()))


@pytest.mark.parametrize(
    "write_file",
    [
        pl.DataFrame.write_csv,
        pl.DataFrame.write_ndjson,
        pl.DataFrame.write_json,
        pl.DataFrame.write_parquet,
        write_array,
        write_gzipped,
    ],
)
def test_each_file_type_matches_the_frame_with_small_chunks(table, expected, write_file, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 9_001)
    monkeypatch.setattr(frames, "_CHUNK_ROWS", 77)
    write_file(table, tmp_path / "[data]")
    assert windthrow.scan(tmp_path / "[data]", key="host").equals(expected)


def test_all_chunks_before_an_input_error_are_yielded(table, tmp_path, monkeypatch):
    monkeypatch.setattr(stream, "_BLOCK_BYTES", 9_001)
    monkeypatch.setattr(pl, "thread_pool_size", lambda: 2)
    (tmp_path / "cut.csv").write_text(table.write_csv() + '"never closed\n')
    row_numbers = []
    with pytest.raises(InputError, match="never closes"):
        chunks = read_source(tmp_path / "cut.csv", InputSettings())
        row_numbers.extend(
            scored.build_frame()["row"] for scored in score_chunks(chunks, windthrow.Detector(), ScanCounts())
        )
    assert np.concatenate(row_numbers).tolist() == list(range(len(table)))


def test_pandas_and_lazy_frames_match_the_eager_frame(table, expected):
    for frame in (table.to_pandas(), table.to_pandas().set_index("seen"), table.lazy()):
        assert windthrow.scan(frame, key="host").equals(expected)


def test_a_pandas_column_of_mixed_types_is_read_cell_by_cell():
    values = [*np.random.default_rng(0).normal(size=200), None]
    mixed = windthrow.scan(pd.DataFrame({0: [*values[:100], "1.5", *values[100:]], "b": 1}))
    assert mixed.equals(windthrow.scan(pl.DataFrame({"0": [*values[:100], 1.5, *values[100:]], "b": 1})))


def test_nested_and_decimal_columns_match_their_json(tmp_path):
    rng = np.random.default_rng(0)
    records = [
        {"a": {"b": x, "c": [y] * (1 + (x > 0))}, "d": round(x * y, 2)} for x, y in rng.normal(size=(300, 2)).tolist()
    ]
    (tmp_path / "a.jsonl").write_text("".join(json.dumps(record) + "\n" for record in records))
    frame = pl.DataFrame([record | {"d": Decimal(f"{record['d']:.2f}")} for record in records])
    assert windthrow.scan(frame).equals(windthrow.scan(tmp_path / "a.jsonl"))


def test_series_and_columns_of_any_type_are_scanned(table):
    cpu = table["cpu"]
    frames = [
        cpu,
        cpu.to_pandas(),
        pl.DataFrame([cpu, pl.Series("o", [{"a": 1}] * len(cpu), pl.Object)]),
        pl.DataFrame([cpu, pl.Series("t", [2**62] * len(cpu)).cast(pl.Datetime("ms"))]),
        cpu.to_frame().to_pandas().assign(span=pd.Interval(0, 1), root=1j),
    ]
    assert [windthrow.scan(frame)["alert"].arg_true().to_list() for frame in frames] == [[1001]] * len(frames)


def test_several_files_are_one_stream(table, expected, tmp_path):
    table[:700].write_csv(tmp_path / "a.csv")
    table[700:].write_parquet(tmp_path / "b.parquet")
    assert windthrow.scan([tmp_path / "a.csv", tmp_path / "b.parquet"], key="host").equals(expected)


def test_a_saved_model_continues_the_scan(table, expected, tmp_path):
    windthrow.scan(table[:990], key="host", save_model=tmp_path / "model")
    assert windthrow.scan(table[990:], key="host", model=tmp_path / "model")[VERDICT_COLUMNS].equals(
        expected[990:][VERDICT_COLUMNS]
    )


def test_a_baseline_ends_warm_up_before_the_first_record(table, tmp_path):
    table[:900].write_csv(tmp_path / "clean.csv")
    result = windthrow.scan(table[1000:1010], key="host", baseline=tmp_path / "clean.csv")
    assert result["alert"].arg_true().to_list() == [1]


def test_times_keep_their_zone(table):
    zoned = table.with_columns(pl.col("seen").dt.replace_time_zone("Asia/Tokyo"))
    assert windthrow.scan(zoned)["time"].equals(zoned["seen"])
    assert windthrow.scan(table, timezone="Asia/Tokyo")["time"].equals(zoned["seen"])


@pytest.mark.parametrize("row", [0, 1, 700])
def test_text_in_a_numeric_field_is_logged_with_its_line_and_counts_as_missing(table, row, tmp_path, caplog):
    with_text = table.with_columns(table["cpu"].cast(pl.String).scatter(row, "oops"))
    with_text.write_csv(tmp_path / "a.csv")
    result = windthrow.scan(tmp_path / "a.csv", key="host")
    assert f"a.csv, line {row + 2}: 'oops' in 'cpu' is not a number" in caplog.text
    assert result.filter("alert").select("row", "field").rows() == [(1001, "cpu")]


def test_the_environment_is_not_read(table, expected, monkeypatch):
    monkeypatch.setenv("WINDTHROW_SEED", "5")
    assert windthrow.scan(table, key="host").equals(expected)


def test_an_empty_frame_gives_an_empty_result(table, expected):
    assert windthrow.scan(table[:0]).schema == expected.schema


def test_a_detected_format_logs_a_warning(tmp_path, caplog):
    (tmp_path / "a.jsonl").write_text('{"name": "cpu", "tags": {}, "fields": {"x": 1}, "timestamp": 1700000000}\n')
    windthrow.scan(tmp_path / "a.jsonl")
    assert "looks like the format telegraf" in caplog.text


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("absent.csv", None, "No such file"),
        ("a.parquet", b"PAR1 and no more", "as Parquet"),
        ("a.xlsx", b"PK\x03\x04", "save it as CSV"),
        ("a.json", b'[\n{"a": 1},\n{"a": ', "line 3: cannot read the JSON record"),
    ],
)
def test_an_unreadable_file_raises_input_error(tmp_path, name, content, message):
    if content:
        (tmp_path / name).write_bytes(content)
    with pytest.raises(InputError, match=message):
        windthrow.scan(tmp_path / name)


def test_the_date_order_of_json_records_comes_from_any_message(tmp_path):
    def format_message(*dates):
        return json.dumps([{"date": date, "x": 1} for date in dates]) + "\n"

    path = tmp_path / "a.jsonl"
    path.write_text(format_message("2024-03-01", "2024-03-01") + format_message("02/03/2024"))
    with pytest.raises(InputError, match=r"line 2: '02/03/2024'.*date_order"):
        windthrow.scan(path)
    path.write_text(format_message("02/03/2024", "13/03/2024"))
    assert windthrow.scan(path)["time"].to_list() == [datetime(2024, 3, 2), datetime(2024, 3, 13)]


def test_invalid_arguments_raise_with_the_cause(table):
    with pytest.raises(SettingsError, match="did you mean 'alpha'"):
        windthrow.scan(table, alhpa=0.1)
    with pytest.raises(InputError, match="no column 'cpus'"):
        windthrow.scan(table, fields=["cpus"])
    with pytest.raises(InputError, match="cannot scan a dict"):
        windthrow.scan({})


def test_docstring_examples_pass():
    result = doctest.testmod(sys.modules[windthrow.scan.__module__])
    assert result.failed == 0 < result.attempted

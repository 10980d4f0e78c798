"""A scan with no scored record is distinguished from a scan with no alert."""

import numpy as np
import polars as pl
import pytest

import windthrow
from tests.cli import runner
from windthrow.errors import InputError

UNSCORED = pl.DataFrame({"request_id": np.arange(100) * 7, "note": [f"text {row}" for row in range(100)]})


def test_a_scan_without_a_scored_field_fails(tmp_path):
    with pytest.raises(InputError, match=r"no field was scored: .*request_id"):
        windthrow.scan(UNSCORED)
    process = runner.run_command("scan", directory=tmp_path, stdin=UNSCORED.write_csv().encode())
    assert process.returncode == 1
    assert "no field was scored" in process.stderr


@pytest.mark.parametrize("value", ["ok", 0.0])
def test_a_constant_field_counts_as_scored(value):
    assert not windthrow.scan(UNSCORED.with_columns(x=pl.lit(value)))["alert"].any()


def test_input_of_only_skipped_messages_fails(tmp_path):
    (tmp_path / "a.jsonl").write_text("null\nnull\n")
    with pytest.raises(InputError, match="holds no records, except 2"):
        windthrow.scan(tmp_path / "a.jsonl")


def test_input_shorter_than_warm_up_logs_that_nothing_was_scored(tmp_path, caplog):
    frame = pl.DataFrame({"x": [1.5, 2.5, 0.5]})
    assert windthrow.scan(frame)["p_value"].to_list() == [None] * 3
    assert "nothing was scored" in caplog.text
    process = runner.run_command("scan", directory=tmp_path, stdin=frame.write_csv().encode())
    assert process.returncode == 0
    assert "3 records, 1 key: nothing was scored" in process.stderr


def test_empty_samples_are_reported_in_one_line(tmp_path, caplog):
    values = pl.Series(np.random.default_rng(0).normal(size=200)).scatter(range(5, 200, 10), None)
    pl.DataFrame({"ts": 1_700_000_000 + np.arange(200), "x": values}).write_csv(tmp_path / "a.csv")
    windthrow.scan(tmp_path / "a.csv")
    location = f"{tmp_path / 'a.csv'}, line 7"
    assert caplog.messages == [f"records not scored because they have no value: 20 (the first is {location})"]

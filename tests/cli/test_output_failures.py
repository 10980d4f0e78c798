"""Every output that cannot be written gives one message and exit status 1."""

import os
import subprocess

import numpy as np
import polars as pl
import pytest

from tests.cli.runner import COMMAND

resource = pytest.importorskip("resource")


@pytest.fixture
def run_failing_command(tmp_path):
    values = np.random.default_rng(0).normal(size=200)
    pl.DataFrame({"x": values, "y": 1}).write_ndjson(tmp_path / "a.jsonl")
    with (tmp_path / "a.jsonl").open("a") as file:
        file.write('{"x": 90, "y": 1}\n{broken\n')

    def run_and_get_error(*arguments, **options):
        process = subprocess.run([*COMMAND, *arguments], cwd=tmp_path, stderr=subprocess.PIPE, text=True, **options)
        lines = process.stderr.splitlines()
        assert process.returncode == 1
        assert all(line.startswith("windthrow: ") for line in lines), process.stderr
        assert sum("cannot write" in line for line in lines) == 1, process.stderr
        return lines[-1]

    return run_and_get_error


def limit_file_size():
    """Writes past the limit fail as on a full disk."""
    resource.setrlimit(resource.RLIMIT_FSIZE, (50, 50))


@pytest.mark.parametrize(
    "arguments",
    [
        ["scan", "a.jsonl", "-o", "out.csv"],
        ["scan", "a.jsonl", "-o", "out.parquet"],
        ["scan", "a.jsonl", "--incidents", "-o", "incidents.csv"],
        ["scan", "a.jsonl", "--dead-letters", "out.jsonl"],
        ["scan", "a.jsonl", "--report", "out.html"],
        ["scan", "a.jsonl", "--save-model", "out.model"],
        ["init", "a.jsonl", "-o", "out.toml"],
    ],
    ids=lambda arguments: arguments[-1],
)
def test_a_full_disk_error_names_the_output_file(run_failing_command, tmp_path, arguments):
    assert arguments[-1] in run_failing_command(*arguments, stdout=subprocess.DEVNULL, preexec_fn=limit_file_size)
    assert not (tmp_path / "out.toml").exists()


def test_a_full_disk_error_names_standard_output(run_failing_command, tmp_path):
    with (tmp_path / "out").open("wb") as file:
        assert "standard output" in run_failing_command("scan", "a.jsonl", stdout=file, preexec_fn=limit_file_size)


@pytest.mark.parametrize("arguments", [["scan", "a.jsonl"], ["scan", "a.jsonl", "--incidents"], ["--version"]])
def test_a_closed_pipe_gives_one_error(run_failing_command, arguments):
    read_end, write_end = os.pipe()
    os.close(read_end)
    with os.fdopen(write_end, "wb") as pipe:
        assert run_failing_command(*arguments, stdout=pipe) == "windthrow: cannot write to standard output: Broken pipe"


def test_closed_standard_output_gives_one_error(run_failing_command):
    assert "it is closed" in run_failing_command("--version", preexec_fn=lambda: os.close(1))

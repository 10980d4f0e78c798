import json
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from uuid import uuid4

import numpy as np
import polars as pl
import pytest
from kafka import KafkaAdminClient, KafkaProducer
from kafka.admin import NewTopic

from tests.cli.runner import COMMAND, parse_json_lines, run_command, run_in_terminal
from windthrow import scan

UNSAFE_KEY = '=1+1 [bold]\x1b[2J"\n'


@pytest.fixture
def table(tmp_path):
    cpu = np.random.default_rng(0).normal(50, 2, 400).round(2)
    cpu[300] = 99
    frame = pl.DataFrame({"ts": 1_700_000_000 + np.arange(400), "host": UNSAFE_KEY, "@cpu": cpu})
    frame.write_ndjson(tmp_path / "a.jsonl")
    return frame


def test_a_pipe_gets_alerts_as_json_lines(table, tmp_path):
    process = run_command("scan", "a.jsonl", "--key", "host", directory=tmp_path)
    [alert] = parse_json_lines(process.stdout)
    assert (alert["row"], alert["key"], alert["time"]) == (300, UNSAFE_KEY, "2023-11-14T22:18:20Z")
    assert (alert["source"], alert["record"]) == ({"file": "a.jsonl", "line": 301}, table.row(300, named=True))
    assert alert["fields"][0]["expected_high"] < alert["fields"][0]["value"] == 99
    assert "400 records, 1 key: 1 alert in 1 incident" in process.stderr


@pytest.mark.parametrize(
    ("name", "read_file"), [("o.jsonl", pl.read_ndjson), ("o.parquet", pl.read_parquet), ("o.csv", pl.read_csv)]
)
def test_all_rows_are_written_to_each_file_type(table, tmp_path, name, read_file):
    assert run_command("scan", "a.jsonl", "--key", "host", "--all", "-o", name, directory=tmp_path).stdout == b""
    written, expected = (
        read_file(tmp_path / name, **({} if "parquet" in name else {"infer_schema_length": None})),
        scan(table, key="host"),
    )
    assert written.select("row", "p_value", "alert").equals(expected.select("row", "p_value", "alert"))
    escape_prefix = "'" if name == "o.csv" else ""
    assert written.select("key", "field").row(300) == (escape_prefix + UNSAFE_KEY, escape_prefix + "@cpu")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["a.jsonl", name]


@pytest.mark.parametrize("write_table", [pl.DataFrame.write_ndjson, pl.DataFrame.write_csv])
def test_an_alert_is_written_before_the_pipe_closes(table, write_table):
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL}
    with ThreadPoolExecutor() as pool, subprocess.Popen([*COMMAND, "scan"], **pipes) as process:
        try:
            process.stdin.write(write_table(table[:301]).encode())
            process.stdin.flush()
            assert json.loads(pool.submit(process.stdout.readline).result(timeout=200))["row"] == 300
        finally:
            process.stdin.close()


def test_a_terminal_table_escapes_markup_and_control_characters(table, tmp_path):
    output = run_in_terminal("scan", "a.jsonl", "--key", "host", directory=tmp_path)
    assert rb'=1+1 [bold]\x1b[2J"\n' in output
    assert b"@cpu is 99, expected" in output
    assert b"\x1b[2J" not in output


def test_a_saved_model_skips_warm_up_in_a_later_scan(table, tmp_path):
    run_command("scan", "--save-model", "m", directory=tmp_path, stdin=table[:299].write_ndjson().encode())
    process = run_command("scan", "-", "--model", "m", directory=tmp_path, stdin=table[299:].write_ndjson().encode())
    assert [alert["row"] for alert in parse_json_lines(process.stdout)] == [1]


def test_topic_settings_apply_to_files_and_flags_override_them(table, tmp_path):
    (tmp_path / "w.toml").write_text('[topics.cpu]\nkey = "ts"\nignore = "absent"\n')
    assert "400 keys" in run_command("scan", "a.jsonl", "--config", "w.toml", directory=tmp_path).stderr
    assert "1 key:" in run_command("scan", "a.jsonl", "--config", "w.toml", "--key", "host", directory=tmp_path).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "cannot read absent.csv"),
        (["a.jsonl", "-o", "a.jsonl"], "will not write to a.jsonl"),
        (["a.jsonl", "-o", "o.txt"], "must end in .jsonl, .csv or .parquet"),
        (["a.jsonl", "--save-model", "absent/m"], "directory does not exist"),
        (["a.jsonl", "--set", "alhpa=1"], "did you mean 'alpha'"),
        (["a.jsonl", "--incidents", "-o", "o.txt"], "must end in .jsonl, .csv or .parquet"),
        (["a.jsonl", "--incidents", "--all"], "either --all or --incidents"),
        (["a.jsonl", "--since", "5"], "are for a topic"),
        ([], "holds no records"),
    ],
)
def test_an_error_prints_one_line_and_exits_with_1(table, tmp_path, arguments, message):
    process = run_command("scan", *arguments, directory=tmp_path)
    assert (process.returncode, process.stdout) == (1, b"")
    assert message in process.stderr.splitlines()[-1]


def test_scan_and_init_on_a_topic_create_no_topic_or_group(table, tmp_path, bootstrap):
    topic, admin = f"backtest-{uuid4().hex}", KafkaAdminClient(bootstrap_servers=bootstrap)
    admin.create_topics([NewTopic(topic, 1, 1)])
    producer, start = KafkaProducer(bootstrap_servers=bootstrap), int(time.time()) - 1000
    for row, line in enumerate(table.drop("host").write_ndjson().encode().splitlines()):
        producer.send(topic, line, b"web", timestamp_ms=(start + row) * 1000)
    producer.close()

    output = run_command(
        "init", "--brokers", bootstrap, "--input", topic, "--set", f"group={topic}", directory=tmp_path
    ).stdout
    assert b"the message key, such as web" in output
    since = datetime.fromtimestamp(start + 100, UTC).isoformat()
    process = run_command(
        "scan", "--config", "windthrow.toml", "--since", since, "--until", 350, "--all", directory=tmp_path
    )
    rows = parse_json_lines(process.stdout)
    expected = scan(table[100:350].with_columns(host=pl.lit("web")), key="host")
    assert [row["p_value"] for row in rows] == expected["p_value"].to_list()
    assert rows[200]["source"] == {"topic": topic, "partition": 0, "offset": 300}
    assert [name for name in admin.list_topics() if topic in name] == [topic]
    assert topic not in str(admin.list_groups())
    admin.delete_topics([topic])
    admin.close()

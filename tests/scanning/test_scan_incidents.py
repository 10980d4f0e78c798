import gc
import weakref
from datetime import datetime, timedelta

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal

from tests.cli.runner import parse_json_lines, run_command, run_in_terminal
from windthrow import Detector, scan, scan_incidents
from windthrow.errors import InputError, SettingsError
from windthrow.inputs.files import frames
from windthrow.inputs.sources.reader import read_source
from windthrow.scanning.incident_table import IncidentCollector
from windthrow.scanning.scan import score_chunks
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.loading import Settings
from windthrow.settings.severity import SEVERITIES
from windthrow.stream.verdicts import format_incident_id, get_severity_level

DETECTOR_SETTINGS = {"resolve_after": 10, "new_normal_after": 50}
SETTINGS = {"key": "host", **DETECTOR_SETTINGS}
ARGUMENTS = ["--incidents", "--key", "host", *(f"--set={name}={value}" for name, value in DETECTOR_SETTINGS.items())]
UNSAFE_KEY = '=1+1 [bold]\x1b[2J"\n'
HOSTS, STEP_COUNT, START = ["spike", "shift", UNSAFE_KEY, "healthy"], 1000, datetime(2024, 1, 1)


def get_time(step):
    return START + timedelta(minutes=step)


@pytest.fixture(scope="module")
def table():
    """A short spike, a permanent shift that opens earlier and resolves later, and a spike in the last records."""
    values = np.random.default_rng(0).uniform(49, 51, (STEP_COUNT, len(HOSTS), 2))
    values[905:908, 0, 0] = values[900:, 1, 1] = values[-3:, 2, 0] = 1000
    times = [get_time(step) for step in range(STEP_COUNT) for _ in HOSTS]
    columns = {"time": times, "host": HOSTS * STEP_COUNT, "cpu": values[..., 0].ravel(), "io": values[..., 1].ravel()}
    return pl.DataFrame(columns)


@pytest.fixture(scope="module")
def incidents(table):
    return scan_incidents(table, **SETTINGS)


@pytest.fixture
def input_directory(table, tmp_path):
    table.write_parquet(tmp_path / "input.parquet")
    return tmp_path


def test_each_fault_is_one_row_in_opening_order(incidents):
    assert incidents.columns == [
        *("incident", "key", "kind", "field", "severity"),
        *("opened_at", "resolved_at", "resolution", "notified"),
    ]
    assert incidents.select("key", "kind", "field", "opened_at", "resolution", "notified").rows() == [
        ("shift", "anomaly", "io", get_time(900), "new_normal", True),
        ("spike", "anomaly", "cpu", get_time(905), "recovered", True),
        (UNSAFE_KEY, "anomaly", "cpu", get_time(997), None, True),
    ]
    assert incidents["resolved_at"].is_null().to_list() == [False, False, True]


def test_rows_match_the_detectors_events(table, incidents):
    detector = Detector(**DETECTOR_SETTINGS)
    events = detector.process(table.select("cpu", "io"), table["host"].to_list(), table["time"].to_numpy()).events
    opened_ids = [format_incident_id(event.incident.id) for event in events if event.status == "opened"]
    resolutions = {
        format_incident_id(incident.id): (table["time"][row], reason, get_severity_level(incident.peak_severity))
        for row, status, reason, incident in events
        if status == "resolved"
    }
    resolved_rows = incidents.drop_nulls("resolution").select("incident", "resolved_at", "resolution", "severity")
    assert incidents["incident"].to_list() == opened_ids
    assert {row[0]: row[1:] for row in resolved_rows.rows()} == resolutions


@pytest.mark.parametrize("seed", range(3))
def test_rows_summarise_the_alerts_of_scan_in_chunks_of_any_size(table, seed, monkeypatch):
    rng = np.random.default_rng(seed)
    spikes = (rng.random(len(table)) < 0.01) * 10 ** rng.uniform(0.5, 4, len(table))
    table = table.with_columns(pl.col("cpu") + spikes)
    alerts = scan(table, **SETTINGS).filter("alert")
    peak_severity = pl.col("severity").cast(pl.Enum(SEVERITIES)).max().cast(pl.String)
    expected = alerts.group_by("incident", "key", maintain_order=True).agg(peak_severity, opened_at=pl.first("time"))
    monkeypatch.setattr(frames, "_CHUNK_ROWS", int(rng.integers(20, 200)))
    assert len(expected) > 3
    assert_frame_equal(scan_incidents(table, **SETTINGS).select(expected.columns), expected)


@pytest.mark.parametrize("feed_severity", SEVERITIES)
def test_notified_is_true_from_feed_severity_upwards(table, feed_severity):
    """The peaks grow slowly, so that the incidents have different severities."""
    peaks = np.zeros(len(table))
    peaks[1003:2700:100] = np.geomspace(1.5, 1000, 17)
    result = scan_incidents(table.with_columns(pl.col("cpu") + peaks), feed_severity=feed_severity, **SETTINGS)
    selected_severities = ["low", "medium", "high", "critical"][SEVERITIES.index(feed_severity) :]
    assert result["severity"].n_unique() > 1
    assert result["notified"].to_list() == result["severity"].is_in(selected_severities).to_list()


def test_incidents_that_are_open_in_a_loaded_model_are_included(table, incidents, tmp_path):
    earlier, later = table.filter(pl.col("time") < get_time(907)), table.filter(pl.col("time") >= get_time(907))
    still_open = scan_incidents(earlier, save_model=tmp_path / "model", **SETTINGS)
    assert still_open.select("incident", "resolution").rows() == [(id_, None) for id_ in incidents["incident"][:2]]
    assert_frame_equal(scan_incidents(later, model=tmp_path / "model", key="host"), incidents)
    assert_frame_equal(scan_incidents(later.filter(host="healthy"), model=tmp_path / "model", key="host"), still_open)


def test_times_have_the_zone_of_scans_time_column(table, incidents):
    times = pl.col("opened_at", "resolved_at").dt.replace_time_zone("Asia/Tokyo")
    zoned = table.with_columns(pl.col("time").dt.replace_time_zone("Asia/Tokyo"))
    for result in (scan_incidents(zoned, **SETTINGS), scan_incidents(table, timezone="Asia/Tokyo", **SETTINGS)):
        assert_frame_equal(result.select("opened_at", "resolved_at"), incidents.select(times))


def test_key_and_times_are_null_for_records_without_them(table):
    result = scan_incidents(table.filter(host="spike").select("cpu"), **DETECTOR_SETTINGS)
    assert result.select("key", "opened_at", "resolved_at", "resolution").rows() == [(None, None, None, "recovered")]


def test_input_without_incidents_gives_an_empty_frame_with_the_same_schema(table, incidents):
    for frame in (table[:0], table.filter(host="healthy")):
        assert_frame_equal(scan_incidents(frame, **SETTINGS), incidents.clear())


def test_a_restart_on_late_disorder_does_not_repeat_incidents(table, incidents, monkeypatch, caplog):
    monkeypatch.setattr(frames, "_CHUNK_ROWS", 100)
    assert_frame_equal(scan_incidents(pl.concat([table[2000:], table[:2000]]), **SETTINGS), incidents)
    assert "scanned again" in caplog.text


def test_the_collector_retains_no_chunk(table, monkeypatch):
    monkeypatch.setattr(frames, "_CHUNK_ROWS", 500)
    settings, detector, references = Settings(**SETTINGS), Detector(**DETECTOR_SETTINGS), []
    collector = IncidentCollector(detector, settings)
    for scored in score_chunks(read_source(table, settings), detector, ScanCounts()):
        collector.add_chunk(scored)
        references += [weakref.ref(scored.verdicts), weakref.ref(scored.batch.cell_values)]
    del scored
    gc.collect()
    assert [reference() for reference in references] == [None] * 16
    assert len(collector.build_frame()) == 3


def test_invalid_arguments_raise_as_in_scan(table):
    with pytest.raises(SettingsError, match="did you mean 'feed_severity'"):
        scan_incidents(table, feed_severty="high")
    with pytest.raises(InputError, match="No such file"):
        scan_incidents("absent.csv")


@pytest.mark.parametrize("name", ["out.jsonl", "out.csv", "out.parquet"])
def test_the_command_writes_each_file_type_in_utc(incidents, input_directory, name):
    process = run_command("scan", "input.parquet", *ARGUMENTS, "-o", name, directory=input_directory)
    expected = incidents.with_columns(pl.col("opened_at", "resolved_at").dt.replace_time_zone("UTC"))
    if name == "out.parquet":
        actual = pl.read_parquet(input_directory / name)
    else:
        actual = (pl.read_csv if name == "out.csv" else pl.read_ndjson)(input_directory / name, schema=expected.schema)
    if name == "out.csv":
        expected = expected.with_columns(pl.col("key").replace(UNSAFE_KEY, "'" + UNSAFE_KEY))
    assert (process.returncode, process.stdout) == (0, b"")
    assert_frame_equal(actual, expected)


def test_the_command_reads_and_writes_pipes(table, incidents, tmp_path):
    process = run_command("scan", *ARGUMENTS, directory=tmp_path, stdin=table.write_ndjson().encode())
    expected = incidents.with_columns(pl.col("opened_at", "resolved_at").dt.to_string("%Y-%m-%dT%H:%M:%SZ"))
    assert parse_json_lines(process.stdout) == expected.to_dicts()


def test_the_command_prints_an_escaped_table_on_a_terminal(incidents, input_directory):
    output = run_in_terminal("scan", "input.parquet", *ARGUMENTS, directory=input_directory).decode()
    incident_id, severity = incidents.select("incident", "severity").row(-1)
    expected_line = rf'{incident_id[:8]} 2024-01-01 16:37:00 open {severity} yes =1+1 [bold]\x1b[2J"\n cpu'
    assert "incident opened (UTC) resolved (UTC) status severity notified key field" in " ".join(output.split())
    assert expected_line in " ".join(output.split())
    assert "\x1b[2J" not in output

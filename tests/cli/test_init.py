import tomllib

import numpy as np
import polars as pl
import pytest

from tests.cli.runner import parse_json_lines, run_command
from tests.inputs import producers
from tests.inputs.producers import SPIKE_ROWS, make_readings
from tests.inputs.registry_server import run_registry
from windthrow.cli.settings_template import render_settings_file
from windthrow.inputs.format_detection import detect_format
from windthrow.inputs.sources.reader import read_first_file_messages, read_source
from windthrow.scanning.input_profile import InputProfile, profile_input
from windthrow.settings.inputs import InputSettings
from windthrow.settings.loading import Settings, load_settings
from windthrow.stream.detector import Detector


@pytest.fixture(scope="module")
def registry():
    with run_registry() as server:
        yield server


def write_input(directory, producer, registry, record_count=2000):
    (directory / "data").write_bytes(producers.encode_file(producer, producer(make_readings(record_count), registry)))


@pytest.mark.parametrize("producer", producers.PRODUCERS, ids=lambda producer: producer.__name__)
def test_each_format_is_detected_in_messages_and_in_a_file(producer, registry, tmp_path):
    write_input(tmp_path, producer, registry, 3)
    file_format = detect_format(read_first_file_messages(str(tmp_path / "data"), InputSettings()))
    assert detect_format([None, *producer(make_readings(3), registry)]) == producers.PRODUCERS[producer][0]
    assert file_format == producers.PRODUCERS[producer][0]


@pytest.mark.parametrize("settings", [{}, {"stride": "1h", "memory": "30d"}, {"window": 4096, "calibration": "split"}])
def test_the_estimated_key_size_equals_that_of_a_key_with_a_long_history(settings):
    values = np.random.default_rng(0).normal(size=(10_000, 2))
    detector, sample = Detector(**settings), pl.DataFrame(values[:10], ["x", "y"])
    detector.process(values, times=np.arange(len(values)).astype("datetime64[h]"))
    scan_settings = Settings.from_mapping(settings)
    profile = profile_input(read_source(sample, scan_settings), scan_settings)
    assert profile.bytes_per_key == detector.count_keys().bytes


def test_a_scan_with_the_written_settings_finds_the_anomalies(registry, tmp_path):
    write_input(tmp_path, producers.encode_influx, registry)
    stdout = run_command("init", "data", directory=tmp_path).stdout.decode()
    for expected_text in (
        "format  influx",
        'such as m{host="a"}',
        "time    the format's own",
        "load  gauge",
        "kB for a warm key",
    ):
        assert expected_text in stdout
    assert tomllib.loads((tmp_path / "windthrow.toml").read_text()) == {"format": "influx"}
    alerts = parse_json_lines(run_command("scan", "data", "--config", "windthrow.toml", directory=tmp_path).stdout)
    assert [alert["row"] for alert in alerts] == SPIKE_ROWS


def test_a_key_is_suggested_but_not_set(tmp_path):
    (tmp_path / "a.csv").write_text(
        'when,"ho""st",x\n' + "".join(f"2024-01-01 10:00,{'ab'[i % 2]},{i % 7}\n" for i in range(200))
    )
    stdout = run_command("init", "a.csv", "--ignore", "x", directory=tmp_path).stdout.decode()
    assert '--key could be ho"st (2 values)' in stdout
    assert "time    when" in stdout
    toml_text = (tmp_path / "windthrow.toml").read_text()
    assert tomllib.loads(toml_text) == {"ignore": ["x"]}
    assert tomllib.loads(toml_text.replace("# key", "key"))["key"] == ['ho"st']


def test_the_registry_url_is_required_and_its_password_is_not_written(registry, tmp_path):
    write_input(tmp_path, producers.encode_registry_avro, registry, 100)
    assert "schema_registry=URL" in run_command("init", "data", directory=tmp_path).stderr
    run_command(
        "init",
        "data",
        "--set",
        f"schema_registry={registry.url}",
        "--set",
        "schema_registry_password=hunter2",
        directory=tmp_path,
    )
    toml_text = (tmp_path / "windthrow.toml").read_text()
    assert tomllib.loads(toml_text) == {"format": "schema-registry", "schema_registry": registry.url}
    assert "hunter2" not in toml_text


def test_an_existing_file_is_not_overwritten(tmp_path):
    (tmp_path / "a.csv").write_text("x\n1\n")
    (tmp_path / "windthrow.toml").write_text("mine")
    assert "exists already" in run_command("init", "a.csv", directory=tmp_path).stderr
    assert (tmp_path / "windthrow.toml").read_text() == "mine"


@pytest.mark.parametrize(
    "secrets",
    [{}, {"alertmanager": "http://user:hunter2@localhost:9093"}, {"kafka": {"sasl.password": "hunter2"}}],
)
def test_the_settings_file_round_trips_all_settings_except_secrets(tmp_path, secrets):
    public_settings = {
        "unnest": "items",
        "key": ['a"\x7f\n', "é"],
        "rules": [{"mute": True}],
        "feed_labels": {"team": "db"},
    }
    toml_text = render_settings_file(
        "a\nb", InputProfile(field_kinds={"items.0.x": "gauge"}), Settings.from_mapping(public_settings | secrets)
    )
    (tmp_path / "windthrow.toml").write_text(toml_text, encoding="utf-8")
    assert load_settings(tmp_path / "windthrow.toml") == Settings.from_mapping(public_settings)
    assert "hunter2" not in toml_text
    assert all(f"WINDTHROW_{name.upper()}" in toml_text for name in secrets)

import json

import numpy as np
import polars as pl
import pytest
from typer.testing import CliRunner

from windthrow import Detector
from windthrow.cli.app import app
from windthrow.errors import WindthrowError
from windthrow.evaluation.sampled_table import read_table
from windthrow.inputs.sources.reader import read_source
from windthrow.methods import QuartileFences
from windthrow.methods.registry import METHODS
from windthrow.settings.inputs import InputSettings
from windthrow.settings.loading import load_settings

TRUTH = np.arange(400) % 25 == 24
VALUES = np.random.default_rng(0).normal(size=(400, 2)) + 7 * TRUTH[:, None]
FRAME = pl.DataFrame(
    {
        "cpu": VALUES[:, 0],
        "disk": VALUES[:, 1],
        "bad": TRUTH,
        "verdict": np.where(TRUTH, "fault", "ok"),
        "grade": np.where(TRUTH, "fault", np.resize(["ok", "fine", ""], 400)),
    }
)
VALUE_FIELDS = ("--fields", "cpu,disk")


@pytest.fixture
def input_path(tmp_path):
    FRAME.write_csv(tmp_path / "input.csv")
    return tmp_path / "input.csv"


def run_compare(*arguments):
    result = CliRunner().invoke(app, ["compare", *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def run_compare_json(*arguments):
    return json.loads(run_compare(*arguments, "--json"))


def test_counts_overlap_and_metrics_match_the_estimators(input_path):
    result = run_compare_json(input_path, "--label", "bad", *VALUE_FIELDS)
    fences, flagged = result["methods"]["quartile_fences"], QuartileFences().fit_predict(VALUES) == -1
    assert (result["fields"], list(result["methods"])) == (["cpu", "disk"], [*METHODS, "ensemble"])
    assert (fences["flagged"], fences["precision"], fences["recall"]) == (flagged.sum(), TRUTH[flagged].mean(), 1)
    assert fences["overlap"]["gaussian_mixture"] == TRUTH.sum() / flagged.sum()


def test_tables_show_metrics_only_with_labels(input_path):
    unlabelled, labelled = (
        run_compare(input_path, *VALUE_FIELDS, "--method", "IV,x", *label_arguments)
        for label_arguments in ([], ["--label", "bad"])
    )
    assert unlabelled.splitlines()[3].split() == ["1", "gaussian_mixture", "(IV)", "16", "4.0%"]
    assert labelled.splitlines()[3].split()[5:] == ["1.00"] * 5


@pytest.mark.parametrize(
    ("label_arguments", "normal_count"),
    [
        (["bad", "--anomaly", "true"], 384),
        (["verdict"], 384),
        (["grade", "--anomaly", "fault"], 256),
        (["grade", "--normal", "ok", "--normal", "fine"], 256),
        (["grade", "--normal", "ok", "--anomaly", "fault"], 128),
    ],
)
def test_label_options_select_the_anomalies(input_path, label_arguments, normal_count):
    metrics = run_compare_json(input_path, *VALUE_FIELDS, "--method", "IV", "--label", *label_arguments)["methods"][
        "gaussian_mixture"
    ]
    assert (metrics["TP"], metrics["TN"]) == (16, normal_count)


def test_the_written_ensemble_runs_in_the_stream(input_path, tmp_path):
    ensemble = run_compare_json(
        input_path, *VALUE_FIELDS, "--combine", "top_mean", "--write-settings", tmp_path / "best.toml"
    )["ensemble"]
    settings = load_settings(tmp_path / "best.toml")
    assert (list(settings.members), settings.combine) == (ensemble["members"], "top_mean")
    values = np.vstack([VALUES[~TRUTH], [[20, 20]]])
    assert Detector.from_settings(settings).process(values).p_value[-1] < 0.02


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--label", "nothing"], "nothing"),
        (["--label", "grade"], "--anomaly or --normal"),
        (["--label", "verdict", "--anomaly", "faulty"], "'ok', 'fault'"),
        (["--label", "verdict", "--anomaly", "ok", "--anomaly", "fault"], "some of each"),
        (["--select", "labels"], "need --label"),
        (["--method", "XI"], "no method 'xi'"),
        (["--write-settings", __file__], "exists already"),
    ],
)
def test_invalid_options_raise_with_the_cause(input_path, arguments, message):
    with pytest.raises(WindthrowError, match=message):
        run_compare(input_path, *arguments)


@pytest.mark.parametrize("text", ["x\n1\n", "x,y\n5,5\n5,5\n5,5\n"])
def test_tiny_and_constant_files_have_no_outliers(tmp_path, text):
    (tmp_path / "tiny.csv").write_text(text)
    assert {method["flagged"] for method in run_compare_json(tmp_path / "tiny.csv")["methods"].values()} == {0}


@pytest.mark.parametrize("text", ["", "x,y\n", "x,y\n,\n,\n"])
def test_empty_files_are_rejected(tmp_path, text):
    (tmp_path / "empty.csv").write_text(text)
    with pytest.raises(WindthrowError):
        run_compare(tmp_path / "empty.csv")


def test_identifiers_are_excluded_and_categories_and_stray_text_are_encoded(tmp_path):
    lines = [f"{n},u{n},{'abbb'[n % 4]},{'oops' if n == 2 else n % 5}" for n in range(100)]
    (tmp_path / "mixed.csv").write_text("\n".join(["number,user,kind,load", *lines]))
    table = read_table(read_source(tmp_path / "mixed.csv", InputSettings()), None, 1000, 0)
    assert sorted(table.fields) == ["kind", "load"]
    columns = dict(zip(table.fields, table.data[:4].T.tolist(), strict=True))
    assert columns["kind"] == [1, 0, 0, 0]
    assert columns["load"] == pytest.approx([0, 1, np.nan, 3], nan_ok=True)


def test_a_long_input_is_sampled_uniformly_with_its_labels_and_late_fields():
    positions = np.arange(30_000) / 2
    frames = [pl.DataFrame({"x": part, "label": np.where(part % 1, "odd", "even")}) for part in np.split(positions, 3)]
    frames[2] = frames[2].with_columns(late=-pl.col("x"))
    table = read_table(read_source(frames, InputSettings()), "label", 900, 0)
    x, late = table.data.T
    assert (len(x), table.rows_read) == (900, 30_000)
    assert np.bincount((x // 5000).astype(int)) == pytest.approx([300] * 3, abs=50)
    assert table.labels == np.where(x % 1, "odd", "even").tolist()
    assert np.array_equal(late, np.where(x >= 10_000, -x, np.nan), equal_nan=True)

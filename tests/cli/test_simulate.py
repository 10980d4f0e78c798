import polars as pl
import pytest
from typer.testing import CliRunner

from windthrow.cli.app import app
from windthrow.errors import WindthrowError

SMALL_STUDY = ["simulate", "--size", "100", "--share", "0.1", "--replications", "12"]


def run_simulate(*arguments):
    result = CliRunner().invoke(app, [*SMALL_STUDY, *map(str, arguments)], catch_exceptions=False)
    assert result.exit_code == 0
    return result.stdout


def test_simulate_prints_and_writes_tables_and_heat_maps(tmp_path):
    stdout = run_simulate("--scenario", "a1", "--scenario", "B3", "-o", tmp_path / "study")
    measures = pl.read_csv(tmp_path / "study/measures.csv")
    assert measures.height == 2 * 11 * 10
    assert pl.read_csv(tmp_path / "study/wilcoxon_holm.csv").height == 2 * 4 * 55
    mean, deviation = measures.filter(scenario="A1", method="IX", measure="FP").select("mean", "sd").row(0)
    assert f"{mean:.2f} ({deviation:.2f})" in stdout
    assert (tmp_path / "study/A1_100_10.png").read_bytes().startswith(b"\x89PNG")
    assert stdout.endswith(run_simulate("--scenario", "B3"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [(["--scenario", "C1"], "A1, A2"), (["--share", 5], "below 0.5"), (["-o", __file__], "cannot write")],
)
def test_invalid_options_raise_with_the_cause(arguments, message):
    with pytest.raises(WindthrowError, match=message):
        run_simulate(*arguments)

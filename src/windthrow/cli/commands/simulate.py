"""`windthrow simulate`: the simulation study of methods I to X."""

import logging
from importlib.util import find_spec
from itertools import product
from pathlib import Path
from typing import Annotated, Literal

import typer
lazy from rich.text import Text

from windthrow.cli.stderr_logging import configure_logging
from windthrow.errors import InputError, SettingsError
lazy from windthrow.cli.rendering import format_metric, print_table, show_progress
lazy from windthrow.evaluation import simulation_report
lazy from windthrow.evaluation.simulation import SCENARIOS, Case, run_case
lazy from windthrow.evaluation.simulation_report import NUMERALS, SIGNIFICANCE_LEVEL, CaseReport
lazy from windthrow.methods.metrics import METRIC_NAMES

# The study uses 1,000 of each. At these limits, the results of one case take 90 MB.
_MAX_ROWS, _MAX_REPLICATIONS = 1_000_000, 100_000

log = logging.getLogger("windthrow.simulate")


def run_command(
    scenarios: Annotated[
        list[str] | None, typer.Option("--scenario", metavar="A1..B3", help="[default: all six]")
    ] = None,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--size", metavar="N", min=10, max=_MAX_ROWS, help="Values in a sample. [default: 100, 1000]"),
    ] = None,
    shares: Annotated[
        list[float] | None, typer.Option("--share", metavar="P", help="The share of outliers. [default: 0.05, 0.1]")
    ] = None,
    replications: Annotated[
        int, typer.Option(metavar="N", min=2, max=_MAX_REPLICATIONS, help="Samples for each case.")
    ] = 1000,
    tested: Annotated[
        Literal["all", "minority"], typer.Option(help="The rows that II and III test; the paper's Table 1 has all.")
    ] = "all",
    measure: Annotated[
        Literal["accuracy", "precision", "recall", "F1"], typer.Option(help="The metric whose heat map is printed.")
    ] = "F1",
    seed: Annotated[int, typer.Option(metavar="N", min=0, help="Seeds the samples and the methods.")] = 0,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="DIR", help="Also write CSV tables and PNG heat maps.")
    ] = None,
) -> None:
    """Compare methods I to X on simulated mixtures. The whole study takes some minutes."""
    configure_logging()
    scenarios = [name.upper() for name in scenarios or SCENARIOS]
    if unknown := set(scenarios) - SCENARIOS.keys():
        raise SettingsError(f"there is no scenario {min(unknown)!r}; there are {', '.join(SCENARIOS)}")
    if not all(0 < share < 0.5 for share in shares or ()):
        raise SettingsError("--share must be above 0 and below 0.5, as in 0.05 for 5%")
    has_matplotlib = find_spec("matplotlib") is not None
    if output and not has_matplotlib:
        log.warning("the heat maps are written as CSV only; for PNG files, install windthrow[plots]")
    cases = [Case(*parts) for parts in dict.fromkeys(product(scenarios, sizes or (100, 1000), shares or (0.05, 0.1)))]
    reports = []
    try:
        if output:
            output.mkdir(parents=True, exist_ok=True)
        for number, case in enumerate(cases, 1):
            with show_progress(f"{case} ({number} of {len(cases)})", replications) as on_step:
                reports.append(CaseReport.from_results(case, run_case(case, replications, seed, tested, on_step)))
            _print_report(reports[-1], measure)
            if output:
                simulation_report.write_tables(reports, output)
            if output and has_matplotlib:
                simulation_report.draw_heat_map(reports[-1], output)
    except OSError as error:
        raise InputError(f"cannot write to {output}: {error.strerror or error}") from None


def _print_report(report: CaseReport, metric: str) -> None:
    metric_rows = [
        [numeral, *map("{} ({})".format, map(format_metric, means), map(format_metric, deviations), strict=True)]
        for numeral, means, deviations in zip(NUMERALS, report.means, report.deviations, strict=True)
    ]
    print_table(f"{report.case}: mean (standard deviation)", ["", *METRIC_NAMES], metric_rows)
    p_value_rows: list[list[str | Text]] = [
        [numeral, *map(_format_p_value, row)] for numeral, row in zip(NUMERALS, report.p_values[metric], strict=True)
    ]
    print_table(f"Differences in {metric}: Wilcoxon p-values with Holm's correction", ["", *NUMERALS], p_value_rows)


def _format_p_value(p_value: float) -> Text:
    if p_value < 0.001:
        return Text("<.001", "white on blue")
    return Text(format_metric(p_value, ".3f"), "black on cyan" if p_value < SIGNIFICANCE_LEVEL else "")

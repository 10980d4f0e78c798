"""Summarises the simulation's results, and writes them as CSV tables and heat maps."""

from pathlib import Path
from typing import NamedTuple, Self

import numpy as np
import polars as pl
lazy from matplotlib.colors import LogNorm
lazy from matplotlib.figure import Figure

from windthrow.evaluation.significance import compute_pairwise_p_values
from windthrow.evaluation.simulation import Case
from windthrow.methods.metrics import METRIC_NAMES
from windthrow.methods.registry import ROMAN_NUMERALS

NUMERALS = list(ROMAN_NUMERALS.values())
SIGNIFICANCE_LEVEL = 0.05
_TESTED_METRICS = {name: METRIC_NAMES.index(name) for name in ("accuracy", "precision", "recall", "F1")}
_MIN_PLOTTED_P_VALUE = 1e-4


class CaseReport(NamedTuple):
    case: Case
    means: np.ndarray
    """By method and metric, over the replications in which the metric is defined."""
    deviations: np.ndarray
    p_values: dict[str, np.ndarray]
    """For each tested metric, the adjusted p-value of each pair of methods."""

    @classmethod
    def from_results(cls, case: Case, results: np.ndarray) -> Self:
        masked = np.ma.masked_invalid(results)
        p_values = {name: compute_pairwise_p_values(results[:, :, index]) for name, index in _TESTED_METRICS.items()}
        return cls(case, masked.mean(axis=0).filled(np.nan), masked.std(axis=0, ddof=1).filled(np.nan), p_values)


def write_tables(reports: list[CaseReport], output_directory: Path) -> None:
    metric_rows = [
        (*report.case, NUMERALS[method], METRIC_NAMES[metric], mean, report.deviations[method, metric])
        for report in reports
        for (method, metric), mean in np.ndenumerate(report.means)
    ]
    test_rows = [
        (*report.case, metric, NUMERALS[first], NUMERALS[second], p_value)
        for report in reports
        for metric, matrix in report.p_values.items()
        for (first, second), p_value in np.ndenumerate(matrix)
        if first < second
    ]
    metrics = pl.DataFrame(metric_rows, [*Case._fields, "method", "measure", "mean", "sd"], orient="row")
    tests = pl.DataFrame(test_rows, [*Case._fields, "measure", "method", "against", "p_value"], orient="row")
    metrics.fill_nan(None).write_csv(output_directory / "measures.csv")
    tests.write_csv(output_directory / "wilcoxon_holm.csv")


def draw_heat_map(report: CaseReport, output_directory: Path) -> None:
    figure, norm = Figure((12, 10.5), layout="constrained"), LogNorm(_MIN_PLOTTED_P_VALUE, 1)
    figure.suptitle(f"{report.case}: Wilcoxon p-values with Holm's correction (* below {SIGNIFICANCE_LEVEL})")
    panels = figure.subplots(2, 2)
    for axes, (metric, matrix) in zip(panels.flat, report.p_values.items(), strict=True):
        image = axes.imshow(np.maximum(matrix, _MIN_PLOTTED_P_VALUE), cmap="Blues_r", norm=norm)
        axes.set_xticks(range(len(NUMERALS)), NUMERALS)
        axes.set_yticks(range(len(NUMERALS)), NUMERALS)
        axes.set_title(metric)
        for (row, column), p_value in np.ndenumerate(matrix):
            if row != column:
                text = "*" if p_value < SIGNIFICANCE_LEVEL else f"{p_value:.2f}"
                colour = "white" if p_value < 0.005 else "black"
                axes.text(column, row, text, color=colour, ha="center", va="center", fontsize=8)
    figure.colorbar(image, ax=panels, shrink=0.5)
    scenario, size, share = report.case
    figure.savefig(output_directory / f"{scenario}_{size}_{share * 100:g}.png", dpi=90)

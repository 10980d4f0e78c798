"""A scan's terminal output: the tables of alerts and incidents, the progress bar and the summary."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import polars as pl
from rich.cells import cell_len
from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn
from rich.text import Text

from windthrow.cli.rendering import SEVERITY_COLOURS
from windthrow.inputs.text import escape_unprintable
from windthrow.outputs.formatting import format_count, format_explanation
from windthrow.outputs.records import FieldEvidence
from windthrow.outputs.scored_chunk import RESULT_SCHEMA, ScoredChunk
from windthrow.outputs.writers import Writer
from windthrow.scanning.scan_counts import ScanCounts

_MAX_COLUMN_WIDTH = 48  # a longer cell is printed in full, and shifts only its own row
_FORMATTED_TIMES = pl.col(RESULT_SCHEMA["time"]).dt.to_string("%F %T")


class AlertTable:
    """Prints rows incrementally. The first chunk that has rows sets the column widths."""

    def __init__(self, every_row: bool) -> None:
        self._every_row = every_row
        self._widths: dict[str, int] = {}

    def print_chunk(self, scored: ScoredChunk) -> None:
        evidence = map(scored.get_evidence, np.flatnonzero(scored.verdicts.alert).tolist())
        frame = scored.build_frame(only_alerts=not self._every_row).with_columns(_FORMATTED_TIMES)
        rows = [_format_alert(row, next(evidence) if row["alert"] else []) for row in frame.iter_rows(named=True)]
        if not rows:
            return
        if is_first_chunk := not self._widths:
            self._widths = _measure_columns(rows, optional_names=("key", "time (UTC)"))
            self._widths |= {"row": self._widths["row"] + 2, "p-value": 7, "severity": 8, "incident": 8, "why": 0}
        _print_rows(rows, self._widths, include_header=is_first_chunk)


def print_incident_table(incidents: pl.DataFrame) -> None:
    if rows := list(map(_format_incident, incidents.with_columns(_FORMATTED_TIMES).iter_rows(named=True))):
        widths = _measure_columns(rows, optional_names=("opened (UTC)", "resolved (UTC)", "key"))
        _print_rows(rows, widths, include_header=True)


def _measure_columns(rows: list[dict[str, str]], optional_names: tuple[str, ...]) -> dict[str, int]:
    """Return each column's width. A column in `optional_names` is omitted if it is empty in all rows."""
    names = [name for name in rows[0] if name not in optional_names or any(row[name] for row in rows)]
    return {name: max(len(name), *(cell_len(row[name]) for row in rows)) for name in names}


def _print_rows(rows: list[dict[str, str]], widths: dict[str, int], include_header: bool) -> None:
    def format_line(cells: dict[str, str], style: str) -> Text:
        padded_cells = (
            cells[name] + " " * (min(width, _MAX_COLUMN_WIDTH) - cell_len(cells[name]))
            for name, width in widths.items()
        )
        return Text("  ".join(padded_cells).rstrip(), style)

    lines = [format_line({name: name for name in widths}, "bold")] if include_header else []
    lines += [format_line(row, SEVERITY_COLOURS.get(row["severity"], "")) for row in rows]
    console = Console(file=sys.__stdout__, soft_wrap=True)
    with console.capture() as captured:
        console.print(Text("\n").join(lines))
    # An active progress bar replaces `sys.stdout` with a proxy, which must not be flushed.
    print(captured.get(), end="", flush=sys.stdout is sys.__stdout__)


def _format_incident(row: dict[str, Any]) -> dict[str, str]:
    return {
        "incident": row["incident"][:8],
        "opened (UTC)": row["opened_at"] or "",
        "resolved (UTC)": row["resolved_at"] or "",
        "status": row["resolution"] or "open",
        "severity": row["severity"],
        "notified": "yes" if row["notified"] else "no",
        "key": escape_unprintable(row["key"] or ""),
        "field": escape_unprintable(row["field"] or ""),
    }


def _format_alert(row: dict[str, Any], evidence: list[FieldEvidence]) -> dict[str, str]:
    return {
        "row": str(row["row"]),
        "time (UTC)": row["time"] or "",
        "key": escape_unprintable(row["key"] or ""),
        "p-value": "" if row["p_value"] is None else f"{row['p_value']:.2g}",
        "severity": row["severity"] or "",
        "incident": (row["incident"] or "")[:8],
        "why": escape_unprintable(format_explanation(evidence)),
    }


@contextmanager
def show_scan_progress(counts: ScanCounts) -> Iterator[Writer]:
    """Draws on standard error, and only if that is a terminal."""
    columns = (BarColumn(), TaskProgressColumn(), TextColumn("{task.description}"), TimeRemainingColumn())
    console = Console(stderr=True, soft_wrap=True)
    with Progress(
        *columns, console=console, transient=True, disable=not sys.stderr.isatty(), redirect_stdout=sys.stdout.isatty()
    ) as bar:
        task = bar.add_task("", total=None)

        def update_bar(scored: ScoredChunk) -> None:
            progress, description = scored.chunk.progress, f"{counts.input_rows:,} records, {counts.alerts:,} alerts"
            bar.update(task, description=description, completed=progress, total=None if progress is None else 1)

        yield update_bar


def format_summary(counts: ScanCounts, key_count: int) -> str:
    outcome = format_count(counts.alerts, "alert")
    outcome += f" in {format_count(counts.incidents, 'incident')}" if counts.incidents else ""
    if not counts.scored:
        outcome = f"{outcome}; {counts.describe_no_verdicts()}" if counts.alerts else counts.describe_no_verdicts()
    parts = [f"{format_count(counts.input_rows, 'record')}, {format_count(key_count, 'key')}: {outcome}"]
    if counts.dead_letters:
        parts.append(f"{counts.dead_letters:,} not scored")
    if counts.incomplete:
        parts.append(f"{counts.incomplete:,} lacked a field")
    if counts.skipped:
        parts.append(f"{format_count(counts.skipped, 'empty message')} skipped")
    return "; ".join(parts)

"""`windthrow scan`: scores stored records."""

import logging
import os
import sys
from contextlib import ExitStack, closing
from functools import partial
from pathlib import Path
from typing import Annotated

import typer
lazy import polars as pl

from windthrow.cli import options
from windthrow.cli.stderr_logging import configure_logging, warn_if_compiling
from windthrow.errors import InputError
lazy from windthrow.cli.scan_view import AlertTable, format_summary, print_incident_table, show_scan_progress
lazy from windthrow.inputs.sources.detector_factory import create_detector
lazy from windthrow.inputs.sources.reader import read_source
lazy from windthrow.outputs import writers
lazy from windthrow.outputs.redaction import Redactor
lazy from windthrow.scanning.backtest import read_topic_chunks
lazy from windthrow.scanning.incident_table import IncidentCollector
lazy from windthrow.scanning.labels import include_label_field
lazy from windthrow.scanning.report.accuracy import LabelCollector
lazy from windthrow.scanning.report.report import Report
lazy from windthrow.scanning.scan import score_chunks
lazy from windthrow.scanning.scan_counts import ScanCounts
lazy from windthrow.settings.loading import load_topic_settings

log = logging.getLogger("windthrow.scan")


def run_command(
    files: Annotated[list[str] | None, typer.Argument(metavar="FILE", help="Inputs; - is standard input.")] = None,
    every_row: Annotated[bool, typer.Option("--all", help="Give every row, and not only the alerts.")] = False,
    incidents: Annotated[bool, typer.Option("--incidents", help="Give a row for each incident, at the end.")] = False,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", metavar="FILE", help="Write to a .jsonl, .csv or .parquet file.")
    ] = None,
    key: options.Key = None,
    time: options.Time = None,
    fields: options.Fields = None,
    ignore: options.Ignore = None,
    format: options.Format = None,
    alpha: options.Alpha = None,
    config: options.Config = None,
    assignments: options.Set = None,
    brokers: options.Brokers = None,
    topic: Annotated[
        str | None, typer.Option("--input", metavar="TOPIC", help="Scan this topic, or the files with its settings.")
    ] = None,
    since: Annotated[str | None, typer.Option(metavar="OFFSET|TIME", help="Where to start in the topic.")] = None,
    until: Annotated[str | None, typer.Option(metavar="OFFSET|TIME", help="Where to stop, exclusive.")] = None,
    model: Annotated[Path | None, typer.Option(metavar="FILE", help="Continue from this saved detector.")] = None,
    save_model: Annotated[Path | None, typer.Option(metavar="FILE", help="Save the detector at the end.")] = None,
    dead_letters: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Keep what could not be scored, as JSON lines.")
    ] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Also write an HTML report.")] = None,
    label: options.Label = None,
    anomaly: options.Anomaly = None,
    normal: options.Normal = None,
) -> None:
    """Find anomalies in CSV, JSON lines or Parquet files, in standard input, or in a range of a topic."""
    configure_logging()
    flags = {"key": key, "time": time, "fields": fields, "ignore": ignore, "format": format}
    settings = load_topic_settings(topic, config, assignments, alpha=alpha, model=model, brokers=brokers, **flags)
    if files and (since or until or brokers):
        raise InputError("--brokers, --since and --until are for a topic; give no file with them")
    is_backtest = not files and bool(topic or since or until or brokers)
    if is_backtest and not (topic or len(settings.input_topics) == 1):
        raise InputError("name the topic to scan with --input")
    if not files and not is_backtest and sys.stdin.isatty():
        raise InputError("give a file to scan, or a topic with --input, or pipe records in")
    if save_model:
        settings.require_saveable()
    _check_paths([*(files or []), config, settings.baseline], [output, save_model, dead_letters, report])
    if (label and not report) or ((anomaly or normal) and not label):
        raise InputError("--label needs --report, and --anomaly and --normal need --label")
    if incidents and every_row:
        raise InputError("give either --all or --incidents")
    if output:
        writers.get_file_type(output)  # rejects an unknown suffix before the scan

    redactor, settings = Redactor(settings, settings.include_record), include_label_field(settings, label)
    if is_backtest:
        subject = topic or settings.input_topics[0]
        chunks = read_topic_chunks(settings, subject, since, until)
    else:
        subject = ", ".join("standard input" if name == "-" else Path(name).name for name in files or ["-"])
        chunks = read_source(files or ["-"], settings)
    detector, counts = create_detector(settings, settings.model), ScanCounts()
    warn_if_compiling()
    with ExitStack() as report_stack, ExitStack() as stack:
        sinks = [stack.enter_context(show_scan_progress(counts))]
        if incidents:
            incident_collector = IncidentCollector(detector, settings)
            sinks.append(incident_collector.add_chunk)
        elif output:
            sinks.append(stack.enter_context(writers.open_result_writer(output, every_row)))
        elif sys.stdout.isatty():
            sinks.append(AlertTable(every_row).print_chunk)
        else:
            encode_chunk = partial(writers.encode_json_lines, every_row=every_row)
            sinks.append(writers.create_stream_writer(lambda: sys.stdout.buffer, encode_chunk))
        if dead_letters:
            sinks.append(stack.enter_context(writers.open_file_writer(dead_letters, writers.encode_dead_letters)))
        if report:
            labels = LabelCollector(label, anomaly or (), normal or ()) if label else None
            report_builder = report_stack.enter_context(closing(Report(report, settings, detector, labels)))
            chunks = map(labels.extract_labels, chunks) if labels else chunks
            sinks.append(report_builder.add_chunk)
        for scored in score_chunks(chunks, detector, counts, redactor):
            for write_chunk in sinks:
                write_chunk(scored)
        if not counts.input_rows:
            raise InputError(counts.describe_no_verdicts())
        stack.close()
        counts.check_outcome(detector)
        if incidents:
            _write_incidents(incident_collector.build_frame(), output)
        if report:
            log.warning("writing %s, for which the records are scanned again at other sensitivities", report)
            report_builder.write_page(subject, counts, settings.model)
    if save_model:
        detector.save(save_model)
    log.warning("%s", format_summary(counts, len(detector)))


def _write_incidents(incidents: pl.DataFrame, output: Path | None) -> None:
    if output:
        with writers.translate_write_errors(output):
            output.write_bytes(writers.encode_frame(incidents, writers.get_file_type(output)))
    elif sys.stdout.isatty():
        print_incident_table(incidents)
    else:
        sys.stdout.buffer.write(writers.encode_frame(incidents, "jsonl"))
        sys.stdout.buffer.flush()


def _check_paths(input_paths: list[str | Path | None], output_paths: list[Path | None]) -> None:
    """Runs before the scan, so that a long scan does not fail at its end."""
    used_paths = {Path(path).resolve() for path in input_paths if path}
    for path in input_paths:
        if path and path != "-" and not Path(path).exists():
            raise InputError(f"cannot read {path}: No such file or directory")
    for path in filter(None, output_paths):
        if (resolved_path := path.resolve()) in used_paths:
            raise InputError(f"will not write to {path}, which this scan also reads or writes")
        if not resolved_path.parent.is_dir() or path.is_dir():
            raise InputError(f"cannot write {path}: it is a directory, or its directory does not exist")
        if not os.access(path if path.exists() else resolved_path.parent, os.W_OK):
            raise InputError(f"cannot write {path}: Permission denied")
        used_paths.add(resolved_path)

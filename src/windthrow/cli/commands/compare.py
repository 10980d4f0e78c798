"""`windthrow compare`: compares the batch methods on a file."""

from pathlib import Path
from typing import Annotated, Literal

import typer
lazy import msgspec
lazy import tomli_w

from windthrow.cli import options
from windthrow.cli.stderr_logging import configure_logging
from windthrow.errors import InputError, SettingsError
lazy from windthrow.cli.rendering import format_metric, print_table, show_progress
lazy from windthrow.evaluation.comparison import Comparison, compare_methods
lazy from windthrow.evaluation.sampled_table import SampledTable, read_table
lazy from windthrow.inputs.sources.reader import read_source
lazy from windthrow.methods.registry import METHODS, ROMAN_NUMERALS
lazy from windthrow.outputs.writers import write_text_file
lazy from windthrow.scanning.labels import compute_truth, include_label_field
lazy from windthrow.settings.loading import load_settings
lazy from windthrow.settings.plugins import NOVELTY_METHODS

_PRINTED_METRICS = ("precision", "recall", "F1", "AUC", "AUCPR")


def run_command(
    file: Annotated[str, typer.Argument(metavar="FILE", help="CSV, JSON lines or Parquet; - is standard input.")],
    label: options.Label = None,
    anomaly: options.Anomaly = None,
    normal: options.Normal = None,
    methods: Annotated[
        list[str] | None, typer.Option("--method", metavar="NAME", help="A method, by name or numeral. [default: all]")
    ] = None,
    select: Annotated[
        Literal["labels", "planted", "consensus"] | None,
        typer.Option(help="What selects the ensemble. [default: labels if any, else consensus]"),
    ] = None,
    metric: Annotated[Literal["auroc", "precision_at_k"], typer.Option(help="The metric it maximises.")] = "auroc",
    combine: Annotated[
        Literal["mean", "maximum", "median", "percentile", "top_mean"], typer.Option(help="Its combining rule.")
    ] = "mean",
    write_settings: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write the ensemble to a new TOML file for --config.")
    ] = None,
    rows: Annotated[int, typer.Option(metavar="N", min=1, help="Compare on a sample of at most N rows.")] = 20_000,
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, and no tables.")] = False,
    time: options.Time = None,
    fields: options.Fields = None,
    ignore: options.Ignore = None,
    format: options.Format = None,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Run the batch methods on a file: what each flags, how they overlap and, with labels, how well they do."""
    configure_logging()
    settings = load_settings(config, assignments, time=time, fields=fields, ignore=ignore, format=format)
    if label is None and (anomaly or normal or select == "labels"):
        raise SettingsError("--anomaly, --normal and --select labels need --label")
    if write_settings and (write_settings.exists() or not write_settings.resolve().parent.is_dir()):
        raise InputError(f"will not write {write_settings}: it exists already, or its directory does not")
    names = _parse_method_names(methods)
    if write_settings and not set(names) & set(NOVELTY_METHODS):
        raise SettingsError(f"an ensemble for the stream needs one of {', '.join(NOVELTY_METHODS)}")

    # The batch methods do not depend on the order of rows, so the input is never sorted.
    input_settings = include_label_field(settings, label).model_copy(update={"record_order": "arrival"})
    table = read_table(read_source(file, input_settings), label, rows, settings.seed)
    truth = None if label is None else compute_truth(table.labels, label, anomaly or (), normal or ())
    selection = {"select": select or ("labels" if label else "consensus"), "metric": metric, "rule": combine}
    with show_progress("Comparing", len(names) + 1) as on_step:
        comparison = compare_methods(table.data, truth, names, settings.seed % 2**32, on_step, **selection)
    (_print_json if as_json else _print_tables)(table, comparison)
    if write_settings and (ensemble := comparison.ensemble) is not None:
        write_text_file(write_settings, tomli_w.dumps({"members": ensemble.members_, "combine": ensemble.rule}))


def _parse_method_names(arguments: list[str] | None) -> list[str]:
    aliases = {name: name for name in METHODS} | {numeral.lower(): name for name, numeral in ROMAN_NUMERALS.items()}
    requested = [part.strip().lower() for text in arguments or METHODS for part in text.split(",")]
    if unknown := set(requested) - aliases.keys():
        raise SettingsError(f"there is no method {min(unknown)!r}; there are {', '.join(METHODS)}")
    return list(dict.fromkeys(aliases[name] for name in requested))


def _print_tables(table: SampledTable, comparison: Comparison) -> None:
    row_count, metric_names = len(table.data), _PRINTED_METRICS if comparison.metrics else ()
    sample_note = f" sampled from {table.rows_read:,}" if row_count < table.rows_read else ""
    method_rows = [
        [
            f"{number:2} {name}" + (f" ({ROMAN_NUMERALS[name]})" if name in ROMAN_NUMERALS else ""),
            f"{is_outlier.sum():,}",
            f"{is_outlier.mean():.1%}",
            *(format_metric(comparison.metrics[name][metric]) for metric in metric_names),
        ]
        for number, (name, is_outlier) in enumerate(comparison.flagged.items(), 1)
    ]
    title = f"Rows: {row_count:,}{sample_note}. Fields: {len(table.fields):,}."
    print_table(title, ["method", "flagged", "share", *metric_names], method_rows)
    overlap_rows = [
        [str(number), *(format_metric(100 * share, ".0f") for share in shares)]
        for number, shares in enumerate(comparison.compute_overlap(), 1)
    ]
    header = ["", *(row[0] for row in overlap_rows)]
    print_table("Overlap: the rows that both flag, in % of those that either does", header, overlap_rows)
    if (ensemble := comparison.ensemble) is not None:
        print(f"The ensemble, by {ensemble.select}, is the {ensemble.rule} of {', '.join(ensemble.members_)}.")
        if ensemble.select == "labels":
            print("It was chosen on the labels that it is measured on, so expect less of it on new data.")


def _print_json(table: SampledTable, comparison: Comparison) -> None:
    methods = {
        name: {
            "flagged": int(is_outlier.sum()),
            **comparison.metrics.get(name, {}),
            "overlap": dict(zip(comparison.flagged, shares.tolist(), strict=True)),
        }
        for (name, is_outlier), shares in zip(comparison.flagged.items(), comparison.compute_overlap(), strict=True)
    }
    selection = None
    if (ensemble := comparison.ensemble) is not None:
        selection = {"members": ensemble.members_, "combine": ensemble.rule, "selected_by": ensemble.select}
    shape = {"rows": len(table.data), "rows_read": table.rows_read, "fields": table.fields}
    print(msgspec.json.encode(shape | {"methods": methods, "ensemble": selection}).decode())  # NaN becomes null

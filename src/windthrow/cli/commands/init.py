"""`windthrow init`: writes a first settings file from a sample of the input."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from windthrow.cli import options
from windthrow.cli.stderr_logging import configure_logging, warn_if_compiling
from windthrow.errors import InputError
from windthrow.inputs.text import escape_unprintable
lazy from windthrow.cli.settings_template import describe_profile, render_settings_file
lazy from windthrow.inputs.decoding import make_decoder
lazy from windthrow.inputs.format_detection import detect_format, detect_json_format
lazy from windthrow.inputs.sources.reader import limit_records, read_first_file_messages, read_source
lazy from windthrow.outputs.writers import write_text_file
lazy from windthrow.scanning.backtest import read_first_topic_messages, read_topic_chunks
lazy from windthrow.scanning.input_profile import profile_input
lazy from windthrow.settings.loading import Settings, load_settings


def run_command(
    file: Annotated[Path | None, typer.Argument(metavar="FILE", help="A file to sample.")] = None,
    brokers: options.Brokers = None,
    topic: Annotated[str | None, typer.Option("--input", metavar="TOPIC", help="A topic to sample.")] = None,
    format: options.Format = None,
    key: options.Key = None,
    time: options.Time = None,
    fields: options.Fields = None,
    ignore: options.Ignore = None,
    assignments: options.Set = None,
    sample: Annotated[int, typer.Option(min=1, metavar="N", help="Read at least this many records.")] = 20_000,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FILE")] = Path("windthrow.toml"),
    force: Annotated[bool, typer.Option("--force", help="Replace the settings file if it exists.")] = False,
) -> None:
    """Sample a topic or a file, show how it would be read, and write a settings file."""
    configure_logging(detector_level=logging.WARNING)
    flags = {"format": format, "key": key, "time": time, "fields": fields, "ignore": ignore}
    settings = load_settings(None, assignments, brokers=brokers, input=topic, **flags)
    if bool(file) == bool(topic):
        raise InputError("give either a file, or a topic with --brokers and --input")
    if file and not file.is_file():
        raise InputError(f"cannot sample {file}: it is not a file")
    if output.exists() and (not force or (file and output.samefile(file))):
        raise InputError(f"{output} exists already; name another file with -o, or replace it with --force")

    if "format" not in settings.model_fields_set:
        values = read_first_topic_messages(settings, topic) if topic else read_first_file_messages(str(file), settings)
        settings = _apply_detected_format(settings, values)
    warn_if_compiling()
    if topic:
        chunks = limit_records(read_topic_chunks(settings, topic, since=None, until=None), sample)
    else:
        chunks = read_source(file, settings, sample)
    profile, source_name = profile_input(chunks, settings), f"the topic {topic}" if topic else str(file)
    write_text_file(output, render_settings_file(source_name, profile, settings))
    next_step = f"Wrote {output}. Next: windthrow {'run' if topic else f'scan {file}'} --config {output}"
    print(*describe_profile(source_name, profile, settings), "", escape_unprintable(next_step), sep="\n")


def _apply_detected_format(settings: Settings, values: list[bytes | None]) -> Settings:
    if (detected := detect_format(values)) == "schema-registry":
        if not settings.schema_registry:
            raise InputError("these messages need their Schema Registry; add --set schema_registry=URL")
        decoded = make_decoder(settings.model_copy(update={"format": detected})).decode(values, [None] * len(values))
        if len(decoded.batch) and detect_json_format(decoded.get_record(0)) == "debezium":
            detected = "debezium"
    return settings.model_copy(update={"format": detected}) if detected else settings

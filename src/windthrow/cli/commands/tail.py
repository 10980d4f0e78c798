"""`windthrow tail`: prints the service's alerts and incidents."""

from typing import Annotated

import typer

from windthrow.cli import options
from windthrow.cli.commands.run import Input, create_stop_event
from windthrow.cli.stderr_logging import configure_logging
from windthrow.errors import SettingsError
from windthrow.inputs.text import escape_unprintable, truncate_text
lazy from windthrow.cli.rendering import SEVERITY_COLOURS
lazy from windthrow.outputs import formatting
lazy from windthrow.outputs.records import Alert, IncidentUpdate
lazy from windthrow.service.tail import Output, read_outputs
lazy from windthrow.settings.loading import load_settings

_MAX_KEY_LENGTH, _MAX_DETAIL_LENGTH = 120, 400


def run_command(
    brokers: options.Brokers = None,
    input: Input = None,
    last: Annotated[int, typer.Option("--last", "-n", metavar="N", min=0, max=100_000, help="Earlier lines.")] = 20,
    follow: Annotated[bool, typer.Option(help="Wait for more.")] = True,
    alerts: Annotated[bool, typer.Option(help="Show each alert, and not only incidents.")] = True,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Print the alerts and incidents that the service publishes for its input topics."""
    configure_logging()
    settings = load_settings(config, assignments, brokers=brokers, input=input)
    if not (input_topics := settings.input if input else settings.input_topics):
        raise SettingsError("specify the input topic with --input TOPIC")
    output_types: dict[str, type[Output]] = {"incidents": IncidentUpdate, **({"alerts": Alert} if alerts else {})}
    topics = {
        getattr(settings.get_topic_settings(topic), f"{role}_topic") or f"{topic}.{role}": output_type
        for topic in input_topics
        for role, output_type in output_types.items()
    }
    for output in read_outputs(settings, topics, last, follow, create_stop_event()):
        typer.echo(format_line(output, with_topic=len(input_topics) > 1, with_group=output.group != settings.group))


def format_line(output: Output, with_topic: bool = False, with_group: bool = False) -> str:
    """`typer.echo` strips the colours when standard output is a pipe."""
    colour = SEVERITY_COLOURS[output.severity]
    if isinstance(output, Alert):
        event, detail = "alert", formatting.format_explanation(output.fields)
    elif output.reason:
        event, colour, detail = "resolved", "green", formatting.RESOLUTION_TEXTS[output.reason]
        detail += f", after {formatting.format_count(output.alerts, 'alert')}" if output.alerts else ""
    else:
        event, detail = "OPENED", formatting.SILENCE_TEXT if output.kind == "silence" else f"anomaly in {output.field}"
    time = formatting.format_display_time(output.time or output.logged_at)
    key = f"{output.source.topic} " * with_topic + (output.key or formatting.NO_KEY_TEXT)
    if with_group and output.group:
        key = f"[{output.group}] {key}"
    cells = [
        typer.style(f"{escape_unprintable(time):19}", dim=True),
        typer.style(f"{event:8}  {output.severity:8}", colour),
        typer.style(escape_unprintable(output.incident[:8]), dim=True),
        typer.style(escape_unprintable(truncate_text(key, _MAX_KEY_LENGTH)), bold=True),
        escape_unprintable(truncate_text(detail, _MAX_DETAIL_LENGTH)),
    ]
    return "  ".join(cells)

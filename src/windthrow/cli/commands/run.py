"""`windthrow run`: the service."""

import logging
import signal
from pathlib import Path
from threading import Event
from typing import Annotated, Any

import typer

from windthrow.cli import options
lazy from windthrow.service.runtime.serve import run_service
lazy from windthrow.settings.loading import load_settings

Input = Annotated[list[str] | None, typer.Option("--input", metavar="TOPIC", help="A topic to read.")]
Group = Annotated[str | None, typer.Option("--group", metavar="NAME", help="The consumer group. [default: windthrow]")]
Model = Annotated[Path | None, typer.Option("--model", metavar="FILE", help="A saved detector for keys to start from.")]
MetricsPort = Annotated[
    int | None, typer.Option("--metrics-port", metavar="N", help="The HTTP port; 0 takes a free one. [default: 9464]")
]
UntilCaughtUp = Annotated[bool, typer.Option("--until-caught-up", help="Exit at the end offsets seen at start.")]


def run_command(
    brokers: options.Brokers = None,
    input: Input = None,
    group: Group = None,
    format: options.Format = None,
    key: options.Key = None,
    time: options.Time = None,
    fields: options.Fields = None,
    ignore: options.Ignore = None,
    alpha: options.Alpha = None,
    model: Model = None,
    metrics_port: MetricsPort = None,
    until_caught_up: UntilCaughtUp = False,
    config: options.Config = None,
    assignments: options.Set = None,
) -> None:
    """Score Kafka topics, and publish alerts, incidents, metrics and dead letters."""
    flags: dict[str, Any] = dict(locals(), until_caught_up=until_caught_up or None)
    stop_event = create_stop_event()
    # A closed terminal, a reload or a log rotation sends these, and their default action kills the process.
    for signal_number in (signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2):
        signal.signal(signal_number, signal.SIG_IGN)
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(message)s", force=True)
    logging.getLogger("windthrow").setLevel(logging.INFO)
    settings = load_settings(**flags)
    run_service(settings, stop_event)


def create_stop_event() -> Event:
    """Return an event that the first SIGTERM or SIGINT sets, to request a drain. A second one kills the process."""
    stop_event = Event()

    def handle_signal(signal_number: int, _: object) -> None:
        stop_event.set()
        signal.signal(signal_number, signal.SIG_DFL)

    for signal_number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(signal_number, handle_signal)
    return stop_event

"""`windthrow demo`: the real worker on an embedded broker, with a simulated fleet."""

import logging
from typing import Annotated

import typer

from windthrow.cli.commands.run import create_stop_event
lazy from windthrow.demo.console import DemoConsole
lazy from windthrow.demo.runner import DemoRunner
lazy from windthrow.service.observer import Observer
lazy from windthrow.service.runtime.serve import prepare_kernels


def run_command(
    seconds: Annotated[float, typer.Option(metavar="N", min=0.1, max=86_400, help="How long the fleet runs.")] = 18,
    metrics_port: Annotated[int, typer.Option(metavar="N", help="The HTTP port; 0 takes a free one.")] = 0,
) -> None:
    """Watch the service find incidents injected into a simulated fleet. Needs no Kafka."""
    console = DemoConsole()
    logging.getLogger("windthrow.service.runtime.serve").setLevel(logging.INFO)
    logging.getLogger("windthrow").addHandler(console.create_log_handler())
    logging.getLogger("windthrow").propagate = False
    prepare_kernels()
    runner = DemoRunner(seconds)
    console.print_introduction(runner)

    class PageUrlPrinter(Observer):
        def on_partition_restored(self, topic: str, partition: int, *_: object) -> None:
            if partition == 0:
                typer.secho(f"Watch it live at {runner.status.url}/ (for longer, use --seconds 600)", bold=True)

    runner.run(create_stop_event(), [console, PageUrlPrinter()], metrics_port)
    console.print_summary(runner)

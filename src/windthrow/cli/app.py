"""Registers the commands, and prints a `WindthrowError` as one message."""

import atexit
import gc
import pkgutil
import sys
from importlib import import_module
from typing import Annotated
lazy from importlib import metadata

import typer

from windthrow.cli import commands
from windthrow.cli.standard_output import check_standard_output
from windthrow.errors import WindthrowError

# Imports allocate many long-lived objects, which the default threshold would have the collector traverse repeatedly.
_GC_THRESHOLD = 100_000

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)

for module in pkgutil.iter_modules(commands.__path__):
    command = import_module(f"{commands.__name__}.{module.name}").run_command
    app.command(module.name, short_help=command.__doc__)(command)  # the default truncates the docstring


def _show_version(is_requested: bool) -> None:
    if is_requested:
        print("windthrow", metadata.version("windthrow"))
        raise typer.Exit


@app.callback()
def _accept_global_options(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Streaming anomaly detection for Kafka topics and files."""


def main() -> None:
    gc.set_threshold(_GC_THRESHOLD)
    atexit.register(gc.freeze)
    try:
        with check_standard_output():
            app(prog_name="windthrow")
    except WindthrowError as error:
        sys.exit(f"windthrow: {error}")

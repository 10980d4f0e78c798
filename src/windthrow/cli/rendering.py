"""Terminal rendering that several commands share: severity colours, tables and progress bars."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from rich import box
from rich.console import Console
from rich.progress import Progress
from rich.table import Table
from rich.text import Text

from windthrow.inputs.text import escape_unprintable
from windthrow.settings.severity import SEVERITIES

SEVERITY_COLOURS: dict[str, str] = dict(zip(SEVERITIES, ("cyan", "yellow", "red", "bright_red"), strict=True))


def print_table(title: str, header: Sequence[str], rows: Iterable[Sequence[str | Text]]) -> None:
    """Ignores the terminal's width, so that long lines wrap and no number is truncated."""
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False, show_edge=False, padding=0)
    for index, name in enumerate(header):
        table.add_column(name, justify="right" if index else "left")
    for row in rows:
        table.add_row(*row)
    console = Console(width=1000, markup=False, highlight=False)
    console.print(escape_unprintable(title), style="bold")
    console.print(table)
    console.print()


def format_metric(value: float, format_spec: str = ".2f") -> str:
    return format(value, format_spec) if value == value else "-"


@contextmanager
def show_progress(description: str, step_count: int) -> Iterator[Callable[[], None]]:
    """Yield a function that advances the bar by one step."""
    console = Console(stderr=True)
    with Progress(console=console, transient=True, redirect_stdout=False, disable=not console.is_terminal) as bar:
        task = bar.add_task(description, total=step_count)
        yield lambda: bar.advance(task)

"""The demo's terminal output."""

import logging
from collections.abc import Sequence

from rich import box
from rich.console import Console
from rich.logging import RichHandler
from rich.table import Table
from rich.text import Text

from windthrow.demo.fleet import HOSTS, STEP_SECONDS
from windthrow.demo.runner import TOPIC, DemoRunner
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.service.observer import Observer


class DemoConsole(Observer):
    def __init__(self) -> None:
        self._console = Console(markup=False, highlight=False, soft_wrap=True)

    def create_log_handler(self) -> logging.Handler:
        console = Console(markup=False, highlight=False, style="dim")
        return RichHandler(console=console, show_time=False, show_level=False, show_path=False, keywords=[])

    def print_introduction(self, runner: DemoRunner) -> None:
        self._console.print(
            f"{len(HOSTS)} simulated servers report every {STEP_SECONDS} s, played fast, to a Kafka broker inside this "
            f"process.\n{len(runner.fleet.injections)} incidents are planted. The worker has default detection "
            "settings and is told nothing about the data."
        )

    def on_commit(
        self, topic: str, partition: int, alerts: Sequence[Alert], incidents: Sequence[IncidentUpdate]
    ) -> None:
        """Print each incident's first alert, and its resolution."""
        first_alerts = {alert.incident: alert for alert in reversed(alerts)}
        for update in incidents:
            if update.status == "resolved":
                detail = f"{update.reason} after {update.alerts} alerts" if update.alerts > 1 else str(update.reason)
                self._print_update(update, "resolved", "green", detail)
            elif alert := first_alerts.get(update.incident):
                self._print_update(update, "ALERT", "bold red", _format_explanation(alert))
            else:
                self._print_update(update, "SILENT", "bold yellow", "has stopped reporting while the others go on")

    def print_summary(self, runner: DemoRunner) -> None:
        table = Table("Planted", "Host", "Found", "Named as the cause", box=box.SIMPLE_HEAD)
        completed = [item for item in runner.fleet.injections if item.steps.stop <= runner.sent_step_count]
        for injection in completed:
            detected = runner.detected.get(injection)
            result = Text("yes", "green") if detected else Text("no", "red")
            cause = (detected.field or detected.kind) if detected else ""
            table.add_row(injection.fault.name, injection.host, result, cause)
        self._console.print(table, soft_wrap=False)
        self._console.print(
            f"Found {len(runner.detected.keys() & set(completed))} of {len(completed)} planted incidents, and "
            f"{len(runner.false_positives)} others, in {runner.status.topics[TOPIC].counts['records']:,} records."
        )

    def _print_update(self, update: IncidentUpdate, label: str, style: str, detail: str) -> None:
        timestamp = (update.time or "")[11:19]
        self._console.print(Text.assemble((f"{timestamp}  ", "dim"), (f"{label:<9}", style), f"{update.key}  {detail}"))


def _format_explanation(alert: Alert) -> str:
    field = alert.fields[0]
    if field.expected_low is None:
        return f"{field.name} is {field.value}: {field.reason}"
    p_value_text = f", p = {alert.p_value:.2g}" if alert.p_value else ""
    expected = f"{field.expected_low:.4g} to {field.expected_high:.4g}"
    return f"{field.name} is {field.value:.4g}, expected {expected} ({alert.severity}{p_value_text})"

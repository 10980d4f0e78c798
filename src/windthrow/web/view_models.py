"""The contents of a page, as plain values. The live page builds them from a worker, and the report from a scan."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple
from urllib.parse import urlencode

from windthrow.outputs.incidents import IncidentView
from windthrow.web.charts import Chart

type KeyState = Literal["incident", "silent", "warming", "drifting", "scoring"]

_MAX_QUERY_LENGTH = 8000  # servers and proxies reject longer URLs


class KeyRow(NamedTuple):
    topic: str
    key: str
    state: KeyState
    record_count: int
    peak_score: float | None


class Figure(NamedTuple):
    title: str
    note: str
    chart: Chart | None


class KeyPanel(NamedTuple):
    row: KeyRow
    notes: Sequence[str]
    incidents: Sequence[IncidentView]
    fields: Sequence[Figure]


class Calibration(NamedTuple):
    topic: str
    scored_count: int
    candidate_count: int
    nominal_count: float
    alert_count: int
    drifting_key_count: int

    @property
    def health(self) -> str:
        if max(self.nominal_count, self.candidate_count / 2) < 25:  # at 25, the relative standard error is 20%
            return "too early to tell"
        if self.candidate_count > 2 * self.nominal_count:
            return "too many candidates"
        return "conservative" if self.candidate_count < self.nominal_count / 2 else "healthy"


class Tile(NamedTuple):
    value: str
    label: str
    is_warning: bool = False


class Table(NamedTuple):
    title: str
    note: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    selected_index: int | None = None


@dataclass(frozen=True, kw_only=True)
class Page:
    subject: str
    is_live: bool
    get_key_url: Callable[[str, str], str | None]
    """Maps a topic and key to the URL of its panel, if it has one."""
    problems: Sequence[str] = ()
    tiles: Sequence[Tile]
    open_incidents: Sequence[IncidentView]
    open_count: int
    resolved_incidents: Sequence[IncidentView]
    resolved_count: int
    key_rows: Sequence[KeyRow]
    key_count: int
    search: str = ""
    panels: Sequence[KeyPanel]
    calibration: Sequence[Calibration]
    figures: Sequence[Figure]
    tables: Sequence[Table] = ()


def build_key_query(topic: str, key: str) -> str | None:
    """The URL of a key's panel, relative to the live page; None if it would be too long."""
    query = urlencode({"topic": topic, "key": key[:_MAX_QUERY_LENGTH]})
    return f"?{query}" if len(query) < _MAX_QUERY_LENGTH else None

"""Builds a table with one row per incident from the chunks of a scan."""

import polars as pl

from windthrow.outputs.incidents import IncidentView, should_notify
from windthrow.outputs.scored_chunk import RESULT_SCHEMA, ScoredChunk
from windthrow.settings.operations import OperationsSettings
from windthrow.stream.batch import NO_TIME
from windthrow.stream.detector import Detector
from windthrow.stream.verdicts import Incident

INCIDENT_SCHEMA = pl.Schema(
    {
        **dict.fromkeys(("incident", "key", "kind", "field", "severity"), pl.String()),
        **dict.fromkeys(("opened_at", "resolved_at"), RESULT_SCHEMA["time"]),
        "resolution": pl.String(),
        "notified": pl.Boolean(),
    }
)


class IncidentCollector:
    """Create it before `detector` scores the first chunk. It keeps one row per incident, and nothing per record."""

    def __init__(self, detector: Detector, settings: OperationsSettings) -> None:
        self._detector, self._settings = detector, settings
        self._rows: list[tuple] = []
        self._open_row_indices: dict[str, int] = {}
        """For each key that has an open incident, the index of its row, which is filled in when it resolves."""
        keys = detector.keys()
        loaded = {key: incident for key in keys if (incident := detector.get_open_incident(key))}
        for key in sorted(loaded, key=lambda key: (loaded[key].opened_at or 0, key)):
            self._reserve_row(key)

    def add_chunk(self, scored: ScoredChunk) -> None:
        for event in scored.verdicts.events:
            key = scored.batch.get_key(event.row)
            if event.status == "opened":
                self._reserve_row(key)
            else:
                time = int(scored.batch.times[event.row])
                row = self._build_row(key, event.incident, None if time == NO_TIME else time, event.reason)
                self._rows[self._open_row_indices.pop(key)] = row

    def build_frame(self) -> pl.DataFrame:
        """Call after the last chunk. Return the incidents in the order in which they opened, with times in UTC."""
        for key, index in self._open_row_indices.items():
            incident = self._detector.get_open_incident(key)
            assert incident is not None
            self._rows[index] = self._build_row(key, incident, None, None)
        schema = {name: pl.Int64() if dtype.is_temporal() else dtype for name, dtype in INCIDENT_SCHEMA.items()}
        return pl.DataFrame(self._rows, schema, orient="row").cast(INCIDENT_SCHEMA)

    def _reserve_row(self, key: str) -> None:
        self._open_row_indices[key] = len(self._rows)
        self._rows.append(())

    def _build_row(self, key: str, incident: Incident, resolved_at: int | None, resolution: str | None) -> tuple:
        view = IncidentView.from_detector(incident, "", key)
        attributes = view.id, key or None, view.kind, view.field, view.severity
        return *attributes, incident.opened_at, resolved_at, resolution, should_notify(view, self._settings)

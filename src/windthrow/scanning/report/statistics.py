"""Accumulates a report's statistics chunk by chunk: counts per key, the time range and the most severe incidents."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

from windthrow.outputs.formatting import format_time
from windthrow.outputs.incidents import AlertSummary, IncidentView
from windthrow.outputs.scored_chunk import ScoredChunk
from windthrow.settings.severity import SEVERITIES
from windthrow.stream.batch import NO_TIME
from windthrow.stream.verdicts import format_incident_id, get_severity_level
from windthrow.web.charts import P_VALUE_BINS, count_p_values

MAX_LISTED_INCIDENTS = 500
_TIME_SAMPLES_PER_CHUNK = 1024


class ReportStatistics:
    def __init__(self) -> None:
        self.record_counts, self.peak_scores = np.zeros(0, np.int64), np.zeros(0)  # both indexed by slot
        self.p_value_counts = np.zeros(P_VALUE_BINS, np.int64)
        self.open_incidents: dict[str, IncidentView] = {}
        self.resolved_incidents: list[IncidentView] = []
        self.resolved_count = 0
        self.first_alert_numbers: dict[str, int] = {}
        """For each retained incident, the record number of its first alert."""
        self._sampled_times: list[NDArray[np.int64]] = [np.zeros(0, np.int64)]

    def add_chunk(self, scored: ScoredChunk) -> NDArray[np.int64]:
        """Return each row's record number: its position among its key's rows, from 1."""
        verdicts, times = scored.verdicts, scored.batch.times[scored.batch.times != NO_TIME]
        record_numbers = self._number_records(verdicts.slot)
        is_scored = verdicts.usable & ~np.isnan(verdicts.p_value)
        np.fmax.at(self.peak_scores, verdicts.slot[is_scored], verdicts.score[is_scored])
        self.p_value_counts += count_p_values(verdicts.p_value[is_scored])
        sample_indices = np.linspace(0, len(times) - 1, min(len(times), _TIME_SAMPLES_PER_CHUNK), dtype=int)
        self._sampled_times.append(np.sort(times)[sample_indices])
        self._track_incidents(scored, record_numbers)
        return record_numbers

    def get_time_range(self) -> tuple[int, int] | None:
        """Excludes times that are further from the central 98% than the length of that interval."""
        if not len(times := np.concatenate(self._sampled_times)):
            return None
        low, high = np.quantile(times, [0.01, 0.99], method="nearest").astype(float)
        times = times[(times >= 2 * low - high) & (times <= 2 * high - low)]
        return int(times.min()), int(times.max())

    def _number_records(self, slots: NDArray[np.int32]) -> NDArray[np.int64]:
        counts = np.bincount(slots, minlength=len(self.record_counts))
        padding = 0, len(counts) - len(self.record_counts)
        self.record_counts = np.pad(self.record_counts, padding) + counts
        self.peak_scores = np.pad(self.peak_scores, padding, constant_values=np.nan)
        ranks = np.empty(len(slots), np.int64)
        ranks[np.argsort(slots, kind="stable")] = np.arange(len(slots))
        return ranks + (self.record_counts - np.cumsum(counts))[slots] + 1

    def _track_incidents(self, scored: ScoredChunk, record_numbers: NDArray[np.int64]) -> None:
        batch, verdicts, incidents = scored.batch, scored.verdicts, self.open_incidents
        for row in np.flatnonzero(verdicts.alert).tolist():
            incident_id, alert = format_incident_id(verdicts.incident[row]), _summarise_alert(scored, row)
            if incident_id not in incidents:  # also true of one that was already open in a loaded model
                key, self.first_alert_numbers[incident_id] = batch.get_key(row), int(record_numbers[row])
                incidents[incident_id] = IncidentView(incident_id, "anomaly", "", key, SEVERITIES[0], None, alert.time)
            incidents[incident_id] = incidents[incident_id].add_alert(alert)
        for event in verdicts.events:
            if event.reason and (incident := incidents.pop(format_incident_id(event.incident.id), None)):
                resolved_at = format_time(batch.times[event.row])
                self.resolved_incidents.append(incident._replace(resolved_at=resolved_at, resolution=event.reason))
                self.resolved_count += 1
        if len(self.resolved_incidents) > 2 * MAX_LISTED_INCIDENTS:
            self.resolved_incidents = select_most_severe(self.resolved_incidents)
            retained_ids = [*incidents, *(incident.id for incident in self.resolved_incidents)]
            self.first_alert_numbers = {id_: self.first_alert_numbers[id_] for id_ in retained_ids}


def select_most_severe(incidents: Iterable[IncidentView]) -> list[IncidentView]:
    ranked = sorted(incidents, key=lambda incident: (-incident.severity_rank, -incident.alert_count))
    return ranked[:MAX_LISTED_INCIDENTS]


def _summarise_alert(scored: ScoredChunk, row: int) -> AlertSummary:
    verdicts, chunk = scored.verdicts, scored.chunk
    return AlertSummary(
        format_time(scored.batch.times[row]),
        chunk.format_location(int(chunk.decoded.message_index[row])),
        get_severity_level(verdicts.severity[row]),
        None if np.isnan(verdicts.p_value[row]) else float(verdicts.p_value[row]),
        None if np.isnan(verdicts.density_ratio[row]) else float(verdicts.density_ratio[row]),
        scored.get_evidence(row),
    )

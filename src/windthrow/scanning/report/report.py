"""Collects the chunks of a scan, and then writes its report."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from windthrow.inputs.sources.detector_factory import create_detector
from windthrow.outputs.formatting import format_display_time, format_percentage, format_time
from windthrow.outputs.incidents import IncidentView
from windthrow.outputs.scored_chunk import ScoredChunk
from windthrow.outputs.writers import translate_write_errors
from windthrow.scanning.report.accuracy import Accuracy, AccuracyEvaluator, LabelCollector
from windthrow.scanning.report.sensitivity import build_sensitivity_tables, run_trials
from windthrow.scanning.report.spool import Spool
from windthrow.scanning.report.statistics import ReportStatistics, select_most_severe
from windthrow.scanning.report.traces import TraceRequest, build_traces, get_points_per_chart
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.loading import ScanSettings
from windthrow.stream.detector import Detector
from windthrow.web import panels
from windthrow.web.charts import build_score_chart
from windthrow.web.rendering import render_page
from windthrow.web.view_models import Calibration, Figure, KeyPanel, KeyRow, Page, Tile

MAX_KEYS, MAX_CHARTS_PER_KEY = 100, 9
_DETAILED_INCIDENTS_PER_KEY = 3
_SCORE_BIN_EDGES = np.linspace(-2, 12, 71)  # normal scores are between about -1 and 4
_DOWNSAMPLING_NOTE = "Charts keep the extremes of each interval, and every record near the first incidents listed."
_DAY_US = 86_400 * 10**6


class Report:
    def __init__(self, path: Path, settings: ScanSettings, detector: Detector, labels: LabelCollector | None) -> None:
        self._path, self._settings, self._detector, self._labels = path, settings, detector, labels
        self._statistics = ReportStatistics()
        with translate_write_errors(path):  # beside the report, because the default temporary directory is often tmpfs
            self._spool = Spool(path.resolve().parent, detector)

    def close(self) -> None:
        with translate_write_errors(self._path):
            self._spool.close()

    def add_chunk(self, scored: ScoredChunk) -> None:
        with translate_write_errors(self._path):
            self._spool.add_batch(scored.batch, scored.verdicts, self._statistics.add_chunk(scored))

    def write_page(self, subject: str, counts: ScanCounts, model: Path | None) -> None:
        """`model` is the saved detector that the scan started from; it must not have been overwritten yet."""
        with translate_write_errors(self._path), _suppress_detector_log():
            self._path.write_text(render_page(self._build_page(subject, counts, model)), encoding="utf-8")

    def _build_page(self, subject: str, counts: ScanCounts, model: Path | None) -> Page:
        def recreate_detector(**overrides: float) -> Detector:
            detector = create_detector(self._settings.model_copy(update=overrides), model)
            detector.threads = self._detector.threads
            return detector

        statistics, labels, spool = self._statistics, self._labels, self._spool
        evaluator = None
        if labels:
            evaluator = AccuracyEvaluator(labels.compute_truth(), np.concatenate([entry.slots for entry in spool]))
        open_incidents = select_most_severe(statistics.open_incidents.values())
        resolved_incidents = select_most_severe(statistics.resolved_incidents)
        key_panels = self._build_panels(select_most_severe(open_incidents + resolved_incidents), recreate_detector())
        trials = list(run_trials(spool, self._detector.settings, counts, recreate_detector, evaluator))
        anchors = {panel.row.key: f"#key-{index}" for index, panel in enumerate(key_panels)}
        time_range, key_count = statistics.get_time_range(), int(np.count_nonzero(statistics.record_counts))
        period = " to ".join(format_display_time(format_time(time)) for time in time_range or ())
        day_count = (time_range[1] - time_range[0]) / _DAY_US if time_range else 0
        calibration_counts = counts.scored, counts.candidates, counts.nominal_candidates, counts.alerts
        return Page(
            subject=" · ".join(filter(None, [subject, period])),
            is_live=False,
            get_key_url=lambda _, key: anchors.get(key),
            tiles=_build_tiles(counts, key_count, next(trial.accuracy for trial in trials if trial.is_original)),
            open_incidents=open_incidents,
            open_count=len(statistics.open_incidents),
            resolved_incidents=resolved_incidents,
            resolved_count=statistics.resolved_count,
            key_rows=[panel.row for panel in key_panels],
            key_count=key_count,
            panels=key_panels,
            calibration=[Calibration("", *calibration_counts, self._detector.count_keys().drifting)],
            figures=[*self._build_score_figures(), *panels.build_p_value_figures(statistics.p_value_counts)],
            tables=build_sensitivity_tables(trials, day_count, counts.input_rows, labels.field if labels else None),
        )

    def _build_panels(self, incidents: Sequence[IncidentView], new_detector: Detector) -> list[KeyPanel]:
        """Selects the keys with the most severe incidents, then those with the highest scores."""
        statistics, detector = self._statistics, self._detector
        by_key: dict[str, list[IncidentView]] = defaultdict(list)
        for incident in incidents:
            by_key[incident.key].append(incident)
        slots = np.flatnonzero(statistics.record_counts)
        top_slots = slots[np.argsort(-statistics.peak_scores[slots], kind="stable")[:MAX_KEYS]].tolist()
        keys = list(dict.fromkeys([*by_key, *map(detector.get_key, top_slots)]))[:MAX_KEYS]
        entries = list(zip(keys, detector.find_slots(keys).tolist(), map(detector.get_status, keys), strict=True))
        requests = {
            slot: TraceRequest(
                panels.select_charted_fields(status, by_key[key], MAX_CHARTS_PER_KEY),
                int(statistics.record_counts[slot]),
                [statistics.first_alert_numbers[incident.id] for incident in by_key[key][:_DETAILED_INCIDENTS_PER_KEY]],
            )
            for key, slot, status in entries
        }
        traces, max_points = build_traces(self._spool, new_detector, requests), get_points_per_chart(requests)
        key_panels = []
        for key, slot, status in entries:
            (fields, record_count, _), peak = requests[slot], float(statistics.peak_scores[slot])
            state, notes = panels.get_key_state(status, by_key[key]), [_DOWNSAMPLING_NOTE] * (record_count > max_points)
            row = KeyRow("", key, state, record_count, None if np.isnan(peak) else peak)
            key_traces = {field: traces[slot, field] for field in fields}
            key_panels.append(panels.build_key_panel(row, status, by_key[key], key_traces, notes))
        return key_panels

    def _build_score_figures(self) -> list[Figure]:
        edges, counts = _SCORE_BIN_EDGES, np.zeros((2, len(_SCORE_BIN_EDGES) - 1), np.int64)
        for entry in self._spool:
            scores = entry.scores.clip(edges[0], edges[-1])
            for is_alert in (0, 1):
                counts[is_alert] += np.histogram(scores[(entry.is_alert == is_alert) & ~np.isnan(scores)], edges)[0]
        note = "Records by score, on a log scale, with alerts in red. The last bar holds all higher scores."
        return [Figure("Scores", note, build_score_chart(edges, *counts))] if counts.any() else []


def _build_tiles(counts: ScanCounts, key_count: int, accuracy: Accuracy | None) -> list[Tile]:
    tiles = [
        Tile(f"{counts.incidents:,}", "Incidents", counts.incidents > 0),
        Tile(f"{counts.alerts:,}", "Alerts"),
        Tile(f"{counts.input_rows:,}", "Records"),
        Tile(f"{key_count:,}", "Keys"),
        Tile(f"{counts.dead_letters:,}", "Could not be scored", counts.dead_letters > 0),
    ]
    if accuracy:
        tiles.append(Tile(format_percentage(accuracy.true_alert_count, accuracy.labelled_alert_count), "Precision"))
        tiles.append(Tile(format_percentage(accuracy.true_alert_count, accuracy.anomaly_count), "Recall"))
    return tiles


@contextmanager
def _suppress_detector_log() -> Iterator[None]:
    """Each rescan would log the scan's notices again."""
    logger = logging.getLogger(Detector.__module__)
    was_disabled, logger.disabled = logger.disabled, True
    try:
        yield
    finally:
        logger.disabled = was_disabled

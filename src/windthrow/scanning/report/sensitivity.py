"""Results at other sensitivities. Each trial is a full rescan, because an alert changes what is learned next."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from windthrow.errors import SettingsError
from windthrow.outputs.counts import VerdictCounts
from windthrow.outputs.formatting import format_number, format_percentage
from windthrow.scanning.report.accuracy import Accuracy, AccuracyEvaluator
from windthrow.scanning.report.spool import Spool
from windthrow.settings.detector import DetectorSettings
from windthrow.stream.detector import Detector
from windthrow.web.view_models import Table

# Factors on `gap` and on `alpha` or `fdr`. `gap` has the larger effect, so it has the finer steps.
# `false_incidents_per_week` would give too narrow a range: limits grow with the square root of its logarithm.
_FACTORS = {
    "Much more sensitive": (0.25, 2.0),
    "More sensitive": (0.5, 1.0),
    "This scan": (1.0, 1.0),
    "Less sensitive": (2.0, 1.0),
    "Much less sensitive": (4.0, 0.5),
}
_RECORDS_PER_UNIT = 100_000  # the unit of rates when the input has no event time


class Trial(NamedTuple):
    name: str
    overrides: dict[str, float]
    counts: VerdictCounts
    accuracy: Accuracy | None
    is_original: bool


def run_trials(
    spool: Spool,
    settings: DetectorSettings,
    original_counts: VerdictCounts,
    create_detector: Callable[..., Detector],
    evaluator: AccuracyEvaluator | None,
) -> Iterator[Trial]:
    level_name = "alpha" if settings.error_control == "alpha" else "fdr"
    for name, (gap_factor, level_factor) in _FACTORS.items():
        overrides = {"gap": settings.gap * gap_factor, level_name: getattr(settings, level_name) * level_factor}
        if is_original := gap_factor == level_factor == 1:
            alert_masks, counts = [entry.is_alert for entry in spool], original_counts
        else:
            try:
                detector, alert_masks, counts = create_detector(**overrides), [], VerdictCounts()
            except SettingsError:  # the overrides are out of range, or conflict with other settings
                continue
            for entry in spool:
                counts.add_verdicts(verdicts := detector.process_batch(entry.batch))
                alert_masks.append(verdicts.alert.copy())
        accuracy = evaluator.evaluate_alerts(np.concatenate(alert_masks)) if evaluator else None
        yield Trial(name, overrides, counts, accuracy, is_original)


def build_sensitivity_tables(
    trials: list[Trial], day_count: float, row_count: int, label_field: str | None
) -> list[Table]:
    original_index = next(index for index, trial in enumerate(trials) if trial.is_original)
    unit_count, unit = (
        (day_count, "a day") if day_count else (row_count / _RECORDS_PER_UNIT, f"per {_RECORDS_PER_UNIT:,} records")
    )
    rows = [
        [
            name,
            *(f"{value:g}" for value in overrides.values()),
            *(f"{count:,}" for count in (counts.alerts, counts.incidents)),
            *(format_number(count / unit_count, 3) for count in (counts.alerts, counts.incidents)),
        ]
        for name, overrides, counts, _, _ in trials
    ]
    header = ["", *trials[original_index].overrides, "Alerts", "Incidents", f"Alerts {unit}", f"Incidents {unit}"]
    duration = f"{format_number(day_count, 3)} days" if day_count > 2 else f"{format_number(24 * day_count, 3)} hours"
    note = "Each row is a whole scan of the same records. To use one, give its settings with --set."
    note += f" Rates are for all keys together, over {duration}." if day_count else ""
    tables = [Table("At other sensitivities", note, header, rows, original_index)]
    if label_field:
        header = ["", "Precision", "Recall", "Episodes found"]
        rows = [[trial.name, *_format_accuracy(trial.accuracy)] for trial in trials if trial.accuracy]
        note = (
            f"Against the field {label_field!r}. Precision and recall count records, those in warm-up too. An episode "
            "is an unbroken run of a key's anomalies, and is found if any of them alerts. A long deviation alerts "
            "on its first few records only, so compare long ones by episodes, not by recall."
        )
        tables.append(Table("Precision and recall", note, header, rows, original_index))
    return tables


def _format_accuracy(accuracy: Accuracy) -> list[str]:
    true_alert_count, labelled_alert_count, anomaly_count, detected_episode_count, episode_count = accuracy
    ratios = (
        (true_alert_count, labelled_alert_count),
        (true_alert_count, anomaly_count),
        (detected_episode_count, episode_count),
    )
    return [f"{format_percentage(count, total)} ({count:,} of {total:,})" for count, total in ratios]

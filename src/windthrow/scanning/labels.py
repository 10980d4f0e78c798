"""Reads a label field, and converts its values to ground truth."""

import logging
from collections import Counter
from collections.abc import Sequence

import numpy as np

from windthrow.errors import InputError
from windthrow.inputs.decoded import DecodedBatch
from windthrow.settings.loading import Settings
from windthrow.stream.batch import Kind

_MAX_LISTED_LABELS = 8  # in an error message

log = logging.getLogger("windthrow.compare")


def include_label_field(settings: Settings, label_field: str | None) -> Settings:
    """Return settings that read `label_field`, even if `fields` or `ignore` excludes it."""
    if not label_field:
        return settings
    fields, ignore = settings.fields, tuple(name for name in settings.ignore if name != label_field)
    return settings.model_copy(update={"fields": fields and (*fields, label_field), "ignore": ignore})


def read_labels(decoded: DecodedBatch, label_field: str | None) -> np.ndarray:
    """Return each row's normalised label, or None where it has none."""
    batch, labels = decoded.batch, np.full(len(decoded.batch), None, object)
    for index, (name, kind) in enumerate(batch.columns):
        if name == label_field:
            cells = np.flatnonzero((batch.cell_columns == index) & ~np.isnan(batch.cell_values))
            rows = np.searchsorted(batch.starts, cells, "right") - 1
            values, first_indices, inverse = np.unique(batch.cell_values[cells], return_index=True, return_inverse=True)
            texts = (decoded.get_field_value(row, name) for row in rows[first_indices]) if kind == Kind.TEXT else values
            labels[rows] = np.array([_normalise_label(str(text)) for text in texts], object)[inverse]
    return labels


def _normalise_label(label: str) -> str:
    """Readers decode `true`, `1` and `1.0` to the same number, so all three get one text."""
    try:
        return f"{float({'true': '1', 'false': '0'}.get(label.lower(), label)):.15g}"
    except ValueError:
        return label.strip()


def compute_truth(
    labels: Sequence[str | None], label_field: str, anomaly_labels: Sequence[str], normal_labels: Sequence[str]
) -> np.ndarray:
    """Return 1 for an anomaly, 0 for a normal row, and NaN for a label that is missing or in neither given list."""
    if not (counts := Counter(label for label in labels if label is not None)):
        raise InputError(f"no record has the label field {label_field!r}")
    listing = ", ".join(repr(label) for label, _ in counts.most_common(_MAX_LISTED_LABELS))
    positives, negatives = set(map(_normalise_label, anomaly_labels)), set(map(_normalise_label, normal_labels))
    if unknown := (positives | negatives) - counts.keys():
        raise InputError(f"no record is labelled {min(unknown)!r}; the labels are {listing}")
    if not (positives or negatives) and len(counts) == 2:
        positives = {"1"} if counts.keys() == {"0", "1"} else {counts.most_common()[-1][0]}
        log.warning("the label %r is assumed to mark anomalies; --anomaly selects another", *positives)
    elif not (positives or negatives) and len(counts) > 2:
        raise InputError(f"specify with --anomaly or --normal which labels mark anomalies; the labels are {listing}")
    positives, negatives = positives or counts.keys() - negatives, negatives or counts.keys() - positives
    if not positives or not negatives or positives & negatives:
        raise InputError(f"the labels must separate anomalies from normal rows, with some of each; they are {listing}")
    return np.array([1 if label in positives else 0 if label in negatives else np.nan for label in labels])

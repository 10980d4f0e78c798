"""Removes labels from records before scoring, and compares them with the alerts afterwards."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk
from windthrow.scanning.labels import compute_truth, read_labels

_MAX_DISTINCT_LABELS = 1000  # a field with more values is a measurement or an identifier


class Accuracy(NamedTuple):
    true_alert_count: int
    labelled_alert_count: int
    anomaly_count: int
    detected_episode_count: int
    episode_count: int
    """Runs of consecutive anomalies within a key."""


class LabelCollector:
    def __init__(self, field: str, anomaly_labels: Sequence[str], normal_labels: Sequence[str]) -> None:
        self.field, self._anomaly_labels, self._normal_labels = field, anomaly_labels, normal_labels
        self._labels: list[str | None] = []
        self._distinct_labels: set[str] = set()

    def extract_labels(self, chunk: Chunk) -> Chunk:
        """Store the labels of `chunk`, and return it without them."""
        batch, labels = chunk.decoded.batch, read_labels(chunk.decoded, self.field).tolist()
        self._labels += labels
        self._distinct_labels |= set(labels) - {None}
        if len(self._distinct_labels) > _MAX_DISTINCT_LABELS:
            raise InputError(f"the label field {self.field!r} has more than {_MAX_DISTINCT_LABELS:,} different values")
        is_label = np.array([column.name == self.field for column in batch.columns], bool)[batch.cell_columns]
        batch = replace(batch, cell_values=np.where(is_label, np.nan, batch.cell_values))
        return replace(chunk, decoded=replace(chunk.decoded, batch=batch))

    def compute_truth(self) -> NDArray[np.float64]:
        labels, anomaly_labels = self._labels, self._anomaly_labels
        if len(self._distinct_labels) == 1 and None in labels:  # one class is labelled, and the other is blank
            labels = ["(blank)" if label is None else label for label in labels]
            if not (anomaly_labels or self._normal_labels or "0" in self._distinct_labels):
                anomaly_labels = list(self._distinct_labels)
        return compute_truth(labels, self.field, anomaly_labels, self._normal_labels)


class AccuracyEvaluator:
    def __init__(self, truth: NDArray[np.float64], slots: NDArray[np.int32]) -> None:
        self._is_labelled, self._is_anomaly = ~np.isnan(truth), truth == 1
        order = np.argsort(slots, kind="stable")
        is_episode_start = self._is_anomaly[order]
        is_episode_start[1:] &= ~self._is_anomaly[order[:-1]] | (np.diff(slots[order]) != 0)
        self._episode_ids = np.empty(len(order), np.int64)
        self._episode_ids[order] = np.cumsum(is_episode_start)

    def evaluate_alerts(self, is_alert: NDArray[np.bool_]) -> Accuracy:
        is_true_alert = is_alert & self._is_anomaly
        counts = (int(mask.sum()) for mask in (is_true_alert, is_alert & self._is_labelled, self._is_anomaly))
        return Accuracy._make((*counts, len(np.unique(self._episode_ids[is_true_alert])), int(self._episode_ids.max())))

"""Adapts any scikit-learn or PyOD detector, or a pipeline that ends in one, to this package's score convention."""

from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import clone
from sklearn.pipeline import Pipeline

from windthrow.errors import InputError, SettingsError
from windthrow.methods.base import OutlierDetector
from windthrow.methods.isolation_forest import IsolationForest
from windthrow.methods.scaling import compute_quantiles


class DetectorAdapter(NamedTuple):
    """A fitted clone of a detector, with higher scores for anomalies."""

    detector: Any
    medians: np.ndarray | None
    """Impute missing values for a third-party detector. None for a pipeline, which has its own preprocessing."""

    @classmethod
    def fit(cls, template: Any, data: np.ndarray, seed: int) -> Self:
        """Fit a clone of `template`, or a forest if it is None. `seed` replaces each `random_state` that is None."""
        detector = IsolationForest() if template is None else clone(template)
        parameters = detector.get_params()
        unseeded = [name for name, value in parameters.items() if name.endswith("random_state") and value is None]
        detector.set_params(**dict.fromkeys(unseeded, seed))
        if not (hasattr(detector, "score_samples") or hasattr(detector, "decision_function")):
            raise SettingsError(
                f"{type(detector).__name__} cannot score new rows: it has neither score_samples nor decision_function"
                + (" (set novelty=True)" if any("novelty" in name for name in parameters) else "")
            )
        accepts_missing = isinstance(detector, OutlierDetector | Pipeline)
        adapter = cls(detector, None if accepts_missing else compute_quantiles(data, [0.5])[0])
        detector.fit(adapter._impute_missing(data))
        return adapter

    def score_rows(self, data: np.ndarray) -> np.ndarray:
        detector, data = self.detector, self._impute_missing(data)
        last_step = detector[-1] if isinstance(detector, Pipeline) else detector
        if hasattr(last_step, "decision_scores_"):  # PyOD, whose sign is the opposite of scikit-learn's
            scores = detector.decision_function(data)
        else:
            scores = -(getattr(detector, "score_samples", None) or detector.decision_function)(data)
        scores, name = np.asarray(scores, np.float64).ravel(), type(last_step).__name__
        if scores.size != len(data):
            raise InputError(f"{name} returned {scores.size} scores for {len(data)} rows")
        if nan_count := np.isnan(scores).sum():
            raise InputError(f"{name} returned NaN for {nan_count} of {len(data)} rows")
        return scores

    def _impute_missing(self, data: np.ndarray) -> np.ndarray:
        return data if self.medians is None else np.where(np.isnan(data), self.medians, data)

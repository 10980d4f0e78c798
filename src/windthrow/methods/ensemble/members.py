"""Ensemble members that differ by algorithm, parameters, preprocessing, features and rows."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np
from sklearn.pipeline import make_pipeline

from windthrow.methods.adapter import DetectorAdapter
from windthrow.methods.base import OutlierDetector, compute_threshold, sample_rows
from windthrow.methods.isolation_forest import IsolationForest
from windthrow.methods.neighbours import LocalOutliers, NeighbourDistance
from windthrow.methods.reduction import PrincipalComponents
from windthrow.methods.univariate.fences import MedianDeviation
from windthrow.methods.validation import Seed, check_parameter, check_positive, resolve_seed


@dataclass(eq=False, repr=False)
class Subspace(OutlierDetector):
    """Fits a detector on a subset of the features and a sample of the rows.

    Args:
        detector: Any scikit-learn or PyOD detector; by default the isolation forest.
        features: The feature indices, or the fraction of features to sample.
        rows: The fraction of rows to sample.
        contamination: The fraction of training rows to classify as outliers.
        random_state: The seed of both samples, and of a `detector` without its own seed.

    >>> Subspace(MedianDeviation(), features=[1]).fit([[0, 1], [9, 2], [0, 3]]).anomaly_score([[99, 2]])
    array([0.])
    """

    detector: Any = None
    _: KW_ONLY
    features: float | Sequence[int] = 0.5
    rows: float = 1.0
    contamination: float = 0.1
    random_state: Seed = None

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        check_positive(self, "rows", maximum=1)
        check_positive(self, "contamination", maximum=0.5)
        seed, features = resolve_seed(self.random_state), np.asarray(self.features)
        if features.ndim == 0:
            check_positive(self, "features", maximum=1)
            observed = np.flatnonzero(~np.isnan(data).all(axis=0))
            features = np.sort(sample_rows(observed, int(np.ceil(features * observed.size)), seed))
        is_valid = features.size > 0 and features.dtype.kind == "i" and np.isin(features, range(data.shape[1])).all()
        check_parameter(self, "features", bool(is_valid), f"a fraction, or indices below {data.shape[1]}")
        sample = sample_rows(data[:, features], int(np.ceil(self.rows * len(data))), seed + 1)
        self.features_, self.adapter_ = features, DetectorAdapter.fit(self.detector, sample, seed)
        return compute_threshold(self._score_rows(data), self.contamination)

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self.adapter_.score_rows(data[:, self.features_])


def diverse_members() -> dict[str, Any]:
    """Return the default members of an `Ensemble`, unfitted and by name.

    >>> diverse_members()["forest"]
    IsolationForest()
    """
    return {
        "forest": IsolationForest(),
        "forest_of_small_trees": IsolationForest(max_samples=32),
        "pca_extended_forest": make_pipeline(PrincipalComponents(0.95), IsolationForest(extension_level="full")),
        "median_deviation": MedianDeviation(),
        "local_outlier_factor": LocalOutliers(),
        "neighbours_among_few_rows": Subspace(NeighbourDistance(), features=1.0, rows=0.25),
        **{f"neighbours_on_half_the_features_{number}": Subspace(NeighbourDistance()) for number in (1, 2)},
    }

"""The first step of methods I to III and V to VII: pair each row with its forest score, and cluster the pairs."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from windthrow.methods.base import OutlierDetector
from windthrow.methods.isolation_forest import IsolationForest
from windthrow.methods.scaling import RobustScaler
from windthrow.methods.validation import Seed, resolve_seed
from windthrow.scoring.shapes import check_shape
from windthrow.scoring.two_means import WEIGHT, compute_margins, fit_column_weights, fit_two_means

# With one start, 2-means reaches a poor local optimum often enough to more than double method I's false positives.
_START_COUNT = 10


def cluster_pairs(pairs: np.ndarray, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """Return the 2-means model of `pairs`, and the mask of its minority cluster."""
    model, in_minority = np.empty((3, pairs.shape[1])), np.empty(len(pairs), bool)
    fit_two_means(pairs, in_minority, model, _START_COUNT, np.uint64(seed))
    return model, in_minority


def _build_pairs(data: np.ndarray, scaler: RobustScaler, forest: IsolationForest) -> np.ndarray:
    """Return each row's standardised values, followed by its forest score."""
    return np.column_stack([scaler.transform(data, impute=True), forest.anomaly_score(scaler.transform(data))])


class PairSplit(NamedTuple):
    """A forest, and the two clusters of its training pairs."""

    scaler: RobustScaler
    forest: IsolationForest
    clusters: np.ndarray

    def build_pairs(self, data: np.ndarray) -> np.ndarray:
        return _build_pairs(data, self.scaler, self.forest)

    def compute_margins(self, pairs: np.ndarray) -> np.ndarray:
        """Return margins that are positive for the pairs in the minority cluster."""
        check_shape("clusters", self.clusters, 3, pairs.shape[1])
        compute_margins(pairs, self.clusters, margins := np.empty(len(pairs)))
        return margins


@dataclass(eq=False, repr=False, kw_only=True)
class PairDetector(OutlierDetector):
    """A method on (value, score) pairs. Its anomaly score is positive for outliers."""

    n_estimators: int = 100
    extension_level: Any = 0
    random_state: Seed = None

    def _fit_pairs(self, pairs: np.ndarray, in_minority: np.ndarray) -> None:
        """Fit the method's own model, if it has one."""

    def _score_pairs(self, pairs: np.ndarray) -> np.ndarray:
        raise NotImplementedError

    def split_pairs(self, data: np.ndarray) -> tuple[PairSplit, np.ndarray]:
        """Run the first step of `fit` on a float matrix, and return the split and the training pairs."""
        seed, scaler = resolve_seed(self.random_state), RobustScaler.fit(data)
        forest = IsolationForest(self.n_estimators, extension_level=self.extension_level, random_state=seed)
        pairs = _build_pairs(data, scaler, forest.fit(scaler.transform(data)))
        return PairSplit(scaler, forest, cluster_pairs(pairs, seed)[0]), pairs

    def fit_score_pairs(self, split: PairSplit, pairs: np.ndarray) -> np.ndarray:
        """Return the training rows' anomaly scores from a result of `split_pairs`, which several methods can share."""
        self._fit_from_split(split, pairs)
        return self._score_pairs(pairs)

    def _fit_from_split(self, split: PairSplit, pairs: np.ndarray) -> None:
        self.split_ = split
        self._fit_pairs(pairs, split.compute_margins(pairs) > 0)

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        self._fit_from_split(*self.split_pairs(data))
        return 0.0

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self._score_pairs(self.split_.build_pairs(data))


class PairScaler(NamedTuple):
    """Standardises pairs as 2-means does: all values together have the same weight as the score."""

    mean: np.ndarray
    factor: np.ndarray

    @classmethod
    def fit(cls, pairs: np.ndarray) -> Self:
        fit_column_weights(pairs, model := np.empty((3, pairs.shape[1])))
        # A constant column keeps its robust scale, in which any change is extreme.
        return cls(pairs.mean(axis=0), np.where(model[WEIGHT] > 0, np.sqrt(model[WEIGHT]), 1))

    def transform(self, pairs: np.ndarray) -> np.ndarray:
        return (pairs - self.mean) * self.factor

"""Vd-LOD: candidates from a local outlier factor, verified by negative selection and by density in feature blocks."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

import numpy as np

from windthrow.errors import InputError
from windthrow.inference.verification import compute_density_ratio
from windthrow.methods.base import compute_threshold, sample_rows
from windthrow.methods.categorical import is_missing
from windthrow.methods.isolation_forest import IsolationForest
from windthrow.methods.neighbours import MAX_REFERENCE_ROWS, NeighbourIndex
from windthrow.methods.scaling import ScaledDetector
from windthrow.methods.validation import Seed, check_integer, check_labels, check_positive, resolve_seed
from windthrow.methods.vd_lod.negative_selection import SelfSet
from windthrow.methods.vd_lod.pseudo_labels import UNLABELLED, propagate_labels
from windthrow.methods.vd_lod.weights import compute_feature_weights
from windthrow.scoring.shapes import check_shape

# Bray-Curtis requires positive values, so each feature's training minimum is shifted to this many standard deviations.
_SHIFTED_MINIMUM = 1.0
# The neighbour count and the minimum distance, in standard deviations, of a block's density ratio. With smaller
# values, the tails of normal data pass verification.
_BLOCK_NEIGHBOURS, _BLOCK_MIN_DISTANCE = 5, 0.5


@dataclass(eq=False, repr=False)
class VdLOD(ScaledDetector):
    """Vd-LOD, as `docs/methods.md` interprets it: pseudo-labels, feature weights, candidates and their verification.

    A verified row's score is its outlier factor. Other rows are ordered by that factor, below every verified row.

    Args:
        candidate_share: The fraction of training rows that become candidates, before verification.
        n_neighbors: The neighbour count of the outlier factor.
        keep_features: The fraction of features to keep, by weight. Anomalies in a dropped feature are not detected.
        block_size: The number of features in a block.
        block_ratio: The density ratio that a candidate must reach in at least one block.
        levels: The number of bins into which negative selection discretises each feature's inlier range.
        run: The number of adjacent features that must match; by default enough to make a random match rare.
        centre_size: A group of at least this many matching verified training rows becomes normal; by default none.
        normal_classes: The labels in `y` that are normal. Rows labelled None, NaN or -1 get pseudo-labels. By default
            `y` is ignored.
        random_state: The random seed.

    Attributes:
        feature_weights_: The weight of each feature; 0 if it was dropped.
        trusted_, candidates_, verified_: Masks of the inliers, candidates and outliers among the training rows.
        centres_, centre_sizes_: The centroid and size of each group of matching verified rows.

    >>> rows = np.random.default_rng(0).normal(size=(200, 4))
    >>> rows[7] = 8
    >>> int(VdLOD(random_state=0).fit(rows).rank(rows)[0][0])
    7
    """

    candidate_share: float = 0.1
    _: KW_ONLY
    n_neighbors: int = 20
    keep_features: float = 0.5
    block_size: int = 3
    block_ratio: float = 3.0
    levels: int = 8
    run: int | None = None
    centre_size: int | None = None
    normal_classes: Sequence[Any] | None = None
    random_state: Seed = None

    def _fit_scaled(self, data: np.ndarray, y: Any) -> float:
        self._check_parameters()
        self._block_size, self._block_ratio = self.block_size, self.block_ratio
        seed, self.minima_ = resolve_seed(self.random_state), data.min(axis=0)
        labels, outlier_classes = self._initialise_labels(data, y, seed)
        self.feature_weights_ = np.ones(data.shape[1])
        is_outlier = np.isin(propagate_labels(self._apply_weights(data), labels), outlier_classes)
        self.feature_weights_ = compute_feature_weights(data, is_outlier, self.keep_features)
        weighted = self._apply_weights(data)
        self.trusted_ = ~np.isin(propagate_labels(weighted, labels), outlier_classes)

        reference_rows = sample_rows(weighted[self.trusted_], MAX_REFERENCE_ROWS, seed)
        self.index_ = NeighbourIndex(reference_rows, self.n_neighbors, "braycurtis")
        factors = self.index_.compute_outlier_factors(weighted)
        self.threshold_ = compute_threshold(factors, self.candidate_share)
        self.candidates_ = factors > self.threshold_

        reduced, is_self = data[:, self.feature_weights_ > 0], self.trusted_ & ~self.candidates_
        self_rows = reduced[is_self if is_self.any() else self.trusted_]
        self.self_set_ = SelfSet(self_rows, self.levels, self.run)
        self.self_columns_ = np.ascontiguousarray(sample_rows(self_rows, MAX_REFERENCE_ROWS, seed).T, np.float32)
        self.verified_ = self._verify_candidates(data, factors)
        self._fit_centres(data, reduced)
        return self.threshold_

    def _score_scaled(self, data: np.ndarray) -> np.ndarray:
        factors, threshold = self.index_.compute_outlier_factors(self._apply_weights(data)), self.threshold_
        return np.where(self._verify_candidates(data, factors), factors, threshold / (1 + threshold / factors))

    def _check_parameters(self) -> None:
        check_positive(self, "candidate_share", maximum=0.5)
        check_positive(self, "keep_features", maximum=1)
        check_positive(self, "block_ratio")
        check_integer(self, "levels", minimum=2)
        check_integer(self, "n_neighbors", "block_size")
        check_integer(self, *(name for name in ("run", "centre_size") if getattr(self, name) is not None))

    def _initialise_labels(self, data: np.ndarray, y: Any, seed: int) -> tuple[np.ndarray, np.ndarray]:
        """Return each row's initial class index for self-training, and the indices of the outlier classes."""
        if self.normal_classes is None:
            scores = IsolationForest(random_state=seed).fit(data).anomaly_score(data)
            median, upper_quantile = np.quantile(scores, [0.5, 1 - self.candidate_share / 2])
            return np.select([scores <= median, scores > upper_quantile], [0, 1], UNLABELLED), np.array([1])
        if y is None:
            raise InputError("normal_classes requires labels: call fit(X, y), with None or -1 for an unknown label")
        class_indices: dict[Any, int] = {}
        labels = [
            UNLABELLED if is_missing(label) or label == -1 else class_indices.setdefault(label, len(class_indices))
            for label in check_labels(y, len(data)).tolist()
        ]
        outlier_classes = [index for label, index in class_indices.items() if label not in self.normal_classes]
        if len(outlier_classes) == len(class_indices):
            raise InputError(f"no training row has a label in normal_classes={self.normal_classes!r}")
        return np.array(labels), np.array(outlier_classes)

    def _apply_weights(self, data: np.ndarray) -> np.ndarray:
        kept = self.feature_weights_ > 0
        return (data - self.minima_ + _SHIFTED_MINIMUM)[:, kept] * self.feature_weights_[kept]

    def _verify_candidates(self, data: np.ndarray, factors: np.ndarray) -> np.ndarray:
        verified, reduced = factors > self.threshold_, data[:, self.feature_weights_ > 0]
        verified[verified] = ~self.self_set_.match_rows(reduced[verified])
        verified[verified] = [self._has_isolated_block(row) for row in reduced[verified].astype(np.float32)]
        return verified

    def _has_isolated_block(self, row: np.ndarray) -> bool:
        columns, count = self.self_columns_, self.self_columns_.shape[1]
        check_shape("self_columns_", columns, row.size, count)
        options = _BLOCK_NEIGHBOURS, _BLOCK_MIN_DISTANCE, np.empty((3, max(count, row.size)), np.float32)
        blocks = (slice(start, start + self._block_size) for start in range(0, row.size, self._block_size))
        ratios = (compute_density_ratio(columns[block], count, row[block], *options) for block in blocks)
        return any(ratio >= self._block_ratio for ratio in ratios)

    def _fit_centres(self, data: np.ndarray, reduced: np.ndarray) -> None:
        outliers = np.flatnonzero(self.verified_)
        components = self.self_set_.group_rows(reduced[outliers])
        _, groups, self.centre_sizes_ = np.unique(components, return_inverse=True, return_counts=True)
        totals = np.zeros((self.centre_sizes_.size, data.shape[1]))
        np.add.at(totals, groups, data[outliers])
        self.centres_ = totals / self.centre_sizes_[:, None] * self.scaler_.scale + self.scaler_.centre
        if self.centre_size is not None:
            new_inliers = outliers[self.centre_sizes_[groups] >= self.centre_size]
            self.self_set_.add_rows(reduced[new_inliers])
            self.verified_[new_inliers] = False

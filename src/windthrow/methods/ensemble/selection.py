"""Greedy forward selection of accurate, complementary members, against real or surrogate labels."""

from collections.abc import Callable

import numpy as np

from windthrow.methods.metrics import compute_auroc, compute_precision_at_k
from windthrow.methods.scaling import RobustScaler

SELECTION_METRICS = {"auroc": compute_auroc, "precision_at_k": compute_precision_at_k}

# An additional member must raise the metric by this much to justify its cost.
_MIN_GAIN = 0.001
# The range of synthetic spikes, in robust standard deviations from the median: clear, but not to every detector.
_SPIKE_RANGE = (4, 8)


def select_members(
    scores: np.ndarray, truth: np.ndarray, combine: Callable[[np.ndarray], np.ndarray], metric: str, max_members: int
) -> tuple[list[int], float]:
    """Return the selected column indices of `scores` in order of selection, and the metric of their combination.

    Each step adds the member that most improves the combination, which excludes near duplicates. A member with an
    AUROC of at most 0.5 is considered only if no member is better.
    """
    accurate = [member for member in range(scores.shape[1]) if compute_auroc(truth, scores[:, member]) > 0.5]
    candidates, quality = accurate or list(range(scores.shape[1])), -np.inf
    selected: list[int] = []
    while candidates and len(selected) < max_members:
        results = [SELECTION_METRICS[metric](truth, combine(scores.take([*selected, i], axis=1))) for i in candidates]
        if max(results) < quality + _MIN_GAIN:
            break
        quality = max(results)
        selected.append(candidates.pop(results.index(quality)))
    return selected, quality


def generate_anomalies(data: np.ndarray, count: int, seed: int) -> np.ndarray:
    """Return copies of rows with a spike in one feature, a shift in half of the features, or half from other rows."""
    rng, scaler, feature_count = np.random.default_rng(seed), RobustScaler.fit(data), data.shape[1]
    anomalies = rng.choice(data, count)
    for index, row in enumerate(anomalies):
        variant = index % 3 if feature_count > 1 else 0
        features = rng.choice(feature_count, (feature_count + 1) // 2 if variant else 1, replace=False)
        if variant == 2:  # each value is normal, but their combination is not
            row[features] = data[rng.integers(len(data), size=features.size), features]
        else:
            shifts = rng.choice([-1, 1], features.size) * rng.uniform(*_SPIKE_RANGE, features.size) / (variant + 1)
            row[features] = scaler.centre[features] + shifts * scaler.scale[features]
    return anomalies

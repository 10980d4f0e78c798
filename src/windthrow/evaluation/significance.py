"""Wilcoxon's signed-rank test on each pair of methods over the replications, with Holm's correction."""

from itertools import combinations

import numpy as np
from scipy.stats import wilcoxon


def apply_holm_correction(p_values: np.ndarray) -> np.ndarray:
    order, adjusted = np.argsort(p_values), np.empty(p_values.size)
    adjusted[order] = np.maximum.accumulate(p_values[order] * np.arange(p_values.size, 0, -1))
    return np.minimum(adjusted, 1)


def compute_pairwise_p_values(values: np.ndarray) -> np.ndarray:
    """Return a symmetric matrix for `values` of shape (replications, methods). A pair skips rows with a NaN."""
    method_count, p_values = values.shape[1], []
    for first, second in combinations(values.T, 2):
        deltas = np.round(first - second, 12)  # rounded, so that equal differences of fractions tie
        deltas = deltas[np.abs(deltas) > 0]
        p_values.append(wilcoxon(deltas, correction=True, method="asymptotic").pvalue if deltas.size else 1.0)
    matrix, upper_indices = np.full((method_count, method_count), np.nan), np.triu_indices(method_count, 1)
    matrix[upper_indices] = matrix[upper_indices[::-1]] = apply_holm_correction(np.array(p_values))
    return matrix

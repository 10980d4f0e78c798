"""Metrics of `scores` against a boolean `truth`. scikit-learn's input checks would dominate the simulation study."""

import numpy as np

METRIC_NAMES = ("TP", "FP", "FN", "TN", "accuracy", "precision", "recall", "F1", "AUC", "AUCPR")


def sum_rank_bounds(sorted_values: np.ndarray, queries: np.ndarray) -> np.ndarray:
    """Return twice the count of `sorted_values` below each query, with a tie counted as half."""
    return np.searchsorted(sorted_values, queries, "left") + np.searchsorted(sorted_values, queries, "right")


def compute_auroc(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return the probability that an anomaly scores higher than a normal row, with a tie counted as half."""
    normal_scores = np.sort(scores[~truth])
    return float(sum_rank_bounds(normal_scores, scores[truth]).mean() / (2 * normal_scores.size))


def compute_average_precision(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return the mean, over anomalies, of the precision among the rows that score at least as high."""
    thresholds = np.sort(scores[truth])
    hits, flagged = (values.size - np.searchsorted(values, thresholds) for values in (thresholds, np.sort(scores)))
    return float(np.mean(hits / flagged))


def compute_precision_at_k(truth: np.ndarray, scores: np.ndarray) -> float:
    """Return the precision of the k highest scores, for k anomalies. Rows tied at rank k count proportionally."""
    k = truth.sum()
    above = scores > (threshold := np.partition(scores, -k)[-k])
    return float((truth[above].sum() + (k - above.sum()) * truth[scores == threshold].mean()) / k)


def compute_metrics(truth: np.ndarray, scores: np.ndarray) -> list[float]:
    """Return the values of `METRIC_NAMES`, for `scores` that are positive on flagged rows. An undefined one is NaN."""
    tn, fp, fn, tp = np.bincount(2 * truth + (scores > 0), minlength=4).tolist()
    ratios = [(tp + tn, truth.size), (tp, tp + fp), (tp, tp + fn), (2 * tp, 2 * tp + fp + fn)]
    has_both_classes = 0 < tp + fn < truth.size
    areas = [area(truth, scores) if has_both_classes else np.nan for area in (compute_auroc, compute_average_precision)]
    return [tp, fp, fn, tn, *(count / total if total else np.nan for count, total in ratios), *areas]

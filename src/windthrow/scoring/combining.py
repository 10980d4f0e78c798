"""Rules that combine the scores of ensemble members, which must share a direction and a scale."""

import numpy as np
from numpy import ndarray

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.order_statistics import insert_sorted

COMBINE_RULES = ("maximum", "mean", "median", "percentile", "top_mean")
MAXIMUM, MEAN, MEDIAN, PERCENTILE, TOP_MEAN = range(len(COMBINE_RULES))


@no_alloc_kernel
def combine_scores(scores: ndarray, rule: int, percentile: float, top_count: int) -> float:
    """Combine one row's `scores`, which are overwritten. NaN scores are ignored; the result is NaN if all are NaN.

    Only PERCENTILE reads `percentile` (0 to 100, interpolated), and only TOP_MEAN reads `top_count` (at least 1).
    """
    count = 0
    if rule == MAXIMUM:  # the stream's default, which avoids the mispredicted branches of a sort
        maximum = -np.inf
        for score in scores:
            maximum, count = score if score > maximum else maximum, count + (not np.isnan(score))
        return maximum if count else np.nan
    for member in range(scores.size):
        if not np.isnan(scores[member]):
            count = insert_sorted(scores, count, scores[member])
    if count == 0:
        return np.nan
    if rule in (MEDIAN, PERCENTILE):
        position = (count - 1) * (50.0 if rule == MEDIAN else percentile) / 100
        lower, fraction = int(position), position - int(position)
        return scores[lower] * (1 - fraction) + scores[lower + 1] * fraction if fraction else scores[lower]
    averaged_count, total = count if rule == MEAN else min(top_count, count), 0.0
    for index in range(count - averaged_count, count):
        total += scores[index]
    return total / averaged_count


@no_alloc_kernel
def combine_rows(scores: ndarray, rule: int, percentile: float, top_count: int, out: ndarray) -> None:
    """Apply `combine_scores` to each row of a (rows, members) matrix."""
    for row in range(len(scores)):
        out[row] = combine_scores(scores[row], rule, percentile, top_count)

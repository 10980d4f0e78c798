"""Conformal p-values: the rank of a score among calibration scores from models that were not trained on them."""

import math

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.order_statistics import count_at_least


@no_alloc_kernel
def compute_rank(calibration: np.ndarray, score: float | np.floating) -> int:
    """Return 1 plus the count of `calibration` scores of at least `score`, so that ties are conservative."""
    return 1 + count_at_least(calibration, score)


@no_alloc_kernel
def compute_marginal_p_value(rank: float, size: int) -> float:
    """Return a p-value that is valid on average over calibration sets of `size` exchangeable records."""
    return rank / (size + 1)


@no_alloc_kernel
def compute_conditional_p_value(rank: int, size: int, risk: float) -> float:
    """Return a p-value that is valid conditionally on the calibration set, with probability 1 - `risk`.

    This is the Simes adjustment of Bates, Candès, Lei, Romano and Sesia (2023), with k = `size` // 2.
    """
    k, lower = size // 2, size + 1 - rank
    if k == 0 or lower < k:
        return 1.0
    log_ratio = math.lgamma(lower + 1) - math.lgamma(lower - k + 1) - math.lgamma(size + 1) + math.lgamma(size - k + 1)
    return -math.expm1((math.log(risk) + log_ratio) / k)

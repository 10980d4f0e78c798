"""Procedures that control the false discovery rate: the expected fraction of discoveries that are false."""

import math

import numpy as np
from numpy.typing import NDArray

from windthrow.jit.decorators import no_alloc_kernel

# Normalises the spending sequence of Javanmard and Montanari (2018) to a sum of at most 1.
_SPENDING_SCALE = 0.07720838
# The η of memory-decay LORD: the fraction of the level that is spent regardless of earlier discoveries.
_LORD_FLOOR_FRACTION = 0.5
# Storey's λ: p-values above it estimate the fraction of true null hypotheses.
_STOREY_CUTOFF = 0.5


@no_alloc_kernel
def compute_step_up_level(rate: float, discovery_count: int, test_count: int) -> float:
    """Return the Benjamini-Hochberg threshold for one more discovery among `test_count` tests."""
    return rate * (discovery_count + 1) / test_count


@no_alloc_kernel
def _find_cutoff(sorted_p_values: np.ndarray, rate: float) -> float:
    for index in range(len(sorted_p_values) - 1, -1, -1):
        if sorted_p_values[index] <= compute_step_up_level(rate, index, len(sorted_p_values)):
            return sorted_p_values[index]
    return -1.0


def apply_benjamini_hochberg(p_values: NDArray[np.floating], rate: float) -> NDArray[np.bool_]:
    """Return the mask of the `p_values` that are discoveries."""
    return p_values <= _find_cutoff(np.sort(p_values).astype(np.float64), rate)


def apply_storey(p_values: NDArray[np.floating], rate: float) -> NDArray[np.bool_]:
    """Apply Benjamini-Hochberg at `rate` divided by the estimated fraction of true null hypotheses."""
    null_fraction = (1 + np.count_nonzero(p_values > _STOREY_CUTOFF)) / (max(len(p_values), 1) * (1 - _STOREY_CUTOFF))
    return apply_benjamini_hochberg(p_values, rate / null_fraction) & (p_values <= _STOREY_CUTOFF)


@no_alloc_kernel
def _compute_spending(number: int) -> float:
    return _SPENDING_SCALE * math.log(max(number, 2)) / (number * math.exp(math.sqrt(math.log(number))))


@no_alloc_kernel
def compute_lord_level(rate: float, decay: float, test_number: int, discoveries: np.ndarray) -> float:
    """Return the threshold of memory-decay LORD (Rebjock, Kurt, Januschowski and Callot, 2021) for one test.

    Tests are numbered from 1, and `discoveries` holds the numbers of earlier ones. Omitting any only lowers the level.
    """
    fraction = _LORD_FLOOR_FRACTION * max(_compute_spending(test_number), 1 - decay)
    for discovery in discoveries:
        fraction += decay ** float(test_number - discovery) * _compute_spending(test_number - discovery)
    return rate * fraction

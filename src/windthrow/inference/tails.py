"""The tail of a statistic, estimated from its maxima over blocks of records, and the limit that it rarely exceeds.

A quantile of block maxima ignores a single outage, absorbs whatever happens in most blocks, and converts to a rate per
unit of time. Above that quantile, the maxima are modelled with an exponential tail (peaks over threshold).
"""

import numpy as np

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.order_statistics import select_kth_highest

MAX_STATISTICS = 5
RING_LENGTH = 256
"""The number of block maxima that are stored for each statistic."""
MIN_BLOCK_LENGTH = 6

TAILS = np.dtype(
    [
        ("values", "f8", MAX_STATISTICS),  # of the current record
        ("maxima", "f8", MAX_STATISTICS),  # of the current block
        ("quantiles", "f8", MAX_STATISTICS),  # the usual extremes
        ("limits", "f8", MAX_STATISTICS),  # infinite until there are enough blocks
        ("remaining_count", "i8"),  # records until the current block ends
        ("block_count", "i8"),
    ]
)

PRIOR_SPREAD = 0.133
"""The mean excess of a Gaussian block maximum over its quantile, relative to that quantile."""
_TAIL_SHARE = 0.1
# One excess counts as at most this multiple of the quantile. A large one would raise the limit that admits it.
_MAX_EXCESS = 4.0
# A maximum is stored as at most this multiple of the limit, so that a few spikes cannot blind a new key.
_MAX_LIMIT_GROWTH = 3.0
_MIN_BLOCK_COUNT = 8
# A limit from `n` blocks is widened by this over `n`, since few blocks understate the quantile.
_SMALL_SAMPLE_MARGIN = 3.0
# Limits grow with the square root of the log return period, as a Gaussian tail does; exponential growth would blind a
# stream with many records per second. The two agree at this log return period.
_REFERENCE_LOG_PERIOD = 5.5
_MAX_FLOAT32 = 3e38


@no_alloc_kernel
def reset_tails(tails: np.void) -> None:
    for statistic in range(MAX_STATISTICS):
        tails["values"][statistic] = tails["maxima"][statistic] = tails["quantiles"][statistic] = 0.0
        tails["limits"][statistic] = np.inf
    tails["remaining_count"], tails["block_count"] = MIN_BLOCK_LENGTH, 0


@no_alloc_kernel
def update_maxima(tails: np.void) -> None:
    for statistic in range(MAX_STATISTICS):
        value, maximum = tails["values"][statistic], tails["maxima"][statistic]
        tails["maxima"][statistic] = value if value > maximum else maximum


@no_alloc_kernel
def close_block(tails: np.void, rings: np.ndarray, block_length: int) -> bool:
    """Move the maxima to `rings`, and return whether the limits are due for an update. Early blocks are shorter."""
    for statistic in range(len(rings)):
        cap = _MAX_LIMIT_GROWTH * tails["limits"][statistic] if tails["quantiles"][statistic] > 0 else np.inf
        rings[statistic, tails["block_count"] % RING_LENGTH] = min(tails["maxima"][statistic], cap, _MAX_FLOAT32)
        tails["maxima"][statistic] = 0.0
    tails["block_count"] = count = tails["block_count"] + 1
    tails["remaining_count"] = min(block_length, max(MIN_BLOCK_LENGTH, count // 2))
    # A fit costs as much as hundreds of records, so it waits until a good part of the ring is new.
    return count >= _MIN_BLOCK_COUNT and count % (RING_LENGTH // 8 if count > RING_LENGTH else 1 + count // 16) == 0


@kernel
def get_maxima(tails: np.void, rings: np.ndarray, statistic: int) -> np.ndarray:
    """The first quarter of a new key's blocks is dropped, because its forecasts were still converging."""
    count = tails["block_count"]
    return rings[statistic, count // 4 : count] if count <= RING_LENGTH else rings[statistic, :RING_LENGTH]


@no_alloc_kernel
def fit_tail(tails: np.void, rings: np.ndarray, statistic: int, prior_weight: float) -> float:
    """Set the quantile of `statistic`, and return the relative mean excess over it, shrunk towards `PRIOR_SPREAD`.

    Maxima past the current limit are excluded from the mean excess, so that incidents do not mask their repeats.
    """
    maxima = get_maxima(tails, rings, statistic)
    quantile = np.float64(select_kth_highest(maxima, max(int(np.ceil(_TAIL_SHARE * len(maxima))), 2)))
    excess_sum, excess_count, limit = 0.0, 0, tails["limits"][statistic]
    for maximum in maxima:
        is_excess = (maximum > quantile) & (maximum <= limit)
        excess_sum, excess_count = (
            excess_sum + is_excess * min(maximum - quantile, _MAX_EXCESS * quantile),
            excess_count + is_excess,
        )
    tails["quantiles"][statistic] = quantile
    relative_sum = excess_sum / quantile if quantile > 0 else 0.0
    return (relative_sum + prior_weight * PRIOR_SPREAD) / (excess_count + prior_weight)


@no_alloc_kernel
def compute_log_period(tails: np.void, records_per_exceedance: float) -> float:
    """The number of mean excesses above the quantile that is exceeded once in `records_per_exceedance`."""
    log_period = np.log(max(_TAIL_SHARE * records_per_exceedance / tails["remaining_count"], 2.0))
    return np.sqrt(_REFERENCE_LOG_PERIOD * log_period)


@no_alloc_kernel
def compute_limit(tails: np.void, statistic: int, relative_margin: float, min_margin: float, span: float) -> float:
    """The quantile plus a margin. `span` is the number of blocks that amount to one independent block."""
    quantile = tails["quantiles"][statistic]
    widening = 1 + _SMALL_SAMPLE_MARGIN * span / min(tails["block_count"], RING_LENGTH)
    return (quantile + max(quantile * relative_margin, min_margin)) * widening

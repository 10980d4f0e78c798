"""Limits for a record as a whole: its distance to the inliers, its largest residual, and how many fields deviate."""

import numpy as np

from windthrow.inference.tails import close_block, compute_limit, compute_log_period, fit_tail, update_maxima
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.clock import WEEK, get_record_interval
from windthrow.stream.kernels.config import CORRELATION
from windthrow.stream.state.accessors import get_joint_rings
from windthrow.stream.state.layout import BREADTH, DISTANCE, JOINT_STATISTIC_COUNT, RESIDUAL

_BLOCK_LENGTH, _PRIOR_WEIGHT = 32, 4.0
# The multiples of the fitted tails. The breadth is a mean of bounded terms, so its far tail is light.
_MARGIN, _BREADTH_MARGIN = 1.4, 0.35
# Among unrelated fields the residual is nearly 0, so its margin is at least this many standard deviations of a field.
_MIN_RESIDUAL_MARGIN = 3.0
# The breadth's margin is at least this over the square root of the number of fields, as its sampling error is.
_MIN_BREADTH_MARGIN = 0.3


@no_alloc_kernel
def measure_joint_ratio(key: np.void, scoring: np.void, breadth: float) -> None:
    """Set `joint_ratio`: above 1 if the record as a whole exceeds a limit, and otherwise 0."""
    values, limits, is_multivariate = key["tails"]["values"], key["tails"]["limits"], key["varying_count"] > 1
    values[DISTANCE] = scoring["member_scores"][CORRELATION] if is_multivariate else np.nan
    values[RESIDUAL] = scoring["max_residual"] if is_multivariate else np.nan
    values[BREADTH] = np.sqrt(breadth) if is_multivariate and key["is_serial"] else np.nan
    scoring["joint_ratio"] = 0.0
    for statistic in range(JOINT_STATISTIC_COUNT):
        if values[statistic] > limits[statistic]:
            scoring["joint_ratio"] = max(scoring["joint_ratio"], values[statistic] / limits[statistic])


@no_alloc_kernel
def update_joint_limits(key: np.void, config: np.void) -> None:
    """Learn from a trusted record."""
    tails = key["tails"]
    if key["varying_count"] < 2:
        return
    update_maxima(tails)
    tails["remaining_count"] -= 1
    if tails["remaining_count"] > 0 or not close_block(tails, get_joint_rings(key), _BLOCK_LENGTH):
        return
    record_count = WEEK / get_record_interval(key["clock"]) / config["false_incidents_per_week"]
    extent = config["margin"] * compute_log_period(tails, record_count)
    for statistic, multiple, min_margin in (
        (DISTANCE, _MARGIN, 1e-3),
        (RESIDUAL, _MARGIN, _MIN_RESIDUAL_MARGIN),
        (BREADTH, _BREADTH_MARGIN, _MIN_BREADTH_MARGIN / np.sqrt(key["field_count"])),
    ):
        margin = multiple * extent * fit_tail(tails, get_joint_rings(key), statistic, _PRIOR_WEIGHT)
        tails["limits"][statistic] = compute_limit(tails, statistic, margin, min_margin, 1.0)

"""Converts a score to a p-value, and computes the level at or below which the record is a candidate."""

import numpy as np

from windthrow.inference.conformal import compute_conditional_p_value, compute_marginal_p_value, compute_rank
from windthrow.inference.fdr import compute_lord_level, compute_step_up_level
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.config import BY_BH, BY_LORD
from windthrow.stream.kernels.model.window import write_row
from windthrow.stream.state.accessors import get_calibration, get_rows
from windthrow.stream.state.layout import HELD_OUT, MAX_DAYS, MAX_DISCOVERIES

_DAY_LENGTH = 86_400_000_000  # microseconds
_UNTIMED_DAY_RECORDS = 86_400
# No p-value is below 1 / (n + 1), so with fewer calibration scores than this size, these top ranks are candidates.
_EARLY_RANKS, _EARLY_SIZE = 5, 500
# A record in this top share that exceeds a limit is not learned, whatever the error control decides.
_RARE_SHARE = 0.01

SMALL_P, _DRIFT_SPAN = 0.05, 256
DRIFTING_SHARE = 3 * SMALL_P
"""Above this share of small recent p-values, calibration is invalid. Valid p-values almost never reach it."""


@no_alloc_kernel
def compute_p_value(key: np.void, config: np.void, score: np.float32) -> tuple[float, bool]:
    """Return the p-value of `score`, and whether it ranks within `_RARE_SHARE`."""
    size = min(key["calibration_count"], config["calibration_size"])
    rank = compute_rank(get_calibration(key, config)[:size], score)
    is_rare = rank <= max(_RARE_SHARE * size, _EARLY_RANKS)
    if config["is_split"] and config["calibration_risk"]:
        return compute_conditional_p_value(rank, size, config["calibration_risk"]), is_rare
    return compute_marginal_p_value(rank, size), is_rare


@no_alloc_kernel
def add_calibration_score(key: np.void, config: np.void, scoring: np.void, score: np.float32) -> None:
    index = key["calibration_count"] % config["calibration_size"]
    get_calibration(key, config)[index] = score
    if config["is_split"]:
        write_row(get_rows(key, config, HELD_OUT, config["calibration_size"]), index, scoring["values"])
    key["calibration_count"] += 1


@no_alloc_kernel
def _select_day(key: np.void, local_time: int) -> np.void:
    """Return the counts of the record's day. A new day replaces the least recently used one."""
    day_number = key["record_count"] // _UNTIMED_DAY_RECORDS if local_time == NO_TIME else local_time // _DAY_LENGTH
    days, index = key["days"], 0
    while index < MAX_DAYS - 1 and days[index]["number"] != day_number:
        index += 1
    if index:
        is_known = days[index]["number"] == day_number
        test_count, alert_count = (days[index]["test_count"], days[index]["alert_count"]) if is_known else (0, 0)
        for target in range(index, 0, -1):
            days[target] = days[target - 1]
        days[0]["number"], days[0]["test_count"], days[0]["alert_count"] = day_number, test_count, alert_count
    return days[0]


@no_alloc_kernel
def _compute_level(key: np.void, config: np.void) -> float:
    if config["error_control"] == BY_BH:
        if key["test_count"] % config["fdr_block"] == 0:
            key["discovery_count"] = 0
        return compute_step_up_level(config["fdr"], key["discovery_count"], config["fdr_block"])
    if config["error_control"] == BY_LORD:
        discoveries = key["discovered_at"][: min(key["discovery_count"], MAX_DISCOVERIES)]
        return compute_lord_level(config["fdr"], config["fdr_decay"], key["test_count"] + 1, discoveries)
    level, size = config["alpha"], min(key["calibration_count"], config["calibration_size"])
    if config["alert_budget"]:
        test_count = 1
        for index in range(MAX_DAYS):
            test_count = max(test_count, key["days"][index]["test_count"])
        level = min(level, config["alert_budget"] / test_count)
    if config["is_split"]:  # the guarantee is exact, so the level never exceeds alpha
        return min(max(level, compute_marginal_p_value(1, size)), config["alpha"])
    min_rank = _EARLY_RANKS if size < min(_EARLY_SIZE, config["calibration_size"]) else 1
    return max(level, compute_marginal_p_value(min_rank, size))


@no_alloc_kernel
def select_candidate(key: np.void, config: np.void, workspace: np.void, verdict: np.void) -> None:
    """Set the verdict's `level` and `candidate` from its p-value, and update the key's test counts."""
    today = _select_day(key, workspace["local_time"])
    verdict["level"] = _compute_level(key, config)
    verdict["candidate"] = verdict["p_value"] <= verdict["level"]
    key["test_count"] += 1
    today["test_count"] += 1
    if verdict["candidate"]:
        key["discovered_at"][key["discovery_count"] % MAX_DISCOVERIES] = key["test_count"]
        key["discovery_count"] += 1
    key["small_p_share"] += ((verdict["p_value"] <= SMALL_P) - key["small_p_share"]) / _DRIFT_SPAN


@no_alloc_kernel
def consume_alert_budget(key: np.void, config: np.void, workspace: np.void) -> bool:
    """Count an alert. Return False if it exceeds the key's `alert_budget` for the record's day."""
    today = _select_day(key, workspace["local_time"])
    today["alert_count"] += 1
    return not config["alert_budget"] or today["alert_count"] <= config["alert_budget"]

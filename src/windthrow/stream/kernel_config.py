"""Converts the settings to the `KERNEL_CONFIG` record that the kernels read."""

from typing import get_args

import numpy as np

from windthrow.inference.tails import RING_LENGTH
from windthrow.scoring.combining import COMBINE_RULES
from windthrow.scoring.whitening import WHITENER_BLOCK_SIZE
from windthrow.settings.detector import DetectorSettings, ErrorControl
from windthrow.settings.spans import SPAN_LIMITS, parse_duration
from windthrow.stream.kernels.config import (
    BLEND,
    FIRST_PLUGIN_MEMBER,
    FLOAT_SETTINGS,
    INTEGER_SETTINGS,
    KERNEL_CONFIG,
    TRIM,
    TWO_MEANS,
)
from windthrow.stream.state import layout

# Weights in the default blend. The first two cover what the distances miss, and would add noise at full weight.
_MEMBER_WEIGHTS = {"forest": 0.3, "tail": 0.4, "density": 1.0, "correlation": 1.0}

_REASON_BY_CONTEXT = {
    "daily": layout.DAILY,
    "weekly": layout.WEEKLY,
    "forecast": layout.FORECAST,
    "averages": layout.AVERAGE,
    "volatility": layout.VOLATILITY,
    "frozen": layout.FROZEN,
}


def create_kernel_config(settings: DetectorSettings) -> np.ndarray:
    """Return an array of one `KERNEL_CONFIG` record."""
    configs = np.zeros(1, KERNEL_CONFIG)
    config = configs[0]
    for name in INTEGER_SETTINGS + FLOAT_SETTINGS:
        config[name] = getattr(settings, name)
    config["depth"] = (settings.sample_size - 1).bit_length()
    config["term_count"] = settings.extension_level and settings.extension_level + 1
    config["is_split"] = settings.calibration == "split"
    config["member_count"] = FIRST_PLUGIN_MEMBER
    for index, member in enumerate(_MEMBER_WEIGHTS):
        config["member_weights"][index] = _MEMBER_WEIGHTS[member] * (member in settings.members)
    config["combine"] = BLEND if settings.combine == "blend" else COMBINE_RULES.index(settings.combine)
    config["labeller"] = TWO_MEANS if settings.labeller == "two_means" else TRIM
    config["smoothing"] = ("auto", "on", "off").index(settings.smoothing)
    config["error_control"] = get_args(ErrorControl).index(settings.error_control)
    config["alert_budget"] = settings.alert_budget or 0
    config["has_verifier"] = settings.verification != "none"
    config["has_bounds"] = any(rule.lower_bound is not None or rule.upper_bound is not None for rule in settings.rules)
    config["contexts"][[_REASON_BY_CONTEXT[name] for name in settings.context]] = True
    config["margin"] = settings.gap / DetectorSettings.model_fields["gap"].default
    for name, (untimed_count, *limits) in SPAN_LIMITS.items():
        span = getattr(settings, name)
        config[name] = (parse_duration(span), untimed_count, *limits) if isinstance(span, str) else (0, span, *limits)
    _set_region_bytes(config)
    return configs


def _set_region_bytes(config: np.void) -> None:
    node_count, shingle = config["trees"] << config["depth"], config["shingle"]
    per_key = {
        layout.RINGS: 4 * layout.JOINT_STATISTIC_COUNT * RING_LENGTH,
        layout.TRUST: config["window"],
        layout.INLIERS: 2 * layout.REFERENCE_ROWS,  # padding for an odd feature count
        layout.WHITENED_INLIERS: 2 * layout.REFERENCE_ROWS,
        layout.CALIBRATION: 4 * config["calibration_size"],
        layout.TREE_FEATURES: 2 * node_count * max(config["term_count"], 1),
        layout.TREE_WEIGHTS: 4 * node_count * config["term_count"],
        layout.TREE_CUTS: 4 * node_count,
        layout.TREE_LENGTHS: 4 * node_count,
    }
    per_field = {
        layout.FIELDS: layout.FIELD.itemsize,
        layout.SEASONS: layout.SEASON_HISTORY.itemsize,
        layout.RINGS: 4 * layout.STATISTIC_COUNT * RING_LENGTH,
        layout.WINDOW: 8 * shingle * config["window"],
        layout.MEMORY: 8 * shingle * layout.REFERENCE_ROWS,
        layout.SCALINGS: shingle * layout.SCALING.itemsize,
        layout.INLIERS: 2 * shingle * layout.REFERENCE_ROWS,
        layout.WHITENED_INLIERS: 2 * shingle * layout.REFERENCE_ROWS,
        layout.WHITENER: 4 * shingle * WHITENER_BLOCK_SIZE,
        layout.HELD_OUT: 8 * shingle * config["calibration_size"] * config["is_split"],
    }
    for region in range(layout.REGION_COUNT):
        config["region_bytes"][region] = per_key.get(region, 0), per_field.get(region, 0)

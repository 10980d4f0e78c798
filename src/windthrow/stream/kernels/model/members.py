"""The ensemble's members: a record's forest score, its largest deviation, and its distances to the key's inliers."""

import numpy as np
from numpy import float32

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.jit.simd import FLOAT_LANES, load, store
from windthrow.scoring.forest.traversal import compute_axis_path_length, compute_extended_path_length
from windthrow.scoring.neighbours import compress_deviation, compute_neighbour_distance
from windthrow.scoring.whitening import impute_missing, whiten_row
from windthrow.stream.kernels.config import CORRELATION, DENSITY, FIRST_PLUGIN_MEMBER, FOREST, TAIL
from windthrow.stream.kernels.model.gaps import is_in_gap
from windthrow.stream.kernels.plugin_callback import SCORE, call_plugins
from windthrow.stream.state.accessors import get_forest, get_inliers, get_scalings, get_whitener
from windthrow.stream.state.layout import INLIERS, WHITENED_INLIERS

MIN_INLIER_SPREAD = 0.25
"""A feature's spread among the inliers counts as at least this share of its spread overall."""

# Standardised values are clipped here, so that their squares fit in float32.
_MAX_STANDARDISED = 1e12


@no_alloc_kernel
def standardise_value(scaling: np.void, value: float) -> float32:
    return float32(min(max((value - scaling["centre"]) * scaling["factor"], -_MAX_STANDARDISED), _MAX_STANDARDISED))


@no_alloc_kernel
def rescale_value(scaling: np.void, standardised: float32) -> float32:
    return (standardised - scaling["inlier_centre"]) * scaling["inlier_factor"]


@no_alloc_kernel
def unscale_value(scaling: np.void, scaled: float) -> float:
    """The inverse of `standardise_value` followed by `rescale_value`."""
    return scaling["centre"] + (scaled / scaling["inlier_factor"] + scaling["inlier_centre"]) / scaling["factor"]


@no_alloc_kernel
def is_near_constant(scaling: np.void) -> bool:
    """Whether a feature is almost constant among the inliers, as a rare flag is. Whitening amplifies such features."""
    return scaling["inlier_factor"] >= 1 / MIN_INLIER_SPREAD


@no_alloc_kernel
def compress_row(key: np.void, scoring: np.void) -> None:
    """Compute the distance queries `compressed` and `decorrelated` from `scaled` and `whitened`."""
    for first in range(0, key["feature_count"], FLOAT_LANES):
        store(scoring["compressed"], first, compress_deviation(load(scoring["scaled"], first, FLOAT_LANES)))
        whitened = load(scoring["whitened"], first, FLOAT_LANES)
        # Anomalies in a series tend to be large in a few directions, which compression would hide.
        store(scoring["decorrelated"], first, whitened if key["is_serial"] else compress_deviation(whitened))


@no_alloc_kernel
def compute_path_length(key: np.void, config: np.void, row: np.ndarray) -> float:
    """The path length of a standardised `row`, summed over the trees."""
    features, weights, cuts, lengths = get_forest(key, config)
    if key["term_count"]:
        return compute_extended_path_length(features, weights, cuts, lengths, config["trees"], config["depth"], row)
    return compute_axis_path_length(features, cuts, lengths, config["trees"], config["depth"], row)


@no_alloc_kernel
def compute_forest_score(key: np.void, config: np.void, row: np.ndarray) -> float:
    """The forest's score, 2^(-E[h] / c(n))."""
    return np.exp2(-compute_path_length(key, config, row) / key["mean_path_length"])


@no_alloc_kernel
def _transform_row(key: np.void, scoring: np.void) -> None:
    """Standardise, scale, whiten and compress `values`. Missing features are imputed from the others."""
    scalings, feature_count = get_scalings(key), key["feature_count"]
    scaled, whitened = scoring["scaled"][:feature_count], scoring["whitened"][:feature_count]
    missing = scoring["missing"]
    has_missing = False
    for feature in range(feature_count):
        scoring["standardised"][feature] = standardise_value(scalings[feature], scoring["values"][feature])
        scaled[feature] = rescale_value(scalings[feature], scoring["standardised"][feature])
        missing[feature] &= scalings[feature]["factor"] > 0
        has_missing |= missing[feature] > 0
    whiten_row(get_whitener(key), scaled, whitened)
    if has_missing:
        impute_missing(get_whitener(key), scaled, missing, whitened)
    compress_row(key, scoring)
    max_residual, scoring["gap_feature"] = float32(0), -1
    for feature in range(feature_count):
        if not is_near_constant(scalings[feature]):
            max_residual = max(max_residual, abs(whitened[feature]) - abs(scaled[feature]))
        if is_in_gap(scalings[feature], scoring["standardised"][feature]) and not missing[feature]:
            scoring["gap_feature"] = feature
    scoring["max_residual"] = max_residual
    for feature in range(feature_count if has_missing else 0):
        if missing[feature]:
            scoring["values"][feature] = unscale_value(scalings[feature], scaled[feature])
            scoring["standardised"][feature] = standardise_value(scalings[feature], scoring["values"][feature])
            scoring["compressed"][feature] = np.nan


@no_alloc_kernel
def _compute_distance(key: np.void, scoring: np.void, region: int, row: np.ndarray) -> float:
    inliers, query = get_inliers(key, region), row[: key["feature_count"]]
    return compute_neighbour_distance(inliers, key["inlier_count"], key["max_inlier_norm"], query, scoring["packed"])


@no_alloc_kernel
def score_members(key: np.void, config: np.void, scoring: np.void) -> None:
    """Fill `member_scores` from `values`. A member that is disabled or does not apply gives NaN."""
    _transform_row(key, scoring)
    scores, feature_count, member_weights = scoring["member_scores"], key["feature_count"], config["member_weights"]
    standardised = scoring["standardised"][:feature_count]
    scores[FOREST] = compute_forest_score(key, config, standardised) if member_weights[FOREST] else np.nan
    max_deviation = float32(0)
    for feature in range(feature_count):
        max_deviation = max(max_deviation, abs(scoring["scaled"][feature]))
    scores[TAIL] = compress_deviation(max_deviation)
    scores[DENSITY] = scores[CORRELATION] = np.nan
    if member_weights[DENSITY]:
        scores[DENSITY] = _compute_distance(key, scoring, INLIERS, scoring["compressed"])
    # A single feature has no correlations, and would repeat the density member's distance.
    if member_weights[CORRELATION] and (key["varying_count"] > 1 or not member_weights[DENSITY]):
        scores[CORRELATION] = _compute_distance(key, scoring, WHITENED_INLIERS, scoring["decorrelated"])
    if config["member_count"] > FIRST_PLUGIN_MEMBER:
        call_plugins(config, SCORE, key, scoring["compressed"], 1, scores[FIRST_PLUGIN_MEMBER:])

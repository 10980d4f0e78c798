"""Verifies that a candidate is far from the key's trusted rows, following Vd-LOD.

A candidate is verified if one field exceeds its own limit; if it lies in a gap between a field's modes; or if its
distance to the inliers or its largest residual exceeds a joint limit, or so does the number of its fields that
deviate. All but the first also require a low local density, over all features or over those that contribute most.
"""

import numpy as np

from windthrow.inference.verification import compute_density_ratio
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.neighbours import compute_squared_distances, expand_deviation, get_value, pop_nearest
from windthrow.scoring.whitening import compute_residual
from windthrow.stream.kernels.model.gaps import INNER_GAP, is_between_modes
from windthrow.stream.kernels.model.members import is_near_constant, rescale_value, standardise_value, unscale_value
from windthrow.stream.kernels.model.window import restore_signal
from windthrow.stream.kernels.plugin_callback import VERIFY, call_plugins
from windthrow.stream.kernels.results import MAX_EVIDENCE
from windthrow.stream.state.accessors import (
    get_fields,
    get_inliers,
    get_rows,
    get_scalings,
    get_trust_flags,
    get_whitener,
    is_numeric,
)
from windthrow.stream.state.layout import (
    BREADTH,
    COMBINATION,
    FORECAST,
    GAP,
    INLIERS,
    MEMORY,
    REFERENCE_ROWS,
    WHITENED_INLIERS,
    WINDOW,
)

_NEIGHBOUR_COUNT = 3
# Distances count as at least this many standard deviations.
_DISTANCE_FLOOR = 0.05
# A record with more than this share of its squared norm in one field is left to that field's own limits.
_ONE_FIELD_SHARE = 0.45
# The half-width of a field's expected range, given the other fields, in spreads of its residual.
_MAX_RESIDUAL = 3
# A feature is a suspect if its contribution is at least this share of the greatest.
_MIN_CONTRIBUTION = 0.6


@no_alloc_kernel
def _is_usable_feature(key: np.void, config: np.void, scoring: np.void, feature: int) -> bool:
    varies = get_scalings(key)[feature]["factor"] > 0 and not scoring["missing"][feature]
    return varies and is_numeric(get_fields(key)[feature // config["shingle"]])


@no_alloc_kernel
def _load_subspace(key: np.void, config: np.void, workspace: np.void, suspect_count: int) -> int:
    """Fill `subspace` with the trusted values of the first `suspect_count` suspects. Return the row count."""
    verification = workspace["verification"]
    window, memory = get_rows(key, config, WINDOW, config["window"]), get_rows(key, config, MEMORY, REFERENCE_ROWS)
    trust, count = get_trust_flags(key, config), 0
    for index in range(suspect_count):
        feature = verification["suspects"][index]
        scaling, column = get_scalings(key)[feature], verification["subspace"][index]
        verification["query"][index], count = workspace["scoring"]["scaled"][feature], 0
        for row in range(min(key["stored_count"], config["window"])):
            column[count] = rescale_value(scaling, standardise_value(scaling, window[feature, row]))
            count += trust[row]
        for row in range(REFERENCE_ROWS if key["trusted_count"] > config["window"] else 0):
            column[count] = rescale_value(scaling, standardise_value(scaling, memory[feature, row]))
            count += 1
    return count


@no_alloc_kernel
def _compute_subspace_ratio(verification: np.void, suspect_count: int, count: int) -> float:
    subspace, query = verification["subspace"], verification["query"][:suspect_count]
    return compute_density_ratio(subspace, count, query, _NEIGHBOUR_COUNT, _DISTANCE_FLOOR, verification["distances"])


@no_alloc_kernel
def _set_expected_range(field: np.void, scaling: np.void, low: float, high: float) -> None:
    field["expected_low"] = restore_signal(field, unscale_value(scaling, low))
    field["expected_high"] = restore_signal(field, unscale_value(scaling, high))


@no_alloc_kernel
def _find_gap(key: np.void, config: np.void, workspace: np.void, verdict: np.void) -> bool:
    verification = workspace["verification"]
    feature = workspace["scoring"]["gap_feature"]
    if feature < 0 or not _is_usable_feature(key, config, workspace["scoring"], feature):
        return False
    if get_fields(key)[feature // config["shingle"]]["forecast"]["is_seasonal"]:
        return False  # the modes of its residuals only reflect how early or late its daily events came
    verification["suspects"][0] = feature
    count = _load_subspace(key, config, workspace, 1)
    value, lower_count, below, above, low, high = verification["query"][0], 0, -np.inf, np.inf, np.inf, -np.inf
    for trusted_value in verification["subspace"][0, :count]:
        lower_count += trusted_value < value
        below = max(below, trusted_value if trusted_value < value else -np.inf)
        above = min(above, np.inf if trusted_value < value else trusted_value)
        low, high = min(low, trusted_value), max(high, trusted_value)
    gap, min_gap = min(value - below, above - value), INNER_GAP * config["gap"] * (high - low)
    if gap <= min_gap or not is_between_modes(lower_count, count):
        return False
    verdict["density_ratio"] = max(verdict["density_ratio"], _compute_subspace_ratio(verification, 1, count))
    if not verdict["density_ratio"] >= config["min_density_ratio"]:
        return False
    field, scaling = get_fields(key)[feature // config["shingle"]], get_scalings(key)[feature]
    field["reason"], field["deviation_ratio"] = GAP, gap / max(min_gap, _DISTANCE_FLOOR) + 1
    # The nearer mode is the expected one.
    low, high = (low, below) if value - below < above - value else (above, high)
    _set_expected_range(field, scaling, low, high)
    return True


@no_alloc_kernel
def _get_expectations(verification: np.void) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    return verification["expectations"][0], verification["expectations"][1], verification["expectations"][2]


@no_alloc_kernel
def _compute_expectations(key: np.void, config: np.void, workspace: np.void) -> None:
    """For each feature, compute its expected value given the others, the residual's spread, and its contribution.

    If no residual is large, the record lies off a curve or between clusters, and the nearest inlier is the expectation.
    """
    scoring = workspace["scoring"]
    expected, spreads, contributions = _get_expectations(workspace["verification"])
    feature_count, max_residual = key["feature_count"], 0.0
    for feature in range(feature_count):
        residual, spreads[feature] = compute_residual(get_whitener(key), scoring["whitened"][:feature_count], feature)
        expected[feature] = scoring["scaled"][feature] - residual
        max_residual = max(max_residual, abs(residual) / spreads[feature])
    if max_residual < _MAX_RESIDUAL:
        inliers, distances = get_inliers(key, INLIERS), workspace["verification"]["distances"][0]
        compute_squared_distances(inliers, key["inlier_count"], scoring["compressed"][:feature_count], distances)
        nearest = pop_nearest(distances, key["inlier_count"])[0]
        for feature in range(feature_count):
            expected[feature] = expand_deviation(get_value(inliers, feature, nearest))
            spreads[feature] = _DISTANCE_FLOOR
    for feature in range(feature_count):
        contribution = abs(scoring["scaled"][feature] - expected[feature]) / spreads[feature]
        contributions[feature] = contribution if _is_usable_feature(key, config, scoring, feature) else 0.0


@no_alloc_kernel
def _select_suspects(key: np.void, verification: np.void) -> int:
    """Fill `suspects` with the features that contribute most, and return their count."""
    contributions, suspects, suspect_count = verification["expectations"][2], verification["suspects"], 0
    while suspect_count < MAX_EVIDENCE:
        top_feature = -1
        for feature in range(key["feature_count"]):
            is_selected = False
            for earlier in range(suspect_count):
                is_selected |= suspects[earlier] == feature
            if not is_selected and contributions[feature] > (contributions[top_feature] if top_feature >= 0 else 0):
                top_feature = feature
        if top_feature < 0 or (
            suspect_count and contributions[top_feature] < _MIN_CONTRIBUTION * contributions[suspects[0]]
        ):
            break
        suspects[suspect_count] = top_feature
        suspect_count += 1
    return suspect_count


@no_alloc_kernel
def _is_univariate(key: np.void, workspace: np.void) -> bool:
    top_feature, squared_norm = workspace["verification"]["suspects"][0], 0.0
    for feature in range(key["feature_count"]):
        squared_norm += workspace["scoring"]["whitened"][feature] ** 2
    threshold = max(_ONE_FIELD_SHARE * squared_norm, _MAX_RESIDUAL**2)
    dominates = workspace["scoring"]["scaled"][top_feature] ** 2 > threshold
    return dominates or is_near_constant(get_scalings(key)[top_feature])


@no_alloc_kernel
def _mark_suspects(key: np.void, config: np.void, workspace: np.void, suspect_count: int) -> None:
    expected, spreads, contributions = _get_expectations(workspace["verification"])
    for feature in workspace["verification"]["suspects"][:suspect_count]:
        field, scaling = get_fields(key)[feature // config["shingle"]], get_scalings(key)[feature]
        if field["deviation_ratio"] == 0 and not np.isnan(field["signal"]):
            share = contributions[feature] / contributions[workspace["verification"]["suspects"][0]]
            field["reason"] = COMBINATION
            field["deviation_ratio"] = 1 + max(workspace["scoring"]["joint_ratio"] - 1, 0.01) * share
            width = _MAX_RESIDUAL * spreads[feature]
            _set_expected_range(field, scaling, expected[feature] - width, expected[feature] + width)


@no_alloc_kernel
def _mark_deviating_fields(key: np.void, workspace: np.void) -> None:
    """Name the fields that came nearest to their own limits."""
    fields, max_evidence = get_fields(key), workspace["reading"]["max_evidence"]
    for index in range(len(fields)):
        share = fields[index]["evidence"] / max_evidence
        if share >= _MIN_CONTRIBUTION:
            fields[index]["reason"] = FORECAST
            fields[index]["deviation_ratio"] = 1 + (workspace["scoring"]["joint_ratio"] - 1) * share


@no_alloc_kernel
def verify_candidate(key: np.void, config: np.void, workspace: np.void, verdict: np.void) -> bool:
    """Set `density_ratio`, and return whether the candidate is verified. Responsible fields get a `deviation_ratio`."""
    scoring, verification = workspace["scoring"], workspace["verification"]
    inliers, query = get_inliers(key, WHITENED_INLIERS), scoring["decorrelated"][: key["feature_count"]]
    verdict["density_ratio"] = compute_density_ratio(
        inliers, key["inlier_count"], query, _NEIGHBOUR_COUNT, _DISTANCE_FLOOR, verification["distances"]
    )
    if config["has_plugin_verifier"]:
        call_plugins(config, VERIFY, key, scoring["compressed"], 1, verification["plugin_result"])
        if not verification["plugin_result"][0] > 0:
            return False
    if workspace["reading"]["max_ratio"] > 0 or _find_gap(key, config, workspace, verdict):
        return True
    if config["has_verifier"] and not scoring["joint_ratio"]:
        return False
    is_broad = key["tails"]["values"][BREADTH] > key["tails"]["limits"][BREADTH]
    if is_broad and verdict["density_ratio"] >= config["min_density_ratio"]:
        _mark_deviating_fields(key, workspace)
        return True
    _compute_expectations(key, config, workspace)
    suspect_count = _select_suspects(key, verification)
    if config["has_verifier"]:
        if suspect_count == 0 or _is_univariate(key, workspace):
            return False
        row_count = _load_subspace(key, config, workspace, suspect_count)
        subspace_ratio = _compute_subspace_ratio(verification, suspect_count, row_count)
        verdict["density_ratio"] = max(verdict["density_ratio"], subspace_ratio)
        if not verdict["density_ratio"] >= config["min_density_ratio"]:
            return False
    _mark_suspects(key, config, workspace, suspect_count)
    return True

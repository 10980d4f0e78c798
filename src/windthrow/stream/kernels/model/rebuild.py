"""Rebuilds a key's model once per stride: samples rows, grows the forest, pseudo-labels, and stores the inliers."""

import numpy as np

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.fixed_point import pack_row, store_packed_row
from windthrow.scoring.forest.traversal import compute_average_path_length
from windthrow.scoring.forest.tree_growth import allocate_tree_workspace, grow_tree
from windthrow.scoring.neighbours import ROW_BLOCK_SIZE
from windthrow.scoring.order_statistics import select_kth_highest
from windthrow.scoring.random import draw_bits, draw_integer, shuffle_prefix
from windthrow.scoring.whitening import WHITENER_BLOCK_SIZE, fit_whitener, whiten_row
from windthrow.stream.kernels.clock import count_span_records
from windthrow.stream.kernels.config import AUTO, ON, TRIM
from windthrow.stream.kernels.ensemble import apply_member_scales, combine_members
from windthrow.stream.kernels.model.gaps import map_gaps
from windthrow.stream.kernels.model.labelling import apply_pseudo_labels, assign_pseudo_labels
from windthrow.stream.kernels.model.members import (
    MIN_INLIER_SPREAD,
    compress_row,
    rescale_value,
    score_members,
    standardise_value,
)
from windthrow.stream.kernels.model.window import REBUILD_STREAM
from windthrow.stream.kernels.results import HAS_SEASON, IS_SERIES, add_notice_once
from windthrow.stream.state.accessors import (
    get_calibration,
    get_fields,
    get_forest,
    get_inliers,
    get_rows,
    get_scalings,
    get_trust_flags,
    get_whitener,
    is_numeric,
)
from windthrow.stream.state.layout import (
    BY_AVERAGE,
    BY_DAY,
    BY_MEAN,
    BY_TREND,
    BY_WEEK,
    HELD_OUT,
    INLIERS,
    MEMORY,
    REFERENCE_ROWS,
    WHITENED_INLIERS,
    WINDOW,
)

# The number of window rows labelled in addition to the memory's: about as many as trimming removes.
_RECENT_ROWS = 96
# A key is serial if, for one in this many of its fields, a predictor has less than this share of the mean's error.
_SERIAL_DIVISOR, _SERIAL_ERROR_SHARE = 4, 0.7
# A series or a season is reported once the field has this many values.
_MIN_NOTICE_VALUES = 200
# The target p-value of a boosted score, as a share of alpha. The margin allows for other boosted scores.
_BOOSTED_SHARE = 0.4
# Until the interval reaches `stride`, a key is rebuilt after another `record_count` over this many records.
_GROWTH_DIVISOR = 4


@no_alloc_kernel
def _detect_context(key: np.void, config: np.void, workspace: np.void) -> None:
    numeric_count = serial_count = 0
    fields = get_fields(key)
    for index in range(len(fields)):
        field = fields[index]
        forecast = field["forecast"]
        if not is_numeric(field) or forecast["errors"][BY_MEAN] == 0:
            continue
        field["fill_value"] = forecast["mean"]
        numeric_count += 1
        errors, max_error = forecast["errors"], _SERIAL_ERROR_SHARE * forecast["errors"][BY_MEAN]
        is_series = min(errors[BY_AVERAGE], errors[BY_TREND]) < max_error and not forecast["is_independent"]
        is_seasonal = min(errors[BY_DAY], errors[BY_WEEK]) < max_error and forecast["is_seasonal"]
        serial_count += is_series or is_seasonal
        if is_series and forecast["sample_count"] > _MIN_NOTICE_VALUES:
            add_notice_once(workspace, field, IS_SERIES)
        if is_seasonal and forecast["baseline_sample_count"] > _MIN_NOTICE_VALUES:
            add_notice_once(workspace, field, HAS_SEASON)
    is_serial_key = _SERIAL_DIVISOR * serial_count >= numeric_count > 0
    is_smoothed = is_serial_key if config["smoothing"] == AUTO else config["smoothing"] == ON
    key["is_serial"] = is_smoothed and not config["is_split"]


@no_alloc_kernel
def _sample_window_rows(key: np.void, config: np.void, indices: np.ndarray, seed: np.uint64) -> int:
    """Fill `indices` with the window's training rows, shuffled, and return their count. `trim` skips outliers."""
    trust, count = get_trust_flags(key, config), 0
    for row in range(min(key["stored_count"], config["window"])):
        indices[count] = row
        count += trust[row] or config["labeller"] != TRIM
    shuffle_prefix(indices[:count], count, seed)
    return count


@no_alloc_kernel
def _standardise_rows(
    key: np.void, config: np.void, training: np.void, window_rows: np.ndarray, fit_count: int, rows: np.ndarray
) -> None:
    """Fill `rows` from the memory and `window_rows`, standardised by the first `fit_count` rows, and map gaps."""
    window, memory = get_rows(key, config, WINDOW, config["window"]), get_rows(key, config, MEMORY, REFERENCE_ROWS)
    memory_count, scalings = len(rows) - len(window_rows), get_scalings(key)
    values, column, key["varying_count"] = training["row_values"], training["column"][: len(rows)], 0
    for feature in range(key["feature_count"]):
        memory_values, window_values, scaling = memory[feature], window[feature], scalings[feature]
        for row in range(memory_count):
            values[row] = memory_values[row]
        for row in range(len(window_rows)):
            values[np.uint64(memory_count + row)] = window_values[np.uint64(window_rows[row])]
        # Deviations from one of the values keep their precision at any offset.
        origin, total, squares = values[0], 0.0, 0.0
        for row in range(fit_count):
            deviation = values[row] - origin
            total += deviation
            squares += deviation * deviation
        variance = squares / fit_count - (total / fit_count) ** 2
        scaling["centre"] = origin + total / fit_count
        scaling["factor"] = 1 / np.sqrt(variance) if variance > (1e-13 * origin) ** 2 + 1e-300 else 0.0
        key["varying_count"] += scaling["factor"] > 0
        for row in range(len(rows)):
            column[row] = standardise_value(scaling, values[row])
        map_gaps(scaling, column, config["gap"], training["bin_counts"])
        for row in range(len(rows)):
            rows[row, feature] = column[row]


@kernel
def _grow_forest(key: np.void, config: np.void, rows: np.ndarray, seed: np.uint64) -> None:
    size, trees, depth = min(config["sample_size"], len(rows)), config["trees"], config["depth"]
    key["term_count"] = min(config["term_count"], key["feature_count"])
    key["mean_path_length"] = trees * max(compute_average_path_length(size), 1.0)
    features, weights, cuts, lengths = get_forest(key, config)
    order, leaf_lengths = np.empty(len(rows), np.uint32), np.empty(size + 1)
    for row in range(len(rows)):
        order[row] = row
    for count in range(size + 1):
        leaf_lengths[count] = compute_average_path_length(count)
    for node in range(cuts.size):
        cuts[node] = np.inf
    # Missing values are imputed before the forest, so the nodes' midpoints are discarded.
    arrays = features, weights, cuts, lengths, np.empty(features.size, np.float32)
    tree_workspace = allocate_tree_workspace(size, depth, np.empty(0, np.int64))
    for tree in range(trees):
        shuffle_prefix(order, size, draw_bits(seed, 2 * tree))
        tree_seed = draw_bits(seed, 2 * tree + 1)
        grow_tree(arrays, trees, depth, tree, rows, order[:size], leaf_lengths, tree_workspace, tree_seed)


@kernel
def _store_inliers(key: np.void, scoring: np.void, rows: np.ndarray, outliers: np.ndarray) -> None:
    feature_count, scalings, count = key["feature_count"], get_scalings(key), 0
    for row in range(len(rows)):
        for feature in range(feature_count):
            rows[count, feature] = rows[row, feature]
        count += not outliers[row]
    count = max(count, 1)
    for feature in range(feature_count):
        total = squares = 0.0
        for row in range(count):
            total += rows[row, feature]
            squares += rows[row, feature] ** 2
        spread = np.sqrt(max(squares / count - (total / count) ** 2, MIN_INLIER_SPREAD**2))
        scalings[feature]["inlier_centre"], scalings[feature]["inlier_factor"] = total / count, 1 / spread
        for row in range(count):
            rows[row, feature] = rescale_value(scalings[feature], rows[row, feature])
    fit_whitener(rows[:count], get_whitener(key), np.empty((WHITENER_BLOCK_SIZE, WHITENER_BLOCK_SIZE)))
    key["inlier_count"] = min(count, REFERENCE_ROWS)
    plain, decorrelated = get_inliers(key, INLIERS), get_inliers(key, WHITENED_INLIERS)
    scaled, key["max_inlier_norm"] = scoring["scaled"][:feature_count], 0.0
    # Distances are computed on whole vectors, so rows are repeated to pad the last one.
    for index in range(min(count + ROW_BLOCK_SIZE, REFERENCE_ROWS)):
        for feature in range(feature_count):
            scaled[feature] = rows[count - 1 - index % count, feature]  # window rows, at the end, come first
        whiten_row(get_whitener(key), scaled, scoring["whitened"])
        compress_row(key, scoring)
        for table, row in ((plain, scoring["compressed"]), (decorrelated, scoring["decorrelated"])):
            key["max_inlier_norm"] = max(key["max_inlier_norm"], pack_row(row[:feature_count], scoring["packed"]))
            store_packed_row(table, index, scoring["packed"])


@no_alloc_kernel
def _rescore_held_out(key: np.void, config: np.void, scoring: np.void) -> None:
    held_out, calibration = get_rows(key, config, HELD_OUT, config["calibration_size"]), get_calibration(key, config)
    for row in range(min(key["calibration_count"], config["calibration_size"])):
        for feature in range(key["feature_count"]):
            scoring["values"][feature], scoring["missing"][feature] = held_out[feature, row], False
        score_members(key, config, scoring)
        calibration[row] = combine_members(key, config, scoring)


@no_alloc_kernel
def _compute_candidate_score(key: np.void, config: np.void) -> float:
    """The score at which the p-value is `_BOOSTED_SHARE` of alpha."""
    size = min(key["calibration_count"], config["calibration_size"])
    rank = 1 + int(size * config["alpha"] * _BOOSTED_SHARE)
    return max(select_kth_highest(get_calibration(key, config)[:size], rank), 0.0)


@kernel
def rebuild_model(key: np.void, config: np.void, workspace: np.void) -> None:
    seed = draw_bits(draw_bits(key["seed"], REBUILD_STREAM), key["rebuild_count"])
    indices = np.empty(config["window"], np.int64)
    window_rows = indices[: _sample_window_rows(key, config, indices, seed)]
    # Until the window has wrapped around, the memory only duplicates its rows.
    has_wrapped = key["trusted_count"] > max(len(window_rows), REFERENCE_ROWS)
    memory_count = REFERENCE_ROWS if config["labeller"] == TRIM and has_wrapped else 0
    if len(window_rows) < 2:
        return
    key["feature_count"] = key["field_count"] * config["shingle"]
    _detect_context(key, config, workspace)
    labelled_count = len(window_rows)
    if config["labeller"] == TRIM:
        labelled_count = min(memory_count + len(window_rows), REFERENCE_ROWS + _RECENT_ROWS)
    rows = np.empty((memory_count + len(window_rows), key["feature_count"]), np.float32)
    _standardise_rows(key, config, workspace["training"], window_rows, labelled_count, rows)
    _grow_forest(key, config, rows[memory_count:], seed)
    outliers = np.empty(labelled_count, np.bool_)
    assign_pseudo_labels(key, config, workspace, rows[:labelled_count], outliers)
    if config["labeller"] != TRIM:
        apply_pseudo_labels(key, config, workspace, window_rows, outliers)
    _store_inliers(key, workspace["scoring"], rows[:labelled_count], outliers)
    key["candidate_score"] = _compute_candidate_score(key, config)
    key["rebuild_count"] += 1
    workspace["rebuild_count"] += 1
    if config["is_split"]:
        apply_member_scales(key, config)
        _rescore_held_out(key, config, workspace["scoring"])
    stride = count_span_records(config["stride"], key["clock"])
    interval = min(key["record_count"] // _GROWTH_DIVISOR, stride)
    # Jitter spreads the rebuilds of keys that started together over several polls.
    jitter = draw_integer(seed, -1, interval // 4 + 1) if interval < stride else 0
    key["next_rebuild"] = key["record_count"] + interval - jitter

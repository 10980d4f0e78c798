"""Pseudo-labels: marks the outliers among a model's training rows, so that they do not mask similar records."""

import numpy as np

from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.order_statistics import select_kth_highest
from windthrow.scoring.two_means import fit_two_means
from windthrow.stream.kernels.config import TRIM, TWO_MEANS
from windthrow.stream.kernels.fields.relearning import forget_range, replay_window
from windthrow.stream.kernels.model.members import compute_forest_score, compute_path_length
from windthrow.stream.kernels.plugin_callback import LABEL, call_plugins
from windthrow.stream.state.accessors import get_fields, get_trust_flags, is_numeric

# This share of the farthest rows, and of the most isolated ones, is trimmed. It covers typical contamination.
_TRIMMED_SHARE = 0.08
_TWO_MEANS_STARTS = 5


@no_alloc_kernel
def _mark_top_scores(scores: np.ndarray, outliers: np.ndarray) -> None:
    threshold = select_kth_highest(scores, 1 + int(_TRIMMED_SHARE * len(scores)))
    for row in range(len(scores)):
        outliers[row] |= scores[row] > threshold


@kernel
def assign_pseudo_labels(
    key: np.void, config: np.void, workspace: np.void, rows: np.ndarray, outliers: np.ndarray
) -> None:
    """Fill `outliers`. With `trim`, `rows` excludes verified outliers; the other labellers get the whole window."""
    row_count, feature_count = rows.shape
    scores = workspace["training"]["row_values"][:row_count]
    for row in range(row_count):
        outliers[row] = False
    # A series is not trimmed, because its rare but normal periods must stay in the memory.
    if config["labeller"] == TRIM and not key["is_serial"]:
        for row in range(row_count):
            scores[row] = 0.0
            for feature in range(feature_count):
                scores[row] += rows[row, feature] ** 2
        _mark_top_scores(scores, outliers)
        for row in range(row_count):
            scores[row] = -compute_path_length(key, config, rows[row])
        _mark_top_scores(scores, outliers)
    elif config["labeller"] == TWO_MEANS:
        pairs = np.empty((row_count, feature_count + 1), np.float32)
        for row in range(row_count):
            for feature in range(feature_count):
                pairs[row, feature] = rows[row, feature]
            pairs[row, feature_count] = compute_forest_score(key, config, rows[row])
        fit_two_means(pairs, outliers, np.empty((3, feature_count + 1)), _TWO_MEANS_STARTS, key["seed"])
    elif config["labeller"] != TRIM:
        call_plugins(config, LABEL, key, rows, row_count, scores)
        for row in range(row_count):
            outliers[row] = scores[row] > 0


@no_alloc_kernel
def apply_pseudo_labels(
    key: np.void, config: np.void, workspace: np.void, window_rows: np.ndarray, outliers: np.ndarray
) -> None:
    """For a labeller that received the whole window: set the trust flags, and relearn the limits from the inliers."""
    fields = get_fields(key)
    for row in range(len(window_rows)):
        get_trust_flags(key, config)[window_rows[row]] = not outliers[row]
    for index in range(len(fields)):
        if is_numeric(fields[index]):
            forget_range(fields[index])
            replay_window(key, index, config, workspace, config["window"])

"""Converts a saved key to settings that give its model a different shape."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windthrow.errors import SettingsError, StateError
from windthrow.settings.detector import DetectorSettings
from windthrow.settings.plugins import MethodSettings
from windthrow.stream.state.accessors import compute_offsets
from windthrow.stream.state.layout import MEMORY, REFERENCE_ROWS, REGION_COUNT, TRUST, WINDOW
from windthrow.stream.state.snapshot import SavedKey
from windthrow.stream.state.views import copy_window, get_field_capacity, view_fields, view_header, view_region

_LAYOUT_SETTINGS = {"window", "trees", "sample_size", "extension_level", "shingle", "calibration", "calibration_size"}
# These change the block's layout, or the scores and so the calibration. All other settings change only decisions.
_SHAPE_SETTINGS = {
    *_LAYOUT_SETTINGS,
    *("combine", "combine_percentile", "combine_top", "smoothing"),
    *MethodSettings.model_fields.keys() - {"verification"},
}
_RESET_MEMBERS = "feature_count", "inlier_count", "rebuild_count", "scored_count", "calibration_count", "small_p_share"


def get_model_shape(settings: DetectorSettings) -> dict[str, Any]:
    return settings.model_dump(mode="json", include=_SHAPE_SETTINGS)


def is_same_shape(saved: dict[str, Any], current: dict[str, Any]) -> bool:
    """A setting that is absent from `saved` did not exist yet, and counts as its default."""
    return saved == current or {**get_model_shape(DetectorSettings()), **saved} == current


def parse_layout_settings(saved: SavedKey) -> DetectorSettings:
    """Return settings that give the layout of `saved.block`."""
    values = {name: saved.shape[name] for name in _LAYOUT_SETTINGS & saved.shape.keys()}
    try:
        return DetectorSettings.from_mapping(values | {"alpha": 0.5})  # valid with any calibration_size
    except SettingsError as error:
        raise StateError(f"the saved state of key {saved.key!r} is damaged: {error}") from None


def reshape_block(old: NDArray[np.uint8], old_config: np.void, config: np.void) -> NDArray[np.uint8]:
    """Return a block for `config` with the fields, seasons, rows and incident of `old`, but no model or calibration."""
    old_key, offsets = view_header(old), np.empty(REGION_COUNT + 1, np.int64)
    has_model = bool(old_key["has_model"])
    new = np.zeros(compute_offsets(config["region_bytes"], get_field_capacity(old_key), has_model, offsets), np.uint8)
    # The regions before WINDOW depend on no setting.
    new[: offsets[WINDOW]] = old[: offsets[WINDOW]]
    key = view_header(new)
    key["offsets"] = offsets
    for name in _RESET_MEMBERS:
        key[name] = 0
    key["is_baseline"] = view_fields(new)["is_baseline"] = False
    if has_model:
        _copy_rows(old, old_config, new, config)
    return new


def _copy_rows(old: NDArray[np.uint8], old_config: np.void, new: NDArray[np.uint8], config: np.void) -> None:
    key, shingle = view_header(new), int(config["shingle"])
    signals, trusted = copy_window(old, old_config)
    signals, trusted = signals[:, -config["window"] :], trusted[-config["window"] :]
    key["stored_count"] = row_count = len(trusted)
    feature_count = key["field_count"] * shingle
    lagged_indices = np.maximum(np.arange(row_count) - np.arange(shingle)[:, None], 0)
    rows = signals[:, lagged_indices].reshape(feature_count, row_count)
    view_region(new, WINDOW, np.float64, feature_count, config["window"])[:, :row_count] = rows
    view_region(new, TRUST, np.bool_, row_count)[:] = trusted
    memory = view_region(new, MEMORY, np.float64, feature_count, REFERENCE_ROWS)
    if shingle == old_config["shingle"]:
        memory[:] = view_region(old, MEMORY, np.float64, feature_count, REFERENCE_ROWS)
    else:  # the lags of the sampled rows are unknown, so the memory is refilled from the window
        trusted_rows = rows[:, trusted][:, -REFERENCE_ROWS:]
        key["trusted_count"] = trusted_rows.shape[1]
        memory[:, : key["trusted_count"]] = trusted_rows

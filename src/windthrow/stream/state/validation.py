"""Checks every offset, count and index of a saved block, since the kernels use them without bounds checks."""

import numpy as np

from windthrow.errors import StateError
from windthrow.stream.batch import MAX_FIELDS
from windthrow.stream.columns import hash_field_name
from windthrow.stream.state.accessors import compute_offsets
from windthrow.stream.state.layout import (
    KEY,
    REASONS,
    REFERENCE_ROWS,
    REGION_COUNT,
    ROLE_SAMPLE_COUNT,
    TREE_FEATURES,
    Role,
)
from windthrow.stream.state.snapshot import SavedKey
from windthrow.stream.state.views import get_field_capacity, view_fields, view_header

_COUNTERS = "record_count", "stored_count", "trusted_count", "calibration_count", "rebuild_count", "discovery_count"
_MAX_COUNT = 2**62  # leaves room to count on without overflow
_MAX_ROLE = max(Role)


def validate_key(saved: SavedKey, config: np.void) -> None:
    """Raise `StateError` unless `saved.block` is consistent with `config`, the configuration it was saved under."""
    block = saved.block
    if len(block) < KEY.itemsize:
        raise StateError(f"the saved state of key {saved.key!r} is damaged: it has only {len(block)} bytes")
    key = view_header(block)
    if invalid := _check_offsets(block, key, config) or _check_model(block, key, config) or _check_fields(saved, key):
        raise StateError(f"the saved state of key {saved.key!r} is damaged: invalid {invalid}")


def _check_offsets(block: np.ndarray, key: np.void, config: np.void) -> str | None:
    """Like the other checks, return the name of what is invalid, or None."""
    capacity, offsets = get_field_capacity(key), np.empty(REGION_COUNT + 1, np.int64)
    if not 0 <= key["field_count"] <= capacity <= MAX_FIELDS:
        return "field_count"
    size = compute_offsets(config["region_bytes"], capacity, bool(key["has_model"]), offsets)
    return "offsets" if size != len(block) or offsets.tobytes() != key["offsets"].tobytes() else None


def _check_model(block: np.ndarray, key: np.void, config: np.void) -> str | None:
    max_count = _MAX_COUNT if key["has_model"] and key["field_count"] else 0
    for name in _COUNTERS:
        if not 0 <= int(key[name]) <= (_MAX_COUNT if name == "record_count" else max_count):
            return name
    if key["has_model"] and key["record_count"] < ROLE_SAMPLE_COUNT - 1:
        return "record_count"
    if not all(0 <= key["clock"][name] < np.inf for name in ("interval", "records_per_step")):
        return "clock"
    is_fitted, feature_count = int(key["rebuild_count"] > 0), key["feature_count"]
    if not is_fitted <= feature_count <= key["field_count"] * config["shingle"]:
        return "feature_count"
    if not is_fitted <= key["inlier_count"] <= REFERENCE_ROWS:
        return "inlier_count"
    if is_fitted and key["term_count"] != min(config["term_count"], feature_count):
        return "term_count"
    start, end = key["offsets"][TREE_FEATURES : TREE_FEATURES + 2]
    return "tree features" if block[start:end].view(np.uint16).max(initial=0) >= max(feature_count, 1) else None


def _check_fields(saved: SavedKey, key: np.void) -> str | None:
    fields = view_fields(saved.block)
    hashes = fields["name_hash"].tolist()
    if hashes != list(map(hash_field_name, saved.field_names)) or len(set(hashes)) < len(hashes):
        return "field names"
    if key["incident"]["id"] and key["incident"]["field"] not in hashes:
        return "incident field"
    if np.inf in fields["previous_cell"].tolist():  # role inference would not terminate
        return "field previous_cell"
    # Without a model's regions, no field may have a role or get one from the next record.
    max_role = _MAX_ROLE if key["has_model"] else Role.UNDECIDED
    max_undecided_count = min(int(key["record_count"]), ROLE_SAMPLE_COUNT - 1)
    names = "role", "declared_role", "reason", "value_count"
    for role, declared_role, reason, count in zip(*(fields[name].tolist() for name in names), strict=True):
        if not (0 <= role <= max_role and 0 <= declared_role <= _MAX_ROLE):
            return "field role"
        if not 0 <= reason < len(REASONS):
            return "field reason"
        if not (1 <= count <= _MAX_COUNT if role else 0 <= count <= max_undecided_count):
            return "field value_count"
    return None

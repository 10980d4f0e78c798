"""Converts a block of each released format to the next. For a new format, extend `formats` and `MIGRATIONS`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from windthrow.stream.state import formats
from windthrow.stream.state.season_migration import (
    HALF_HOUR,
    RANGES_V2,
    WINDOW_ROW,
    convert_seasons,
    get_slot_width,
    remove_season,
)

_ALIGNMENT, _REFERENCE_ROWS, _INLIER_SCALE, _MAX_INT16, _NO_TIME = 64, 512, 512, 2**15 - 1, -(2**63)
_LEVEL, _DAILY = 0, 1  # indices in the `envelopes` of format 2
_NUMERIC_ROLES, _CATEGORY, _WEEK_HALF_HOURS = (1, 2), 3, 336


def _split_block(block: NDArray[np.uint8], key_type: np.dtype) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """Return an array of the one key record, and the bytes of each region. Raise ValueError if they do not fit."""
    keys = np.frombuffer(block, key_type, 1)
    offsets = keys[0]["offsets"].tolist()
    if offsets != sorted(offsets) or not 0 <= offsets[0] - key_type.itemsize < _ALIGNMENT or offsets[-1] != len(block):
        raise ValueError("its offsets do not match its format version")
    return keys, dict(zip(formats.REGIONS_V2, np.split(block, offsets)[1:-1], strict=True))


def _join_block(keys: np.ndarray, regions: dict[str, np.ndarray]) -> NDArray[np.uint8]:
    parts = [part.view(np.uint8) for part in (keys, *regions.values())]
    keys["offsets"] = np.cumsum([len(part) + -len(part) % _ALIGNMENT for part in parts])
    return np.concatenate([np.pad(part, (0, -len(part) % _ALIGNMENT)) for part in parts])


def _convert_records(old: np.ndarray, record_type: np.dtype) -> np.ndarray:
    new = np.zeros(len(old), record_type)
    for name in set(old.dtype.names or ()) & set(record_type.names or ()) - {"offsets"}:
        if name in ("envelopes", "extremes"):
            for member in record_type[name].names or ():
                new[name][member][:, : old[name].shape[1]] = old[name][member]
        else:
            new[name] = old[name]
    return new


def _quantise_inliers_v1(region: np.ndarray, feature_count: int, inlier_count: int) -> tuple[np.ndarray, float]:
    """Return the region as int16 with the features interleaved in pairs, and the greatest norm of a row."""
    columns = region.view(np.float32).reshape(-1, _REFERENCE_ROWS)
    table = np.zeros((len(columns) + 1) * _REFERENCE_ROWS, np.int16)
    if not (0 <= feature_count <= len(columns) and 0 <= inlier_count <= _REFERENCE_ROWS):
        raise ValueError("invalid feature_count or inlier_count")
    if not inlier_count:
        return table, 0.0
    rows = columns[:feature_count, np.arange(_REFERENCE_ROWS) % inlier_count].T.astype(np.float64)
    rows = np.pad(np.clip(np.rint(rows * _INLIER_SCALE), -_MAX_INT16, _MAX_INT16), ((0, 0), (0, feature_count % 2)))
    table[: rows.size] = rows.reshape(_REFERENCE_ROWS, -1, 2).transpose(1, 0, 2).ravel()
    return table, float(np.linalg.norm(rows, axis=1).max())


def _migrate_v1_to_v2(block: NDArray[np.uint8], shape: dict[str, Any]) -> NDArray[np.uint8]:
    old_keys, regions = _split_block(block, formats.KEY_V1)
    old, keys = old_keys[0], _convert_records(old_keys, formats.KEY_V2)
    keys["days"][0, 0] = old["day"], old["tests_today"], old["alerts_today"]
    keys["days"][0, 1] = old["day"] - 1, old["tests_yesterday"], old["alerts_today"]
    old_fields = np.frombuffer(regions["fields"], formats.FIELD_V1, len(regions["fields"]) // formats.FIELD_V1.itemsize)
    regions["fields"] = _convert_records(old_fields, formats.FIELD_V2)
    for name in ("inliers", "whitened_inliers") if old["has_model"] else ():
        regions[name], max_norm = _quantise_inliers_v1(regions[name], old["feature_count"], old["inlier_count"])
        keys["max_inlier_norm"] = max(keys["max_inlier_norm"][0], max_norm)
    return _join_block(keys, regions)


def _convert_fields_v2(old: np.ndarray, incident: np.void) -> np.ndarray:
    """Keep the roles, categories and ranges. The next record replays the window for the forecasts and limits."""
    fields, envelopes = _convert_records(old, formats.FIELD_V3), old["envelopes"]
    fields["category_total"], fields["reason"], fields["needs_replay"] = old["learned_count"], 0, True
    fields["range_low"], fields["range_high"] = envelopes["low"][:, _LEVEL], envelopes["high"][:, _LEVEL]
    fields["pending_low"], fields["pending_high"] = np.inf, -np.inf
    fields["season"]["origin"], fields["season"]["loaded_slot"] = old["origin"], _NO_TIME
    fields["forecast"]["baseline_sample_count"] = envelopes["count"][:, _DAILY]
    if incident["id"]:
        fields["alert_count"] = (old["name_hash"] == incident["field"]) * incident["alert_count"]
    return fields


def _restore_clock(key: np.void, old: np.void, fields: np.ndarray) -> bool:
    """Format 2 has no clock, but keeps the seconds between each number's first values. False without event time."""
    clock = key["clock"]
    clock["previous_time"] = clock["watermark"] = key["last_activity_time"] = _NO_TIME
    numbers = fields[(fields["role"] != _CATEGORY) & (fields["previous_time"] != _NO_TIME)]
    is_stored = np.arange(numbers["table_weights"].shape[1]) < np.minimum(numbers["value_count"], 24)[:, None]
    steps = numbers["table_weights"][is_stored].astype(np.float64) * 1e6
    if not (steps > 0).any():
        return False
    clock["interval"], clock["step_count"] = np.median(steps[steps > 0]), 16
    clock["records_per_step"] = (steps >= 0).sum() / (steps > 0).sum()
    clock["elapsed"] = old["record_count"] * clock["interval"] / clock["records_per_step"]
    last_time = int(numbers["previous_time"].max())
    if not old["is_baseline"]:  # the records after a baseline may start at any time
        # The replay knows no seasons, so the next record must count as one after a gap, which restarts the nowcast.
        gap = max(9 * clock["interval"], 4 * HALF_HOUR)
        clock["watermark"], clock["previous_time"] = last_time, max(last_time - gap, _NO_TIME)
    clock["previous_local_time"] = int(old["season_slot"]) % _WEEK_HALF_HOURS * HALF_HOUR + last_time % HALF_HOUR
    return True


def _remove_seasons(key: np.void, regions: dict[str, np.ndarray], ranges: np.ndarray, shape: dict[str, Any]) -> bool:
    """Replace the stored signals of seasonal fields with residuals. Return whether there is such a field."""
    length, shingle, fields = shape.get("window"), shape.get("shingle"), regions["fields"][: max(key["field_count"], 0)]
    if not (isinstance(length, int) and isinstance(shingle, int) and 0 < length * shingle <= len(regions["window"])):
        raise ValueError("invalid window or shingle")
    window, memory, scalings = (
        np.frombuffer(regions[name], dtype, len(fields) * shingle * count).reshape(len(fields), shingle, count)
        for name, dtype, count in (
            ("window", np.dtype("<f8"), length),
            ("memory", np.dtype("<f8"), _REFERENCE_ROWS),
            ("scalings", formats.SCALING_V2, 1),
        )
    )
    ages = (key["stored_count"] - 1 - np.arange(length)) % length
    trusted = np.frombuffer(regions["trust"], np.uint8, length).astype(bool) & (ages < key["stored_count"])
    if not trusted.any():
        return False
    # Rows have no times, and are taken to be evenly spaced. Split calibration stores every other record.
    clock, is_split = key["clock"], shape.get("calibration") == "split"
    steps = (2 * ages + (key["record_count"] % 2 == 0) if is_split else ages) // clock["records_per_step"]
    rows, slot_width, has_season = np.empty(length, WINDOW_ROW), get_slot_width(clock["interval"]), False
    rows["time"], rows["trusted"] = clock["previous_local_time"] - steps * clock["interval"], trusted
    for index in np.flatnonzero(np.isin(fields["role"], _NUMERIC_ROLES)):
        if remove_season(fields[index], ranges[index], regions["seasons"][index], window[index, 0], rows, slot_width):
            window[index] = window[index, 0, (np.arange(length) - np.arange(shingle)[:, None]) % length]
            scalings["gaps"][index], has_season = 0, True
    if has_season:  # the times of the memory's rows are unknown, so it is refilled from the window
        key["trusted_count"] = min(trusted.sum(), _REFERENCE_ROWS)
        memory[..., : key["trusted_count"]] = window[..., trusted][..., : key["trusted_count"]]
        key["next_rebuild"] = (
            min(key["next_rebuild"], key["record_count"]) if key["rebuild_count"] else key["next_rebuild"]
        )
    return has_season


@np.errstate(all="ignore")  # an unvisited slot is NaN, and a damaged block may hold any number
def _migrate_v2_to_v3(block: NDArray[np.uint8], shape: dict[str, Any]) -> NDArray[np.uint8]:
    old_keys, regions = _split_block(block.copy(), formats.KEY_V2)
    old, keys = old_keys[0], _convert_records(old_keys, formats.KEY_V3)
    key, capacity = keys[0], len(regions["fields"]) // formats.FIELD_V2.itemsize
    regions["fields"] = _convert_fields_v2(
        np.frombuffer(regions["fields"], formats.FIELD_V2, capacity), old["incident"]
    )
    ranges = np.frombuffer(regions["seasons"], RANGES_V2, capacity if old["has_model"] else 0)
    regions["seasons"] = np.zeros(len(ranges), formats.SEASON_HISTORY_V3)
    regions["rings"] = np.zeros((3 + 5 * capacity) * 256 if old["has_model"] else 0, np.float32)
    is_timed = _restore_clock(key, old, regions["fields"][: max(old["field_count"], 0)])
    for field_ranges, history in zip(ranges, regions["seasons"], strict=True):
        convert_seasons(field_ranges, history, get_slot_width(key["clock"]["interval"]))
    has_season = is_timed and old["has_model"] and _remove_seasons(key, regions, ranges, shape)
    key["tails"]["limits"], key["tails"]["remaining_count"] = np.inf, 6
    if not has_season:  # the limits on a record's distance and residual still apply
        key["tails"]["limits"][:2] = old["extremes"]["ceiling"][:2] if old["rebuild_count"] else np.inf
    if old["incident"]["id"]:
        key["last_activity"] = key["clock"]["elapsed"], old["record_count"] - old["records_since_alert"]
        key["last_activity_time"] = key["clock"]["watermark"]
    # These keys now have another score, which the old ones cannot calibrate. A baseline could not collect new ones.
    has_evidence = old["is_serial"] or (is_timed and old["varying_count"] < 2 and shape.get("calibration") != "split")
    if (has_evidence or has_season) and not old["is_baseline"]:
        key["calibration_count"] = key["small_p_share"] = key["smoothed_score"] = 0
    return _join_block(keys, {name: regions[name] for name in formats.REGIONS_V3})


MIGRATIONS = {1: _migrate_v1_to_v2, 2: _migrate_v2_to_v3}
"""By source version: a function of a block and its shape that gives the next version's block, or raises ValueError."""

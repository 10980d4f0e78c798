"""A key's stored rows: a sliding window of all its records, and a long memory that samples the trusted ones."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.random import draw_bits, draw_integer
from windthrow.stream.state.accessors import get_fields, get_rows, get_trust_flags, is_numeric
from windthrow.stream.state.layout import HELD_OUT, MEMORY, REFERENCE_ROWS, WINDOW

# Each use of a key's seed has its own random stream.
MEMORY_STREAM, BACKFILL_STREAM, REBUILD_STREAM, INCIDENT_STREAM = -1, -2, -3, -4
# A new normal replaces this share of the memory at once, so that it is retained after it leaves the window.
_NEW_NORMAL_SHARE = 0.05


@no_alloc_kernel
def _get_feature_scale(field: np.void) -> float:
    # A disturbance is stored unscaled, since it may have to be learned as the new normal.
    return 1.0 if field["is_anchored"] else field["forecast"]["scale"]


@no_alloc_kernel
def _adjust_signal(field: np.void) -> float:
    """The scaled residual from the baseline, plus the long mean. Without seasons, this is the signal itself."""
    forecast = field["forecast"]
    if not is_numeric(field) or (forecast["scale"] == 1 and forecast["baseline"] == forecast["mean"]):
        return field["signal"]
    return forecast["mean"] + (field["signal"] - forecast["baseline"]) / _get_feature_scale(field)


@no_alloc_kernel
def restore_signal(field: np.void, feature: float) -> float:
    """The signal that would give `feature` at this moment."""
    return field["forecast"]["baseline"] + (feature - field["forecast"]["mean"]) * _get_feature_scale(field)


@no_alloc_kernel
def assemble_features(key: np.void, config: np.void, scoring: np.void) -> None:
    """Fill `values` with the record's features: each field's adjusted signal, followed by its lags."""
    fields, window, shingle = get_fields(key), get_rows(key, config, WINDOW, config["window"]), config["shingle"]
    latest_index = (key["stored_count"] - 1) % config["window"]
    for index in range(len(fields)):
        first, signal = index * shingle, _adjust_signal(fields[index])
        scoring["missing"][first] = np.isnan(signal)
        scoring["values"][first] = fields[index]["fill_value"] if np.isnan(signal) else signal
        for feature in range(first + 1, first + shingle):
            # An outlier is not used as a lag, or the following records would alert too.
            has_lags = key["stored_count"] > 0 and get_trust_flags(key, config)[latest_index]
            scoring["missing"][feature] = not has_lags
            scoring["values"][feature] = window[feature - 1, latest_index] if has_lags else scoring["values"][first]


@no_alloc_kernel
def write_row(rows: np.ndarray, index: int, values: np.ndarray) -> None:
    for feature in range(len(rows)):
        rows[feature, index] = values[feature]


@no_alloc_kernel
def store_row(key: np.void, config: np.void, scoring: np.void, is_trusted: bool, memory: int) -> None:
    index = key["stored_count"] % config["window"]
    write_row(get_rows(key, config, WINDOW, config["window"]), index, scoring["values"])
    get_trust_flags(key, config)[index] = is_trusted
    key["stored_count"] += 1
    if is_trusted:
        # Reservoir sampling, biased towards recent rows once `trusted_count` exceeds the `memory` setting.
        index = trusted_count = key["trusted_count"]
        if trusted_count >= REFERENCE_ROWS:
            seed = draw_bits(key["seed"], MEMORY_STREAM)
            index = draw_integer(seed, trusted_count, min(trusted_count + 1, memory))
        if index < REFERENCE_ROWS:
            write_row(get_rows(key, config, MEMORY, REFERENCE_ROWS), index, scoring["values"])
        key["trusted_count"] += 1


@no_alloc_kernel
def backfill_field(key: np.void, config: np.void, index: int, signals: np.ndarray) -> None:
    """Fill a new field's entries in all stored rows with random draws from its first `signals`."""
    seed = draw_bits(draw_bits(key["seed"], BACKFILL_STREAM), index)
    get_fields(key)[index]["fill_value"] = signals[len(signals) // 2] if len(signals) else 0.0
    held_out_length = config["calibration_size"] if config["is_split"] else 0
    for region, length, row_count in (
        (WINDOW, config["window"], key["stored_count"]),
        (MEMORY, REFERENCE_ROWS, key["trusted_count"]),
        (HELD_OUT, held_out_length, key["calibration_count"]),
    ):
        rows = get_rows(key, config, region, length)
        for feature in range(index * config["shingle"], (index + 1) * config["shingle"]):
            for row in range(min(row_count, length)):
                rows[feature, row] = signals[draw_integer(seed, row, len(signals))] if len(signals) else 0.0


@no_alloc_kernel
def trust_latest_rows(key: np.void, config: np.void, count: int) -> None:
    """Relabel the last `count` rows of the window as normal."""
    window, memory = get_rows(key, config, WINDOW, config["window"]), get_rows(key, config, MEMORY, REFERENCE_ROWS)
    memory_count, seed = min(key["trusted_count"], REFERENCE_ROWS), draw_bits(key["seed"], key["stored_count"])
    for age in range(count):
        row = (key["stored_count"] - 1 - age) % config["window"]
        get_trust_flags(key, config)[row] = True
        if age < memory_count * _NEW_NORMAL_SHARE:
            index = draw_integer(seed, age, memory_count)
            for feature in range(len(window)):
                memory[feature, index] = window[feature, row]

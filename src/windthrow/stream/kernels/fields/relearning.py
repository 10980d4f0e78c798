"""Starts a field's forecasts from its first values, or again from the window: at a new normal or after an upgrade."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.fields.forecasts import predict_baseline, restart_nowcast, update_baseline_weights
from windthrow.stream.kernels.fields.learning import extend_range, replay_history
from windthrow.stream.kernels.fields.seasons import clear_seasons, load_slot, rebase_seasons
from windthrow.stream.state.accessors import get_fields, get_rows, get_seasons, get_trust_flags
from windthrow.stream.state.layout import BASELINE_COUNT, BY_AVERAGE, WARM_UP_RECORDS, WINDOW


@no_alloc_kernel
def _forget_seasons(key: np.void, index: int, config: np.void) -> None:
    field = get_fields(key)[index]
    forecast = field["forecast"]
    clear_seasons(field["season"], get_seasons(key)[index])
    for predictor in range(BASELINE_COUNT):
        forecast["baseline_errors"][predictor] = forecast["baseline_error_sums"][predictor] = 0.0
    forecast["baseline_error_count"] = forecast["baseline_sample_count"] = 0
    update_baseline_weights(forecast, config, key["clock"])


@no_alloc_kernel
def forget_range(field: np.void) -> None:
    field["range_low"] = field["pending_low"] = np.inf
    field["range_high"] = field["pending_high"] = -np.inf


@no_alloc_kernel
def learn_first_values(key: np.void, index: int, config: np.void, workspace: np.void) -> None:
    """Start a numeric field from the signals in `history`."""
    field = get_fields(key)[index]
    _forget_seasons(key, index, config)
    forget_range(field)
    field["max_run_length"] = 0
    replay_history(key, index, config, workspace, workspace["local_time"], 0)


@no_alloc_kernel
def replay_window(key: np.void, index: int, config: np.void, workspace: np.void, row_count: int) -> None:
    """Relearn a field from the trusted ones among the window's last `row_count` rows. Its seasons are kept."""
    reading, values = workspace["reading"], get_rows(key, config, WINDOW, config["window"])[index * config["shingle"]]
    count = 0
    for age in range(min(row_count, key["stored_count"], config["window"]), 0, -1):
        row = (key["stored_count"] - age) % config["window"]
        reading["history"][count] = values[row]
        count += get_trust_flags(key, config)[row]
    if not count:
        reading["history"][0], count = get_fields(key)[index]["fill_value"], 1
    reading["history_length"] = count
    replay_history(key, index, config, workspace, NO_TIME, min(key["record_count"], WARM_UP_RECORDS))
    extend_range(get_fields(key)[index])
    update_baseline_weights(get_fields(key)[index]["forecast"], config, key["clock"])


@no_alloc_kernel
def adopt_new_level(
    key: np.void, index: int, config: np.void, workspace: np.void, row_count: int, has_full_day: bool
) -> None:
    """Relearn a field's level and scale from the window's last `row_count` rows, and move its seasons with them."""
    field, history, moment = get_fields(key)[index], get_seasons(key)[index], workspace["moment"]
    forecast, season, latest = field["forecast"], field["season"], field["previous_signal"]
    old_mean, old_error = forecast["mean"], forecast["errors"][BY_AVERAGE]
    field["max_run_length"] = max(field["max_run_length"], field["run_length"])
    replay_window(key, index, config, workspace, row_count)
    if not forecast["is_seasonal"]:
        _forget_seasons(key, index, config)
        season["origin"] = forecast["mean"]
        return
    scale_ratio = forecast["errors"][BY_AVERAGE] / old_error if old_error > 0 else 1.0
    for predictor in range(BASELINE_COUNT):
        forecast["baseline_errors"][predictor] *= scale_ratio
    rebase_seasons(season, history, forecast["mean"] - old_mean, scale_ratio, has_full_day)
    load_slot(season, history, moment["slot"])
    predict_baseline(field, moment["is_timed"])
    restart_nowcast(forecast, latest)

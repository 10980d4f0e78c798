"""Updates a field after its record's verdict, and tracks whether it deviates from the level before a disturbance."""

import numpy as np

from windthrow.inference.tails import MIN_BLOCK_LENGTH, close_block, reset_tails, update_maxima
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.scoring.order_statistics import select_kth_highest
from windthrow.stream.batch import NO_TIME
from windthrow.stream.kernels.clock import HOUR, get_record_interval, set_slot
from windthrow.stream.kernels.config import TRIM
from windthrow.stream.kernels.fields.forecasts import (
    add_baseline_errors,
    add_errors,
    add_level_moments,
    follow_signal,
    restart_nowcast,
    update_baseline_weights,
    update_weights,
)
from windthrow.stream.kernels.fields.residuals import get_precision, is_usual_level, measure_residuals, update_limits
from windthrow.stream.kernels.fields.seasons import add_to_slot, close_slot, load_slot
from windthrow.stream.state.accessors import get_field_rings, get_fields, get_seasons
from windthrow.stream.state.layout import (
    AVERAGE,
    BASELINE,
    BY_DAY,
    BY_MEAN,
    BY_WEEK,
    LONG,
    POINT,
    PREDICTOR_COUNT,
    SHORT,
    VOLATILE,
)

# A block lasts an hour, but has at most this many records, or half as many if the residuals are independent.
_MAX_BLOCK_LENGTH = 64.0
# Until a field has limits, and among its first values, deviations are clipped at this many mean errors or ranges.
_EARLY_CLIP = 8.0
# A single value extends the range, or enters a season, as if it were at most this many ranges outside.
_MAX_RANGE_GROWTH = 16.0
# The range lags behind the values by up to this many blocks, so that a slow leak leaves it.
_RANGE_LAG = 16
# A field stays anchored through this many normal values. A small shift lasts while this share of it remains.
_MAX_NORMAL_COUNT, _REMAINING_SHARE = 4, 1 / 3
# A residual enters its hour's scale as at most this share of the limit, so that incidents barely widen it.
_PEAK_CLIP = 0.7
_REPEAT_SPAN = 512


@no_alloc_kernel
def enter_slot(key: np.void, index: int, config: np.void, moment: np.void) -> None:
    """Move a field's season to the record's slot. A late record only reads its slot."""
    field, history = get_fields(key)[index], get_seasons(key)[index]
    season, forecast = field["season"], field["forecast"]
    is_learning = moment["slot"] != season["slot"] and not (moment["is_late"] or field["is_baseline"])
    # A disturbance that keeps growing past `new_normal_after`, such as a leak, is no daily pattern.
    is_frozen = field["is_anchored"] and key["disturbance"]["is_extended"]
    error = min(forecast["errors"][BY_DAY], forecast["errors"][BY_WEEK])
    if is_learning and close_slot(season, history, moment["slot"], error, is_frozen):
        season["loaded_slot"] = NO_TIME
        update_baseline_weights(forecast, config, key["clock"])
    load_slot(season, history, moment["slot"])


@no_alloc_kernel
def extend_range(field: np.void) -> None:
    field["range_low"] = min(field["range_low"], field["pending_low"])
    field["range_high"] = max(field["range_high"], field["pending_high"])
    field["pending_low"], field["pending_high"] = np.inf, -np.inf


@no_alloc_kernel
def _track_disturbance(field: np.void, is_exceeding: bool) -> None:
    """Anchor the field at its first exceedance, and set `is_deviating` while its signal differs from that anchor."""
    forecast, quantiles = field["forecast"], field["tails"]["quantiles"]
    deviation = field["signal"] - forecast["baseline"]
    if is_exceeding and not field["is_anchored"]:
        field["is_anchored"], field["is_sudden"] = True, not field["is_lasting"]
        field["anchor_offset"], field["deviating_count"] = 0.0, 0
        if field["is_sudden"] and not forecast["is_independent"]:
            field["anchor_offset"] = forecast["offset"]
        field["anchor_deviation"] = (deviation - field["anchor_offset"]) / forecast["scale"]
        if field["reason"] >= AVERAGE:
            field["anchor_deviation"] = field["next_long_average"] if field["reason"] == AVERAGE else np.nan
    if field["is_sudden"]:
        noise = (quantiles[POINT] + min(field["tails"]["limits"][POINT], 2 * quantiles[POINT])) / 2
        # A random walk has a wide baseline, so half of the first deviation suffices.
        threshold = max(min(quantiles[BASELINE], abs(field["anchor_deviation"]) / 2), noise)
        is_deviating = abs(deviation - field["anchor_offset"]) > threshold * forecast["scale"]
    else:
        is_deviating = forecast["offset"] / forecast["scale"] / field["anchor_deviation"] > _REMAINING_SHARE
    field["is_deviating"] = is_exceeding or is_deviating
    field["normal_count"] = 0 if field["is_deviating"] else field["normal_count"] + 1
    field["is_anchored"] = field["normal_count"] < _MAX_NORMAL_COUNT
    field["deviating_count"] = min(field["deviating_count"] + field["is_deviating"], _MAX_NORMAL_COUNT + 1)
    if (
        field["deviating_count"] == _MAX_NORMAL_COUNT
        and field["is_deviating"]
        and field["is_sudden"]
        and is_usual_level(field)
    ):
        # Two lasting steps in one direction, to a usual level, make a sawtooth.
        step = field["anchor_deviation"] * forecast["scale"]
        field["known_step"], field["last_step"] = step if step * field["last_step"] > 0 else 0.0, step


@no_alloc_kernel
def _learn_normal_signal(field: np.void, moment: np.void, signal: float, memory: int) -> None:
    forecast, tails = field["forecast"], field["tails"]
    if tails["values"][POINT] > tails["limits"][POINT]:
        return  # it was excused, as a seasonal event that came early or a recurring one is
    add_errors(forecast, signal, memory)
    if moment["is_timed"] or moment["is_replay"]:
        usual_extreme = tails["quantiles"][POINT] * forecast["scale"] if tails["limits"][POINT] < np.inf else np.inf
        add_level_moments(forecast, min(abs(signal - forecast["nowcast"]), usual_extreme), memory)
    if field["run_length"] == 0:
        step = abs(signal - field["previous_signal"])
        is_smallest = step < field["resolution"] or field["resolution"] == 0
        if is_smallest and step > get_precision(field) and not field["is_anchored"]:
            field["resolution"] = step
        # Only a run that has ended shows how long runs may be.
        field["max_run_length"] = max(field["max_run_length"], field["trusted_run_length"])
    field["trusted_run_length"] = field["run_length"]
    is_repeat = field["run_length"] > 0
    field["repeat_share"] += (is_repeat - field["repeat_share"]) / min(forecast["sample_count"], _REPEAT_SPAN)


@no_alloc_kernel
def _end_block(key: np.void, index: int, config: np.void, memory: int) -> None:
    field, rings = get_fields(key)[index], get_field_rings(key)[index]
    forecast, tails = field["forecast"], field["tails"]
    update_weights(forecast, config)
    max_length = _MAX_BLOCK_LENGTH / 2 if forecast["is_independent"] else _MAX_BLOCK_LENGTH
    length = int(min(max(HOUR / get_record_interval(key["clock"]), MIN_BLOCK_LENGTH), max_length))
    decay = min(tails["block_count"], length) / memory
    field["range_low"] += decay * (forecast["mean"] - field["range_low"])
    field["range_high"] += decay * (forecast["mean"] - field["range_high"])
    is_due = close_block(tails, rings, length)
    if is_due or tails["block_count"] % _RANGE_LAG == 0 or tails["limits"][POINT] == np.inf:
        extend_range(field)
    if is_due:
        update_limits(field, rings, config, key)
    early_clip = _EARLY_CLIP * forecast["errors"][BY_MEAN] if forecast["errors"][BY_MEAN] > 0 else np.inf
    field["clip"] = tails["limits"][POINT] if tails["limits"][POINT] < np.inf else early_clip


@no_alloc_kernel
def learn_signal(key: np.void, index: int, config: np.void, moment: np.void, is_outlier: bool) -> None:
    """Learn from a field's examined signal. `is_outlier` is the verdict on its record."""
    field, memory = get_fields(key)[index], moment["memory"]
    forecast, tails, signal = field["forecast"], field["tails"], field["signal"]
    values, limits, clip = tails["values"], tails["limits"], field["clip"] * forecast["scale"]
    is_exceeding = is_outlier and field["deviation_ratio"] > 0
    if is_exceeding or field["is_anchored"]:
        _track_disturbance(field, is_exceeding)
    if moment["is_after_gap"] and not (field["is_deviating"] or forecast["is_independent"]):
        restart_nowcast(forecast, signal)
        field["previous_signal"] = signal
        return
    field["short_average"] = min(values[SHORT], limits[SHORT], field["clip"])
    # A sudden deviation stays out of the slow averages, or they would outlast it.
    if not (field["is_deviating"] and field["is_sudden"]) or values[LONG] > limits[LONG]:
        field["long_average"] = min(max(field["next_long_average"], -2 * limits[LONG]), 2 * limits[LONG])
        field["volatility"] = values[VOLATILE]
    if not field["is_baseline"]:
        # A labeller selects the records that the limits are learned from, at each rebuild.
        learns_limits = config["labeller"] == TRIM or moment["is_replay"] or not key["rebuild_count"]
        width = field["range_high"] - field["range_low"]
        reach = _MAX_RANGE_GROWTH * width if width > 0 else np.inf
        plausible = min(max(signal, field["range_low"] - reach), field["range_high"] + reach)
        if learns_limits:
            field["pending_low"] = min(field["pending_low"], plausible)
            field["pending_high"] = max(field["pending_high"], plausible)
            update_maxima(tails)
        if moment["is_timed"] and not moment["is_late"]:
            season, scale = field["season"], forecast["scale"]
            add_to_slot(season, plausible)
            add_baseline_errors(field, plausible, clip)
            season["hour_peak"] = max(season["hour_peak"], values[POINT] * scale)
            if limits[POINT] < np.inf:
                peak = min(values[POINT], _PEAK_CLIP * limits[POINT]) * scale / forecast["level_scale"]
                season["clipped_peaks"][0] = max(season["clipped_peaks"][0], peak)
        if field["is_deviating"]:
            field["trusted_run_length"] = 0
        else:
            # The block does not advance while the field deviates, so a whole outage is one block maximum.
            low, high = min(forecast["nowcast"], forecast["low"]), max(forecast["nowcast"], forecast["high"])
            _learn_normal_signal(field, moment, min(max(signal, low - clip), high + clip), memory)
            tails["remaining_count"] -= learns_limits
            if tails["remaining_count"] <= 0:
                _end_block(key, index, config, memory)
    follow_signal(forecast, signal, clip * forecast["tolerance"])
    field["previous_signal"] = signal


@no_alloc_kernel
def _drop_glitches(signals: np.ndarray) -> int:
    """Remove up to three values on each side that lie far outside all others. Return the remaining count."""
    count, low, high = len(signals), 0.0, 0.0
    for rank in (min(count // 8, 3), min(count // 8, 1)):
        if low == high and count:
            low, high = select_kth_highest(signals, count - rank), select_kth_highest(signals, 1 + rank)
    reach, kept_count = _EARLY_CLIP * (high - low), 0
    for signal in signals:
        signals[kept_count] = signal
        kept_count += low - reach <= signal <= high + reach
    return kept_count


@no_alloc_kernel
def _reset_forecasts(field: np.void, level: float) -> None:
    """Reset all but the seasons, their weights and the range."""
    forecast = field["forecast"]
    forecast["mean"] = forecast["baseline"] = field["previous_signal"] = level
    restart_nowcast(forecast, level)
    for predictor in range(PREDICTOR_COUNT):
        forecast["errors"][predictor] = forecast["error_sums"][predictor] = 0.0
    for index in range(4):
        forecast["level_moments"][index] = 0.0
    forecast["slope"] = forecast["level_slope"] = 0.0
    forecast["sample_count"], forecast["error_count"], forecast["is_independent"] = 0, 0, True
    reset_tails(field["tails"])
    field["short_average"] = field["long_average"] = field["volatility"] = field["resolution"] = 0.0
    field["novelty_limit"] = field["clip"] = np.inf
    field["is_anchored"] = field["is_deviating"] = field["needs_replay"] = False
    field["run_length"] = field["trusted_run_length"] = field["last_step"] = field["known_step"] = 0


@no_alloc_kernel
def replay_history(
    key: np.void, index: int, config: np.void, workspace: np.void, end_time: int, min_count: int
) -> None:
    """Learn a field's forecasts and limits anew from `history`, after removing glitches from it.

    The values are spaced by the key's interval and end at the local time `end_time`; with `NO_TIME` the seasons are
    left alone. A short history is repeated until `min_count` values have been learned.
    """
    field, reading, moment = get_fields(key)[index], workspace["reading"], workspace["replay_moment"]
    reading["history_length"] = count = _drop_glitches(reading["history"][: reading["history_length"]])
    signals, current_signal, is_baseline = reading["history"][:count], field["signal"], field["is_baseline"]
    _reset_forecasts(field, select_kth_highest(signals, 1 + count // 2) if count else 0.0)
    if not field["range_low"] <= field["range_high"]:
        field["range_low"] = field["range_high"] = field["season"]["origin"] = field["forecast"]["mean"]
    field["is_baseline"], moment["memory"], moment["is_replay"] = False, workspace["moment"]["memory"], True
    for step in range(max(count, min_count) if count else 0):
        age = int((count - 1 - step) * get_record_interval(key["clock"]))
        set_slot(moment, key["clock"], NO_TIME if end_time == NO_TIME else end_time - age)
        if moment["is_timed"] and moment["slot"] != field["season"]["loaded_slot"]:
            enter_slot(key, index, config, moment)
        field["signal"] = signals[step % count]
        measure_residuals(field, moment)
        learn_signal(key, index, config, moment, False)
    field["max_run_length"] = max(field["max_run_length"], field["run_length"])
    field["signal"], field["is_baseline"] = current_signal, is_baseline

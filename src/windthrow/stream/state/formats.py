"""The record types and regions of each block format, frozen. Nothing here may change, or import from `layout`.

A block is a key record followed by its regions, each aligned to 64 bytes.
"""

from typing import Any

import numpy as np

REGIONS_V2 = (
    *("fields", "seasons", "window", "trust", "memory", "scalings", "inliers", "whitened_inliers", "whitener"),
    *("calibration", "held_out", "tree_features", "tree_weights", "tree_cuts", "tree_lengths"),
)
REGIONS_V3 = (*REGIONS_V2[:2], "rings", *REGIONS_V2[2:])


def _define_record(members: str, itemsize: int, **nested: np.dtype) -> np.dtype:
    """An aligned record from words of the form `name:type[:dimension...]`. `nested` defines further types."""
    names, formats = [], []
    for name, type_name, *shape in (member.split(":") for member in members.split()):
        names.append(name)
        formats.append((nested.get(type_name, f"<{type_name}"), tuple(map(int, shape))))
    return np.dtype({"names": names, "formats": formats, "itemsize": itemsize}, align=True)


_ENVELOPE = """value:f8 floor:f8 ceiling:f8 low:f8 high:f8 mean:f8 variance:f8 fourth_moment:f8 count:f8 fresh:f8 sum:f8
    sum_of_squares:f8 sum_of_fourths:f8"""
_NESTED = {
    "envelope": _define_record(_ENVELOPE, 104),
    "envelopes": _define_record(_ENVELOPE.replace("f8", "f8:8"), 832),
    "rule": _define_record(
        "min_deviation:f8 min_relative_deviation:f8 lower_bound:f8 upper_bound:f8 direction:i4 mute:? role:i1", 40
    ),
    "incident": _define_record("id:i8 opened_at:i8 alert_count:i8 peak_severity:f8 field:i8", 40),
    "day": _define_record("number:i8 test_count:i8 alert_count:i8", 24),
}
_FIELD_ID = "name_hash:i8 role:i1 declared_role:i1 hint:i1"
_FIELD_STATE = """notice_bits:i4 is_baseline:? is_text:? reason:i1 forecast_missed:? predictor:i1 cell:f8 signal:f8
    deviation_ratio:f8 expected_low:f8 expected_high:f8 value_count:i8 previous_cell:f8 previous_time:i8 increases:f4
    decreases:f4 unseen_share:f4 mismatch_count:i4 learned_count:i8 next_refresh:i8 previous_signal:f8 resolution:f8
    predictions:f8:3 errors:f8:3 squared_errors:f8:2 jump:f8 last_step:f8 volatility:f8 run_length:i4
    trusted_run_length:i4 max_run_length:i4 last_exceedance:i8 burst_count:f8 last_deviation:f8 fill_value:f8
    repeat_share:f8 log_field_count:f8 seasonal_residuals:f8:2 origin:f8 slot_range:f4:2:2 usual_range:f4:2:2
    recurring_range:f4:2:2 rule:rule"""
_FIELD_TABLE = "table_values:f8:64 table_weights:f4:64"
_KEY_COUNTS = """offsets:i8:16 seed:u8 field_count:i8 has_model:? is_baseline:? is_serial:? record_count:i8
    season_slot:i8 stored_count:i8 trusted_count:i8 next_rebuild:i8 rebuild_count:i8 feature_count:i8 varying_count:i8
    inlier_count:i8"""
_KEY_SCORES = """term_count:i8 mean_path_length:f8 scored_count:i8 member_centres:f8:2:12 member_spreads:f8:2:12
    smoothed_score:f8 candidate_score:f8"""
_KEY_TESTS = "calibration_count:i8 test_count:i8 discovery_count:i8"
_KEY_INCIDENTS = """small_p_share:f8 incident:incident records_since_alert:i8 outlier_count:f8 burst_start:i8
    last_outlier:i8 burst_count:f8 discovered_at:i8:32"""

# Format 1 has a record for each envelope, inliers in float32, and the alert budget of a single day.
FIELD_V1 = _define_record(
    f"{_FIELD_ID} may_count:? {_FIELD_STATE} envelopes:envelope:7 {_FIELD_TABLE}", 1896, **_NESTED
)
KEY_V1 = _define_record(
    f"""{_KEY_COUNTS} {_KEY_SCORES} extremes:envelope:2 {_KEY_TESTS} day:i8 alerts_today:i8 tests_today:i8
    tests_yesterday:i8 {_KEY_INCIDENTS}""",
    1256,
    **_NESTED,
)
FIELD_V2 = _define_record(f"envelopes:envelopes {_FIELD_ID} {_FIELD_STATE} {_FIELD_TABLE}", 2048, **_NESTED)
KEY_V2 = _define_record(
    f"extremes:envelopes {_KEY_COUNTS} max_inlier_norm:f8 {_KEY_SCORES} {_KEY_TESTS} days:day:4 {_KEY_INCIDENTS}",
    1952,
    **_NESTED,
)
SCALING_V2 = _define_record(  # the same in format 1
    "centre:f8 factor:f8 inlier_centre:f4 inlier_factor:f4 gaps:i8 first_bin:f4 bins_per_unit:f4", 40
)

# Format 3 has forecasts and block maxima instead of envelopes, and spans in event time.
_NESTED["tails"] = _define_record(
    """values:f8:5 maxima:f8:5 quantiles:f8:5 limits:f8:5 remaining_count:i8 block_count:i8""",
    176,
)
_NESTED["forecasts"] = _define_record(
    """baseline:f8 low:f8 high:f8 nowcast:f8 scale:f8 level_scale:f8 tolerance:f8 predictions:f8:6 mean:f8 offset:f8
    slope:f8 weights:f8:6 error_sums:f8:6 errors:f8:6 sample_count:i8 error_count:i8 is_independent:? is_seasonal:?
    baseline_weights:f8:3 baseline_error_sums:f8:3 baseline_errors:f8:3 baseline_sample_count:i8
    baseline_error_count:i8 level_slope:f8 level_moments:f8:4""",
    424,
)
_NESTED["season"] = _define_record(
    """origin:f8 loaded_slot:i8 daily:f8 daily_low:f8 daily_high:f8 weekly_low:f8 weekly_high:f8 correction:f8
    correction_low:f8 correction_high:f8 hour_scale:f8 recurring_peak:f8 slot:i8 slot_count:i8 hour_count:i8
    peak_count:i8 slot_sum:f8 hour_sum:f8 hour_peak:f8 mean_peak:f8 clipped_peaks:f8:3""",
    184,
)
_NESTED["clock"] = _define_record(
    """previous_time:i8 previous_local_time:i8 watermark:i8 elapsed:f8 interval:f8 records_per_step:f8 step_count:i8
    tied_count:i8""",
    64,
)
_NESTED["mark"] = _define_record("position:f8 record:i8", 16)
_NESTED["disturbance"] = _define_record(
    """abnormal_count:i8 start:mark span_start:mark latest:mark max_pause:f8 deviation_sums:f8:2 deviation_counts:i8:2
    is_extended:?""",
    104,
    **_NESTED,
)
FIELD_V3 = _define_record(
    """name_hash:i8 role:i1 declared_role:i1 hint:i1 notice_bits:i4 is_baseline:? is_text:? reason:i1 is_lasting:?
    cell:f8 signal:f8 deviation_ratio:f8 evidence:f8 expected_low:f8 expected_high:f8 value_count:i8 previous_cell:f8
    previous_time:i8 increases:f4 decreases:f4 unseen_share:f4 mismatch_count:i4 category_total:i8 fill_value:f8
    tails:tails novelty_limit:f8 short_average:f8 long_average:f8 next_long_average:f8 volatility:f8 clip:f8
    range_low:f8 range_high:f8 pending_low:f8 pending_high:f8 previous_signal:f8 resolution:f8 repeat_share:f8
    run_length:i4 trusted_run_length:i4 max_run_length:i4 needs_replay:? is_anchored:? is_sudden:? is_deviating:?
    anchor_offset:f8 anchor_deviation:f8 normal_count:i4 deviating_count:i4
    last_step:f8 known_step:f8 forecast:forecasts season:season alert_count:i8
    last_exceedance:i8 peak_ratio:f8 rule:rule table_values:f8:64 table_weights:f4:64""",
    1920,
    **_NESTED,
)
KEY_V3 = _define_record(
    """offsets:i8:17 seed:u8 field_count:i8 has_model:? is_baseline:? is_serial:? record_count:i8 clock:clock
    tails:tails stored_count:i8 trusted_count:i8 next_rebuild:i8 rebuild_count:i8 feature_count:i8 varying_count:i8
    inlier_count:i8 max_inlier_norm:f8 term_count:i8 mean_path_length:f8 scored_count:i8 member_centres:f8:2:12
    member_spreads:f8:2:12 smoothed_score:f8 held_evidence:f8 candidate_score:f8 calibration_count:i8 test_count:i8
    discovery_count:i8 days:day:4 small_p_share:f8 incident:incident last_activity:mark last_activity_time:i8
    disturbance:disturbance last_outlier:i8 burst_count:f8 discovered_at:i8:32""",
    1472,
    **_NESTED,
)
SEASON_HISTORY_V3 = _define_record(
    """daily:f4:144 latest:f4:144 visit_counts:i1:144 streaks:i1:144 weekly:f4:168:3 hour_scales:f4:24
    hour_peaks:f4:144 hour_visit_counts:i1:24""",
    4152,
)
SCALING_V3 = SCALING_V2


def get_region_bytes_v2(
    window: int, nodes: int, terms: int, shingle: int, calibration: int, split: bool
) -> list[tuple]:
    """The bytes per key and per field of each region. Format 1 has 1896 per field, and inliers (0, 2048 * shingle)."""
    return [
        *((0, 2048), (0, 5184), (0, 8 * shingle * window), (window, 0), (0, 4096 * shingle), (0, 40 * shingle)),
        *((1024, 1024 * shingle), (1024, 1024 * shingle), (0, 256 * shingle), (4 * calibration, 0)),
        *((0, 8 * shingle * calibration * split), (2 * nodes * max(terms, 1), 0), (4 * nodes * terms, 0)),
        *((4 * nodes, 0), (4 * nodes, 0)),
    ]


def get_region_bytes_v3(*shape: Any) -> list[tuple]:
    """The same for format 3, with the arguments of `get_region_bytes_v2`."""
    return [(0, FIELD_V3.itemsize), (0, 4152), (3072, 5120), *get_region_bytes_v2(*shape)[2:]]

"""The state of a key: one block of plain bytes, so that a snapshot is a copy.

A block starts with a `KEY` record, which holds the offsets of the regions after it. A new key has only `FIELDS`; the
other regions are added when `has_model` is set. Members are stored by position, and constants by value: any change but
a rename needs a new format version in `migration`.
"""

from enum import IntEnum

import numpy as np

from windthrow.inference.tails import TAILS

ROLE_SAMPLE_COUNT = 24
"""The number of values from which a field's role is inferred, before it is scored."""
FIRST_FIT_RECORDS = 48
WARM_UP_RECORDS = 64
"""The number of a key's first scored record. The records since `FIRST_FIT_RECORDS` provide calibration scores."""
MAX_CATEGORIES = 64
BIN_COUNT = 64  # one for each bit of `gaps`
MAX_MEMBERS = 12
REFERENCE_ROWS = 512
"""The number of trusted rows that distances are measured to."""
MAX_DISCOVERIES = 32
CACHE_LINE = 64

# The reasons for an alert. Those from DAILY to FROZEN are also the entries of the `context` setting.
REASONS = (
    *("range", "daily", "weekly", "forecast", "average", "volatility", "frozen"),
    *("category", "bound", "gap", "combination"),
)
RANGE, DAILY, WEEKLY, FORECAST, AVERAGE, VOLATILITY, FROZEN, CATEGORY, BOUND, GAP, COMBINATION = range(len(REASONS))

BY_MEAN, BY_DAY, BY_WEEK, BY_AVERAGE, BY_TREND, BY_OFFSET = range(6)
"""A field's predictors. The first three make up its baseline."""
BASELINE_COUNT, PREDICTOR_COUNT = 3, 6

BASELINE, POINT, SHORT, LONG, VOLATILE = range(5)
"""The statistics of a field's residuals."""
DISTANCE, RESIDUAL, BREADTH = range(3)
"""The statistics of a whole record: its distance to the inliers, its largest residual given the other fields, and how
many of its fields are near their limits."""
STATISTIC_COUNT, JOINT_STATISTIC_COUNT = 5, 3

SLOTS_PER_HOUR, DAILY_SLOTS, WEEKLY_SLOTS, WEEKLY_CYCLES = 6, 144, 168, 3
PEAK_DAYS = 6  # today and the five days before


class Role(IntEnum):
    UNDECIDED = 0
    GAUGE = 1
    COUNTER = 2
    CATEGORY = 3
    IGNORED = 4


class Hint(IntEnum):
    """What a field's name suggests."""

    NONE = 0
    IDENTIFIER = 1
    TIMESTAMP = 2
    TOTAL = 3


def _pad_to_cache_lines(members: list) -> np.dtype:
    """A record type padded to whole cache lines, so that each record of an array starts on one."""
    record = np.dtype(members, align=True)
    names = [name for name, *_ in members]
    size = -(-record.itemsize // CACHE_LINE) * CACHE_LINE
    return np.dtype({"names": names, "formats": [record[name] for name in names], "itemsize": size}, align=True)


RULE = np.dtype(
    [
        ("min_deviation", "f8"),
        ("min_relative_deviation", "f8"),
        ("lower_bound", "f8"),
        ("upper_bound", "f8"),
        ("direction", "i4"),  # 1 for increases only, -1 for decreases only
        ("mute", "?"),
        ("role", "i1"),
    ],
    align=True,
)

FORECASTS = np.dtype(
    [
        # The current record. `low` and `high` bound the baseline within an hour of its time. Residuals are divided by
        # `scale`, and limits multiplied by `tolerance`.
        *((name, "f8") for name in ("baseline", "low", "high", "nowcast", "scale", "level_scale", "tolerance")),
        ("predictions", "f8", PREDICTOR_COUNT),
        *((name, "f8") for name in ("mean", "offset", "slope")),
        *((name, "f8", PREDICTOR_COUNT) for name in ("weights", "error_sums", "errors")),
        *((name, "i8") for name in ("sample_count", "error_count")),
        ("is_independent", "?"),
        ("is_seasonal", "?"),
        *((name, "f8", BASELINE_COUNT) for name in ("baseline_weights", "baseline_error_sums", "baseline_errors")),
        *((name, "i8") for name in ("baseline_sample_count", "baseline_error_count")),
        ("level_slope", "f8"),
        ("level_moments", "f8", 4),  # the means of the level, its square, the absolute residual, and their product
    ],
    align=True,
)

SEASON = np.dtype(
    [
        ("origin", "f8"),  # `SEASON_HISTORY` is in float32, relative to this
        # What `loaded_slot` expects. The bounds are relative to `daily` and to `correction`, except those of its own.
        ("loaded_slot", "i8"),
        *((name, "f8") for name in ("daily", "daily_low", "daily_high", "weekly_low", "weekly_high")),
        *((name, "f8") for name in ("correction", "correction_low", "correction_high", "hour_scale", "recurring_peak")),
        # The slot and the hour that are being learned
        *((name, "i8") for name in ("slot", "slot_count", "hour_count", "peak_count")),
        *((name, "f8") for name in ("slot_sum", "hour_sum", "hour_peak", "mean_peak")),
        ("clipped_peaks", "f8", 3),  # of this hour and the two before
    ]
)

SEASON_HISTORY = np.dtype(
    [
        ("daily", "f4", DAILY_SLOTS),  # NaN for a slot without a visit
        ("latest", "f4", DAILY_SLOTS),
        ("visit_counts", "i1", DAILY_SLOTS),
        ("streaks", "i1", DAILY_SLOTS),  # consecutive visits far above `daily`; negative if below
        ("weekly", "f4", (WEEKLY_SLOTS, WEEKLY_CYCLES)),  # each hour's differences from `daily`, latest first
        ("hour_scales", "f4", 24),
        ("hour_peaks", "f4", 24 * PEAK_DAYS),  # each hour's largest residual
        ("hour_visit_counts", "i1", 24),
    ]
)

FIELD = _pad_to_cache_lines(
    [
        ("name_hash", "i8"),
        ("role", "i1"),
        ("declared_role", "i1"),
        ("hint", "i1"),
        ("notice_bits", "i4"),  # a bit for each kind of notice that is issued only once
        ("is_baseline", "?"),  # learned from a baseline, and never updated
        # The current record
        ("is_text", "?"),
        ("reason", "i1"),
        ("is_lasting", "?"),  # whether the reason is accumulated evidence, as opposed to this record alone
        ("cell", "f8"),
        ("signal", "f8"),  # what is scored: the value, a counter's rate or a category's rarity
        ("deviation_ratio", "f8"),  # at least 1 if a limit is exceeded, and otherwise 0
        ("evidence", "f8"),  # how near the limits it is: 0 at the forecast, and about 1 at a limit
        ("expected_low", "f8"),
        ("expected_high", "f8"),
        # Role inference
        ("value_count", "i8"),
        ("previous_cell", "f8"),
        ("previous_time", "i8"),
        ("increases", "f4"),
        ("decreases", "f4"),
        ("unseen_share", "f4"),
        ("mismatch_count", "i4"),
        ("category_total", "i8"),
        ("fill_value", "f8"),  # replaces a missing signal until the model can impute it
        # Residuals
        ("tails", TAILS),
        ("novelty_limit", "f8"),  # of `POINT`, for a value outside the range
        *((name, "f8") for name in ("short_average", "long_average", "next_long_average", "volatility", "clip")),
        *((name, "f8") for name in ("range_low", "range_high", "pending_low", "pending_high")),
        *((name, "f8") for name in ("previous_signal", "resolution", "repeat_share")),
        *((name, "i4") for name in ("run_length", "trusted_run_length", "max_run_length")),
        ("needs_replay", "?"),  # whether the forecasts have yet to be learned from the window
        # A disturbance. The anchor is the offset from the baseline before it, and its first scaled deviation.
        *((name, "?") for name in ("is_anchored", "is_sudden", "is_deviating")),
        *((name, "f8") for name in ("anchor_offset", "anchor_deviation")),
        *((name, "i4") for name in ("normal_count", "deviating_count")),
        *((name, "f8") for name in ("last_step", "known_step")),  # the latest lasting step, and one that recurs
        ("forecast", FORECASTS),
        ("season", SEASON),
        # Its alerts in the open incident
        *((name, "i8") for name in ("alert_count", "last_exceedance")),
        ("peak_ratio", "f8"),
        ("rule", RULE),
        # The first values with their intervals (see `intervals`); for a category, the known values and their counts
        ("table_values", "f8", MAX_CATEGORIES),
        ("table_weights", "f4", MAX_CATEGORIES),
    ]
)

SCALING = np.dtype(
    [
        ("centre", "f8"),  # of the sample
        ("factor", "f8"),  # 0 for a feature that did not vary
        ("inlier_centre", "f4"),  # of the sample's inliers, once standardised
        ("inlier_factor", "f4"),
        ("gaps", "i8"),  # a bit for each bin of its range
        ("first_bin", "f4"),
        ("bins_per_unit", "f4"),
    ]
)

DAY = np.dtype([("number", "i8"), ("test_count", "i8"), ("alert_count", "i8")])
MAX_DAYS = 4
"""Several days are counted, so that late or misdated records do not reset the alert budget."""

INCIDENT = np.dtype(
    [
        ("id", "i8"),  # 0 if none is open
        ("opened_at", "i8"),
        ("alert_count", "i8"),
        ("peak_severity", "f8"),
        ("field", "i8"),
    ]
)

CLOCK = np.dtype(
    [
        *((name, "i8") for name in ("previous_time", "previous_local_time", "watermark")),
        *((name, "f8") for name in ("elapsed", "interval", "records_per_step")),
        *((name, "i8") for name in ("step_count", "tied_count")),
    ]
)

MARK = np.dtype([("position", "f8"), ("record", "i8")])
"""A moment in a key's life, as elapsed microseconds and as a record count."""

DISTURBANCE = np.dtype(
    [
        ("abnormal_count", "i8"),  # 0 if there is none
        *((name, MARK) for name in ("start", "span_start", "latest")),
        ("max_pause", "f8"),
        ("deviation_sums", "f8", 2),  # over the first and the last part of the span
        ("deviation_counts", "i8", 2),
        ("is_extended", "?"),
    ],
    align=True,
)

FIELDS, SEASONS, RINGS, WINDOW, TRUST, MEMORY, SCALINGS, INLIERS, WHITENED_INLIERS, WHITENER = range(10)
CALIBRATION, HELD_OUT, TREE_FEATURES, TREE_WEIGHTS, TREE_CUTS, TREE_LENGTHS = range(10, 16)
REGION_COUNT = 16

KEY = np.dtype(
    [
        ("offsets", "i8", REGION_COUNT + 1),  # the last is the block's size
        ("seed", "u8"),
        ("field_count", "i8"),
        ("has_model", "?"),
        ("is_baseline", "?"),
        ("is_serial", "?"),  # whether its records are autocorrelated
        ("record_count", "i8"),
        ("clock", CLOCK),
        ("tails", TAILS),  # of the joint statistics
        # The model
        ("stored_count", "i8"),
        ("trusted_count", "i8"),
        ("next_rebuild", "i8"),
        ("rebuild_count", "i8"),
        ("feature_count", "i8"),
        ("varying_count", "i8"),
        ("inlier_count", "i8"),
        ("max_inlier_norm", "f8"),  # plain or whitened, as `pack_row` measures it
        ("term_count", "i8"),
        ("mean_path_length", "f8"),
        ("scored_count", "i8"),
        ("member_centres", "f8", (2, MAX_MEMBERS)),  # the active values, and the running estimates
        ("member_spreads", "f8", (2, MAX_MEMBERS)),
        ("smoothed_score", "f8"),
        ("held_evidence", "f8"),
        ("candidate_score", "f8"),  # high enough to make a record a candidate
        # Error control
        ("calibration_count", "i8"),
        ("test_count", "i8"),
        ("discovery_count", "i8"),
        ("days", DAY, MAX_DAYS),  # most recently used first
        ("small_p_share", "f8"),
        # Incidents
        ("incident", INCIDENT),
        ("last_activity", MARK),
        ("last_activity_time", "i8"),
        ("disturbance", DISTURBANCE),
        ("last_outlier", "i8"),
        ("burst_count", "f8"),
        ("discovered_at", "i8", MAX_DISCOVERIES),
    ],
    align=True,
)

"""A thread's scratch memory, with a record for each stage. Only the counts and notices outlast an input record."""

import numpy as np

from windthrow.stream.batch import MAX_FIELDS
from windthrow.stream.kernels.results import MAX_EVIDENCE, NOTICE
from windthrow.stream.state.layout import BIN_COUNT, MAX_MEMBERS, REFERENCE_ROWS, REGION_COUNT

# Sized for the largest `shingle` and `window`. Pages that are never written take no memory.
_MAX_FEATURES, _MAX_ROWS = 16 * MAX_FIELDS, 16_384 + REFERENCE_ROWS

_MOMENT = np.dtype(
    [
        ("position", "f8"),  # as in `MARK`
        *((name, "i8") for name in ("record", "slot", "memory")),  # `memory` is that setting in records
        *((name, "?") for name in ("is_timed", "is_late", "is_misdated", "is_after_gap", "is_replay")),
    ],
    align=True,
)
_READING = [
    ("signal_count", "i8"),
    ("max_ratio", "f8"),  # the greatest `deviation_ratio` of the fields
    ("max_varying_ratio", "f8"),  # the same without constant fields, whose ratio is unbounded
    ("max_evidence", "f8"),
    ("breadth", "f8"),  # the mean of the squared evidence, each at most 1, without the greatest
    ("max_deviation", "f8"),  # from the baseline, in usual extremes, among the fields that deviate; 0 if none does
    ("has_repeat", "?"),  # whether an alert was withheld because the open incident has reported the same
    ("history_length", "i8"),
    ("history", "f8", _MAX_ROWS),  # one field's signals, to learn from or to backfill with
]
_SCORING = [
    ("max_residual", "f8"),  # the most by which whitening enlarges a feature
    ("joint_ratio", "f8"),  # the deviation ratio of the record as a whole
    ("gap_feature", "i8"),  # a feature that may lie between its modes, or -1
    ("member_scores", "f8", MAX_MEMBERS),
    ("weighted_scores", "f8", MAX_MEMBERS),
    ("values", "f8", _MAX_FEATURES),  # the record's features
    ("standardised", "f4", _MAX_FEATURES),  # the input of the forest
    ("scaled", "f4", _MAX_FEATURES),  # `standardised`, scaled by the inliers
    ("compressed", "f4", _MAX_FEATURES),  # `scaled`, compressed: the query of the density member
    ("whitened", "f4", _MAX_FEATURES),  # `scaled`, whitened
    ("decorrelated", "f4", _MAX_FEATURES),  # the query of the correlation member
    ("packed", "i2", _MAX_FEATURES),
    ("missing", "u1", _MAX_FEATURES),
]
_VERIFICATION = [
    ("plugin_result", "f8", 1),
    ("suspects", "i8", MAX_EVIDENCE),  # the features that contribute most to the anomaly
    ("query", "f4", MAX_EVIDENCE),  # their values in the record
    ("subspace", "f4", (MAX_EVIDENCE, _MAX_ROWS)),  # their values in the trusted rows
    ("expectations", "f4", (3, _MAX_FEATURES)),
    ("distances", "f4", (3, _MAX_ROWS)),
]
_TRAINING = [("bin_counts", "i8", BIN_COUNT), ("row_values", "f8", _MAX_ROWS), ("column", "f4", _MAX_ROWS)]

WORKSPACE = np.dtype(
    [
        # The current record, as in `Batch`
        *((name, "i8") for name in ("row", "time", "local_time", "start_time")),
        ("moment", _MOMENT),
        ("replay_moment", _MOMENT),
        ("is_partial", "?"),
        ("with_bands", "?"),
        # Results for the caller
        ("rebuild_count", "i8"),
        ("notice_count", "i8"),
        ("notices", NOTICE, 8 * MAX_FIELDS),
        ("offsets", "i8", REGION_COUNT + 1),  # of a block that is yet to be allocated
        ("reading", np.dtype(_READING, align=True)),
        ("scoring", np.dtype(_SCORING, align=True)),
        ("verification", np.dtype(_VERIFICATION, align=True)),
        ("training", np.dtype(_TRAINING, align=True)),
    ],
    align=True,
)

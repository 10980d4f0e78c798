"""The read-only inputs of the kernels: the settings and the column descriptions, as records."""

import numpy as np

from windthrow.settings.spans import SPAN_LIMITS
from windthrow.stream.state.layout import FROZEN, MAX_MEMBERS, REGION_COUNT

FOREST, TAIL, DENSITY, CORRELATION, FIRST_PLUGIN_MEMBER = range(5)
BLEND = -1
BY_ALPHA, BY_BH, BY_LORD = range(3)
TRIM, TWO_MEANS, PLUGIN_LABELLER = range(3)
AUTO, ON, OFF = range(3)

INTEGER_SETTINGS = "window", "trees", "sample_size", "shingle", "calibration_size", "combine_top", "fdr_block"
FLOAT_SETTINGS = (
    *("combine_percentile", "alpha", "calibration_risk", "fdr", "fdr_decay"),
    *("gap", "min_density_ratio", "false_incidents_per_week"),
)

SPAN = np.dtype([(name, "i8") for name in ("duration", "record_count", "min_count", "max_count")])
"""Microseconds, or 0 for a count of records. `record_count` also applies to a duration without event time."""

KERNEL_CONFIG = np.dtype(
    [
        *((name, "i8") for name in INTEGER_SETTINGS),
        *((name, "f8") for name in FLOAT_SETTINGS),
        *((name, SPAN) for name in SPAN_LIMITS),
        ("margin", "f8"),  # the factor by which `gap` moves all limits
        ("depth", "i8"),
        ("term_count", "i8"),  # features in a tree's hyperplane; 0 for axis-parallel cuts
        ("member_count", "i8"),
        ("member_weights", "f8", MAX_MEMBERS),
        ("combine", "i8"),
        ("labeller", "i8"),
        ("smoothing", "i8"),
        ("error_control", "i8"),
        ("alert_budget", "i8"),
        ("callback", "i8"),  # the address of the plug-in callback
        ("contexts", "u1", FROZEN + 1),  # by reason
        ("is_split", "?"),
        ("has_bounds", "?"),
        ("has_verifier", "?"),
        ("has_plugin_verifier", "?"),
        ("region_bytes", "i8", (REGION_COUNT, 2)),  # per key, and per field
    ],
    align=True,
)

COLUMN = np.dtype(
    [
        ("name_hash", "i8"),
        ("rank", "i4"),  # in name order, which is the order in which a key adds fields
        ("cached_index", "i4"),  # among the fields of the last key that had it
        ("role", "i1"),
        ("hint", "i1"),
        ("is_text", "?"),
    ],
    align=True,
)

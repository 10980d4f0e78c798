"""The outputs of the kernels: verdicts, the evidence of alerts, and notices about fields."""

import numpy as np

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.state.layout import INCIDENT

OPENED, RECOVERED, NEW_NORMAL = 1, 2, 4

# These values are stored, as bit positions in a field's `notice_bits`.
IS_COUNTER, IS_GAUGE, IS_IDENTIFIER, IS_TIMESTAMP, IS_CATEGORY = 0, 1, 2, 3, 4
UNEXPECTED_TEXT, LATE_FIELD, IS_SERIES, HAS_SEASON, TOO_MANY_FIELDS = 5, 6, 7, 8, 9

MAX_EVIDENCE = 3
"""An alert names at most this many fields."""

VERDICT = np.dtype(
    [
        *((name, "f8") for name in ("score", "p_value", "level", "density_ratio", "severity")),
        ("incident", "i8"),
        ("missing", "i2"),
        ("evidence_count", "i1"),
        ("transition", "i1"),  # a bit mask of OPENED, RECOVERED and NEW_NORMAL
        *((name, "?") for name in ("candidate", "alert", "usable")),
    ],
    align=True,
)

EVIDENCE = np.dtype(
    [
        ("field", "i8"),
        *((name, "f8") for name in ("value", "expected_low", "expected_high", "deviation_ratio")),
        ("reason", "i4"),
        ("role", "i4"),
    ]
)

DETAIL = np.dtype([("evidence", EVIDENCE, MAX_EVIDENCE), ("incident", INCIDENT)])
"""Written only for alerts and for rows that resolve an incident."""

NOTICE = np.dtype([("row", "i8"), ("field", "i8"), ("kind", "i8")])


@no_alloc_kernel
def add_notice(workspace: np.void, name_hash: int, kind: int) -> None:
    """There is always room, because `process_runs` stops before a record could overflow the buffer."""
    notice = workspace["notices"][workspace["notice_count"]]
    notice["row"], notice["field"], notice["kind"] = workspace["row"], name_hash, kind
    workspace["notice_count"] += 1


@no_alloc_kernel
def add_notice_once(workspace: np.void, field: np.void, kind: int) -> None:
    if not field["notice_bits"] >> kind & 1:
        field["notice_bits"] |= 1 << kind
        add_notice(workspace, field["name_hash"], kind)

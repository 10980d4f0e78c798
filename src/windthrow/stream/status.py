"""Summaries of the detector's keys, for monitoring."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.kernels.error_control import DRIFTING_SHARE
from windthrow.stream.state.accessors import get_key
from windthrow.stream.state.layout import WARM_UP_RECORDS, Role
from windthrow.stream.state.views import copy_window, view_fields, view_header


class KeyCounts(NamedTuple):
    warming: int
    scoring: int
    open_incidents: int
    drifting: int
    """Keys whose recent p-values are small too often for their calibration to be valid."""
    bytes: int


class FieldStatus(NamedTuple):
    name: str
    kind: str
    """undecided, gauge, counter, category or ignored."""
    low: float
    high: float
    """The learned range of its signal; NaN if it has none."""
    recent: NDArray[np.float64]
    """Its signals in the window, oldest first: seasonally adjusted, and with missing values imputed."""


class KeyStatus(NamedTuple):
    records: int
    records_to_warm_up: int
    calibration_size: int
    small_p_share: float
    """The recent share of p-values of at most 0.05."""
    drifting: bool
    fields: list[FieldStatus]
    trusted: NDArray[np.bool_]
    """For each record in the window; False for verified outliers."""


@no_alloc_kernel
def count_key_states(addresses: np.ndarray) -> tuple[int, int, int, int]:
    warming_count = scoring_count = incident_count = drifting_count = 0
    for address in addresses:
        if address:
            key = get_key(address)
            warming_count += key["record_count"] < WARM_UP_RECORDS
            scoring_count += key["record_count"] >= WARM_UP_RECORDS
            incident_count += key["incident"]["id"] != 0
            drifting_count += key["small_p_share"] > DRIFTING_SHARE
    return warming_count, scoring_count, incident_count, drifting_count


def read_key_status(block: NDArray[np.uint8], config: np.void, field_names: Mapping[int, str]) -> KeyStatus:
    key = view_header(block)
    signals, trusted = copy_window(block, config)
    fields = []
    for field, recent in zip(view_fields(block), signals, strict=True):
        role = Role(field["role"])
        has_range = role in (Role.GAUGE, Role.COUNTER) and field["range_low"] <= field["range_high"]
        low, high = (float(field["range_low"]), float(field["range_high"])) if has_range else (np.nan, np.nan)
        fields.append(FieldStatus(field_names[field["name_hash"]], role.name.lower(), low, high, recent))
    records, share = int(key["record_count"]), float(key["small_p_share"])
    calibration_size = int(min(key["calibration_count"], config["calibration_size"]))
    remaining_count = max(WARM_UP_RECORDS - records, 0)
    return KeyStatus(records, remaining_count, calibration_size, share, share > DRIFTING_SHARE, fields, trusted)

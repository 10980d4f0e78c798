"""Converts event times to a zone's local time, which daily and weekly seasons follow."""

from datetime import UTC, datetime
from functools import lru_cache
from zoneinfo import ZoneInfo

import numpy as np
from numpy.typing import NDArray

from windthrow.stream.batch import NO_TIME

# Zones change their offset on the quarter hour.
_QUARTER_SECONDS = 900
# The years 2 to 9998, within which `datetime` can convert between zones.
_MIN_QUARTER, _MAX_QUARTER = -62_100_000_000 // _QUARTER_SECONDS, 253_370_000_000 // _QUARTER_SECONDS


@lru_cache(maxsize=4096)
def _get_utc_offset(zone: str, quarter: int) -> int:
    offset = datetime.fromtimestamp(quarter * _QUARTER_SECONDS, UTC).astimezone(ZoneInfo(zone)).utcoffset()
    return int(offset.total_seconds() * 1e6) if offset else 0


def to_local_times(times: NDArray[np.int64], zone: str) -> NDArray[np.int64]:
    if zone == "UTC":
        return times
    quarters = np.clip(times // (_QUARTER_SECONDS * 10**6), _MIN_QUARTER, _MAX_QUARTER)
    quarters, inverse = np.unique(quarters, return_inverse=True)
    offsets = np.array([_get_utc_offset(zone, quarter) for quarter in quarters.tolist()], np.int64)
    return np.where(times == NO_TIME, NO_TIME, times + offsets[inverse])

"""Parses values to typed cells: number, text, timestamp or missing. The result depends on no other value."""

import re
from array import array
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from decimal import Decimal
from itertools import repeat
from math import inf, nan
from operator import floordiv, sub
from typing import Any, NamedTuple
from unicodedata import normalize
from zlib import crc32

import msgspec
import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.cache import BoundedCache
from windthrow.stream.batch import NO_TIME

NUMBER, TEXT, TIMESTAMP, TIME_OF_DAY, AMBIGUOUS_DATE = range(5)

type Values = list[Any] | NDArray[np.float64] | NDArray[np.datetime64]

_NOT_AVAILABLE = "na n/a n.a. n.a #n/a #na <na> null (null) none nil \\n - -- – — ? ."  # noqa: RUF001
_UNCHANGED_COLUMN = "__debezium_unavailable_value"
_SPREADSHEET_ERRORS = "#div/0! #value! #ref! #num! #name? #null!"
_MISSING_KEYWORDS = ["", _UNCHANGED_COLUMN, *_NOT_AVAILABLE.split(), *_SPREADSHEET_ERRORS.split()]
KEYWORD_VALUES = dict.fromkeys(_MISSING_KEYWORDS, nan) | {"true": 1.0, "false": 0.0}

NUMBER_LITERAL = re.compile(r"[+-]?(?:(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?|inf|infinity|nan)", re.ASCII)
UTC_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
LOCAL_EPOCH = UTC_EPOCH.replace(tzinfo=None)
_ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d(?:$|[t ]\d)", re.ASCII)
_MICROSECOND = timedelta(microseconds=1)
_CACHE_CAPACITY = 2**14  # small enough to stay in the CPU cache when most values are unique ids


class PartialTimestamp(str):
    """The ISO 8601 text of a value that its schema declares to be a date, or a time of day.

    In a time field it is parsed as usual. In any other field it is missing: neither a signal nor the event time.
    """

    __slots__ = ()


class Cells(NamedTuple):
    values: NDArray[np.float64]
    """A number, the hash of a text, or microseconds since 1970. NaN means missing."""
    types: NDArray[np.uint8]


class CellParser:
    """Each fast path in `parse_values` returns the same cells as `_parse_value`."""

    def __init__(self, timezone: tzinfo, parse_time_text: Callable[[str], complex | None] | None = None) -> None:
        self._timezone = timezone
        self._parse_time_text = parse_time_text
        # A cell is encoded as complex(value, type), which NumPy splits without a Python loop.
        self._cache = BoundedCache(self._parse_value, _CACHE_CAPACITY)

    def parse_values(self, values: Values) -> Cells:
        if isinstance(values, np.ndarray):
            return _wrap_timestamps(values.view(np.int64)) if values.dtype.kind == "M" else _wrap_numbers(values)
        with suppress(TypeError, OverflowError):
            return _wrap_numbers(np.frombuffer(array("d", values)))
        with suppress(msgspec.ValidationError):
            return _wrap_numbers(np.array(msgspec.convert(values, list[float | None], strict=False), np.float64))
        with suppress(msgspec.ValidationError, OverflowError):
            return _wrap_timestamps(self._convert_to_microseconds(msgspec.convert(values, list[datetime])))
        if not self._parse_time_text and PartialTimestamp in set(map(type, values)):
            values = [None if type(value) is PartialTimestamp else value for value in values]
        cache = self._cache
        cells = np.array([value if type(value) is float else cache[value] for value in values], np.complex128)
        return Cells(cells.real.copy(), cells.imag.astype(np.uint8))

    def encode_timestamp(self, value: datetime) -> complex:
        return complex((value.replace(tzinfo=value.tzinfo or self._timezone) - UTC_EPOCH) // _MICROSECOND, TIMESTAMP)

    def _convert_to_microseconds(self, values: list[datetime]) -> NDArray[np.int64]:
        zone = self._timezone
        try:
            # In UTC, naive datetimes need no conversion.
            deltas = list(map(sub, values, repeat(LOCAL_EPOCH if zone is UTC and not values[0].tzinfo else UTC_EPOCH)))
        except TypeError:
            deltas = [(dt if dt.tzinfo else datetime.combine(dt, dt.time(), zone)) - UTC_EPOCH for dt in values]
        return np.fromiter(map(floordiv, deltas, repeat(_MICROSECOND)), np.int64, len(deltas))

    def _parse_value(self, value: Any) -> complex:
        if isinstance(value, str):
            return self._parse_text(value.strip())
        if isinstance(value, (int, float, Decimal)):
            try:
                return float(value)
            except OverflowError:
                return inf if value > 0 else -inf
        if isinstance(value, date):
            return self.encode_timestamp(value if isinstance(value, datetime) else datetime.combine(value, time()))
        return nan if value is None else self._parse_text(str(value))

    def _parse_text(self, text: str) -> complex:
        normalized = normalize("NFKC", text).casefold()
        if normalized in KEYWORD_VALUES:
            return KEYWORD_VALUES[normalized]
        if NUMBER_LITERAL.fullmatch(normalized):
            return float(normalized)
        if _ISO_DATE.match(normalized):
            with suppress(ValueError):
                return self.encode_timestamp(msgspec.convert(text, datetime))
            with suppress(ValueError):
                return self.encode_timestamp(datetime.fromisoformat(text))
        time_cell = self._parse_time_text and self._parse_time_text(text)
        # Case and a trailing period are ignored: "Busy" and "busy." are one category.
        return time_cell or complex(crc32(normalized.removesuffix(".").encode()), TEXT)


def _wrap_numbers(values: NDArray[Any]) -> Cells:
    return Cells(values, np.zeros(len(values), np.uint8))


def _wrap_timestamps(microseconds: NDArray[np.int64]) -> Cells:
    is_missing = microseconds == NO_TIME
    return Cells(np.where(is_missing, nan, microseconds), np.where(is_missing, np.uint8(NUMBER), np.uint8(TIMESTAMP)))

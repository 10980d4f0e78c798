"""Event time: the usual names of time fields, and the parsing of their values."""

import re
from contextlib import suppress
from datetime import UTC, date, datetime, time, timedelta, timezone, tzinfo
from functools import lru_cache
from math import nan
from zoneinfo import ZoneInfo

import numpy as np

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.cells import AMBIGUOUS_DATE, NUMBER, TIME_OF_DAY, TIMESTAMP, CellParser, Cells, Values
from windthrow.settings.inputs import InputSettings

# In order of priority, as `normalize_name` returns them, so `@timestamp` and `Event Time` also match.
_TIME_FIELD_NAMES = (
    *("timestamp", "eventtime", "eventtimestamp", "time", "datetime", "ts", "timestampms", "timems", "tsms"),
    *("timestamputc", "timeutc", "datetimeutc", "unixtime", "epoch", "createdat", "date", "ds", "day"),
)

_MICROSECONDS = {"s": 1e6, "ms": 1e3, "us": 1.0, "ns": 1e-3}
_UNIT_BOUNDS = np.array([1e11, 1e14, 1e17])  # 1e11 seconds is the year 5138, and 1e11 milliseconds is 1973
_UNIT_SCALES = np.array(list(_MICROSECONDS.values()))
_MIN_INFERRED_TIME = 1e14  # microseconds, 1973: a smaller `time` is more likely a duration, and is scored
_MIN_TIME, _MAX_TIME = -62_135_510_400e6, 253_402_214_400e6  # the years 1 to 9999, which every library can format

_TIME_OF_DAY = re.compile(
    r"(?:^|[ T_:]|, | at )(\d\d?):(\d\d)(?::(\d\d)(?:[.,](\d{1,9}))?)? ?([AP]M)?"
    r" ?(Z|UTC|GMT)? ?(?:([+-]\d\d):?(\d\d)?)?$",
    re.ASCII | re.IGNORECASE,
)
_WEEKDAY_OR_ORDINAL = re.compile(r"^(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*|(?<=\d)(?:st|nd|rd|th)\b", re.IGNORECASE)
_DAY_AND_MONTH = re.compile(r"\d\d?([/.-]) ?\d\d?\1 ?(?:\d\d|\d{4})", re.ASCII)
_DATE_FORMATS = ("%d %b %Y", "%d %B %Y", "%b %d %Y", "%B %d %Y", "%d %b %y", "%b %d %y", "%Y %m %d", "%Y %b %d")
_DATE_FORMATS_BY_ORDER = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y")}
_MAX_TEXT_LENGTH = 64


class TimeParser:
    def __init__(self, settings: InputSettings) -> None:
        self._settings = settings
        self.timezone: tzinfo = UTC if settings.timezone == "UTC" else ZoneInfo(settings.timezone)
        self._cell_parser = CellParser(self.timezone, self._parse_time_text)
        self._dates = BoundedCache(self._parse_date)

    def is_time_field(self, name: str) -> bool:
        return name == self._settings.time if self._settings.time else normalize_name(name) in _TIME_FIELD_NAMES

    def parse_values(self, values: Values) -> Cells:
        """Like `CellParser.parse_values`, but epoch numbers and dates in other formats than ISO are timestamps too."""
        if isinstance(values, np.ndarray) and values.dtype.kind == "M":
            return self._cell_parser.parse_values(values)
        if self._settings.time_format:
            values = [self._apply_time_format(value) for value in values]
        numbers, types = cells = self._cell_parser.parse_values(values)
        if np.count_nonzero(types) == len(types):  # no cell is a number
            return cells
        unit = self._settings.time_unit
        if unit == "spreadsheet":
            items = zip(numbers.tolist(), types.tolist(), values, strict=True)
            dates = [_convert_serial_date(days) if cell_type == NUMBER else value for days, cell_type, value in items]
            return self._cell_parser.parse_values(dates)
        scale = _MICROSECONDS[unit] if unit else _UNIT_SCALES[np.searchsorted(_UNIT_BOUNDS, np.abs(numbers), "right")]
        with np.errstate(over="ignore"):
            microseconds = np.rint(numbers * scale)
        min_time = _MIN_TIME if self._settings.time or unit else _MIN_INFERRED_TIME
        is_epoch = (types == NUMBER) & (microseconds >= min_time) & (microseconds <= _MAX_TIME)
        return Cells(np.where(is_epoch, microseconds, numbers), np.where(is_epoch, np.uint8(TIMESTAMP), types))

    def _apply_time_format(self, value: object) -> object:
        text = f"{value:.0f}" if isinstance(value, float) and value.is_integer() else str(value).strip()
        try:
            return datetime.strptime(text, self._settings.time_format or "")
        except ValueError:
            return value

    def _parse_time_text(self, text: str) -> complex | None:
        if len(text) > _MAX_TEXT_LENGTH:
            return None
        text = " ".join(text.split())
        match = _TIME_OF_DAY.search(text)
        if match and match.start() == 0:
            with suppress(ValueError):
                parsed = _parse_time_of_day(match)
                seconds = (parsed.hour * 60 + parsed.minute) * 60 + parsed.second
                return complex(seconds * 1e6 + parsed.microsecond, TIME_OF_DAY)
        day = self._dates[text[: match.start()] if match else text]
        if not isinstance(day, date):
            return day
        with suppress(ValueError):
            timestamp = datetime.combine(day, _parse_time_of_day(match) if match else time())
            return self._cell_parser.encode_timestamp(timestamp)
        return None

    def _parse_date(self, text: str) -> date | complex | None:
        date_formats: tuple[str, ...] = _DATE_FORMATS
        if match := _DAY_AND_MONTH.fullmatch(text):
            # Dates separated by dots always start with the day.
            order = self._settings.date_order or ("dmy" if match[1] == "." else None)
            if order is None:
                return complex(nan, AMBIGUOUS_DATE)
            date_formats = _DATE_FORMATS_BY_ORDER[order]
        normalized = " ".join(re.findall(r"[^\s/.,-]+", _WEEKDAY_OR_ORDINAL.sub("", text)))
        for date_format in date_formats:
            with suppress(ValueError):
                return datetime.strptime(normalized, date_format).date()
        return None


def rank_time_field(name: str) -> tuple[int, str]:
    """The sort key of fields that contain timestamps. The lowest is the event time, whatever the field order."""
    normalized = normalize_name(name)
    return _TIME_FIELD_NAMES.index(normalized) if normalized in _TIME_FIELD_NAMES else len(_TIME_FIELD_NAMES), name


@lru_cache
def normalize_name(name: str) -> str:
    return re.sub(r"[\s_@()-]", "", name.lower())


def _convert_serial_date(days: float) -> datetime | float:
    """Rounds to seconds, because a spreadsheet's serial date has too few digits for fractions."""
    try:
        return datetime(1899, 12, 30) + timedelta(seconds=round(days * 86_400))
    except ValueError, OverflowError:
        return days


def _parse_time_of_day(match: re.Match[str]) -> time:
    hours, minutes, seconds, fraction, am_pm, utc_suffix, offset_hours, offset_minutes = match.groups("")
    hour = int(hours) % 12 + (12 if am_pm.upper() == "PM" else 0) if am_pm else int(hours)
    zone = UTC if utc_suffix else None
    if offset_hours:
        zone = timezone(timedelta(hours=int(offset_hours), minutes=int(offset_hours[0] + (offset_minutes or "0"))))
    return time(hour, int(minutes), int(seconds or 0), int(fraction[:6].ljust(6, "0")), zone)

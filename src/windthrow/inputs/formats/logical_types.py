"""Logical types: the meaning that a schema declares for a number, a string or a byte sequence.

Each converter takes a value in its JSON representation, and returns a number or ISO 8601 text. A value of an unexpected
type is returned unchanged, and a date outside the years 1 to 9999, such as a database's `infinity`, becomes `None`.
"""

import re
from base64 import b64decode
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, timedelta
from decimal import Decimal
from functools import partial
from typing import Any

import msgspec

from windthrow.inputs.cells import LOCAL_EPOCH, UTC_EPOCH, PartialTimestamp
from windthrow.inputs.limits import MAX_DEPTH, TOO_DEEP, InvalidMessageError

type Converter = Callable[[Any], Any]

CONNECT_DECIMAL = "org.apache.kafka.connect.data.Decimal"
SECONDS_PER_DAY = 86_400
SECONDS_PER_MONTH = 365.25 / 12 * SECONDS_PER_DAY  # the average that Debezium and PostgreSQL use

_MAX_DECIMAL_BYTES = 750  # a database's widest numbers take under 450
_MILLIS, _MICROS, _NANOS = 10**3, 10**6, 10**9
_ISO_DURATION = re.compile(
    "P{}{}{}(?:T{}{}{})?".format(*(rf"(?:(-?\d{{1,19}}(?:\.\d+)?){unit})?" for unit in "YMDHMS")), re.ASCII
)
_DURATION_UNIT_SECONDS = (12 * SECONDS_PER_MONTH, SECONDS_PER_MONTH, SECONDS_PER_DAY, 3600, 60, 1)


def convert_timestamp(count: Any, per_second: int = _MILLIS, epoch: datetime = UTC_EPOCH) -> Any:
    """`count` is in units of 1 / `per_second` seconds since `epoch`."""
    if type(count) is not int:
        return count
    try:
        return msgspec.to_builtins(epoch + timedelta(microseconds=count * _MICROS // per_second))
    except OverflowError:
        return None


def convert_date(days: Any) -> Any:
    if type(days) is not int:
        return days
    timestamp = convert_timestamp(days * SECONDS_PER_DAY, 1)
    return timestamp and PartialTimestamp(timestamp.partition("T")[0])


def convert_time_of_day(count: Any, per_second: int = _MILLIS) -> Any:
    if type(count) is not int:
        return count
    if not 0 <= count < SECONDS_PER_DAY * per_second:
        return None
    return PartialTimestamp(convert_timestamp(count, per_second, LOCAL_EPOCH).partition("T")[2])


def format_date(year: int, month: int = 1, day: int = 1) -> PartialTimestamp | None:
    try:
        return PartialTimestamp(date(year, month, day))
    except ValueError, OverflowError:
        return None


def decode_decimal(unscaled: bytes, scale: Any) -> Decimal:
    """`unscaled` is a big-endian two's complement integer. Raises `BadMessage`."""
    try:
        if len(unscaled) <= _MAX_DECIMAL_BYTES:
            return Decimal(f"{int.from_bytes(unscaled, signed=True)}e{-int(scale)}")
    except ValueError, TypeError, ArithmeticError:
        pass
    raise InvalidMessageError(f"a decimal has no valid scale, or is longer than {_MAX_DECIMAL_BYTES} bytes")


def convert_base64_decimal(encoded: Any, scale: Any) -> Any:
    if type(encoded) is not str:
        return encoded
    try:
        unscaled = b64decode(encoded, validate=True)
    except ValueError:
        raise InvalidMessageError("a Connect decimal is not valid base64 with a scale") from None
    return float(decode_decimal(unscaled, scale))


def _convert_variable_scale_decimal(parts: Any) -> Any:
    return convert_base64_decimal(parts.get("value"), parts.get("scale")) if type(parts) is dict else parts


def _convert_year(year: Any) -> Any:
    return format_date(year) if type(year) is int else year


def _validate_iso_timestamp(text: Any) -> Any:
    try:
        datetime.fromisoformat(text)
    except ValueError, TypeError:
        return None
    return text


def _convert_iso_date(text: Any) -> Any:
    return _validate_iso_timestamp(text[:10]) and PartialTimestamp(text[:10]) if type(text) is str else text


def _convert_iso_time(text: Any) -> Any:
    return PartialTimestamp(text) if type(text) is str else text


def _convert_iso_duration(text: Any) -> Any:
    """Return the duration in seconds."""
    if not (parts := type(text) is str and _ISO_DURATION.fullmatch(text)):
        return None
    return sum(float(count) * unit for count, unit in zip(parts.groups("0"), _DURATION_UNIT_SECONDS, strict=True))


_convert_local_timestamp = partial(convert_timestamp, epoch=LOCAL_EPOCH)

# Debezium's MicroDuration and NanoDuration are measurements, and need no conversion.
CONVERTERS: frozendict[str, Converter] = frozendict(
    {
        # Kafka Connect's schema names
        "org.apache.kafka.connect.data.Date": convert_date,
        "org.apache.kafka.connect.data.Time": convert_time_of_day,
        "org.apache.kafka.connect.data.Timestamp": convert_timestamp,
        # Debezium's
        "io.debezium.data.VariableScaleDecimal": _convert_variable_scale_decimal,
        "io.debezium.time.Date": convert_date,
        "io.debezium.time.IsoDate": _convert_iso_date,
        "io.debezium.time.Year": _convert_year,
        "io.debezium.time.Time": convert_time_of_day,
        "io.debezium.time.MicroTime": partial(convert_time_of_day, per_second=_MICROS),
        "io.debezium.time.NanoTime": partial(convert_time_of_day, per_second=_NANOS),
        "io.debezium.time.IsoTime": _convert_iso_time,
        "io.debezium.time.ZonedTime": _convert_iso_time,
        "io.debezium.time.Timestamp": _convert_local_timestamp,
        "io.debezium.time.MicroTimestamp": partial(_convert_local_timestamp, per_second=_MICROS),
        "io.debezium.time.NanoTimestamp": partial(_convert_local_timestamp, per_second=_NANOS),
        "io.debezium.time.IsoTimestamp": _validate_iso_timestamp,
        "io.debezium.time.ZonedTimestamp": _validate_iso_timestamp,
        "io.debezium.time.Interval": _convert_iso_duration,
        # Avro's `logicalType`, and JSON Schema's `format`
        "date": lambda value: _convert_iso_date(value) if type(value) is str else convert_date(value),
        "time": _convert_iso_time,
        "time-millis": convert_time_of_day,
        "time-micros": partial(convert_time_of_day, per_second=_MICROS),
        "timestamp-millis": convert_timestamp,
        "timestamp-micros": partial(convert_timestamp, per_second=_MICROS),
        "timestamp-nanos": partial(convert_timestamp, per_second=_NANOS),
        "local-timestamp-millis": _convert_local_timestamp,
        "local-timestamp-micros": partial(_convert_local_timestamp, per_second=_MICROS),
        "local-timestamp-nanos": partial(_convert_local_timestamp, per_second=_NANOS),
    }
)


def find_converter(*names: Any) -> Converter | None:
    """Return the converter of the first of a schema's `names` that is a known logical type."""
    return next((CONVERTERS[name] for name in names if isinstance(name, str) and name in CONVERTERS), None)


def unwrap_bson_types(value: Any, depth: int = 0) -> Any:
    """Convert the type wrappers of MongoDB's Extended JSON, such as `{"$numberLong": "5"}`, at any depth."""
    if depth > MAX_DEPTH + 2:  # a wrapper takes up to two levels
        raise InvalidMessageError(TOO_DEEP)
    if type(value) is list:
        return [unwrap_bson_types(item, depth + 1) for item in value]
    if type(value) is not dict:
        return value
    members = {name: unwrap_bson_types(item, depth + 1) for name, item in value.items()}
    with suppress(ValueError):
        match members:
            case {"$binary": {"base64": str(text)} | str(text)} if len(members) <= 2:
                return text
            case _ if len(members) != 1:
                return members
            case {"$numberLong": str(text)} | {"$numberInt": str(text)}:
                return int(text)
            case {"$numberDouble": str(text)} | {"$numberDecimal": str(text)}:
                return float(text)
            case {"$date": int() | str() as time}:
                return convert_timestamp(time)
            case {"$timestamp": {"t": int(seconds)}}:
                return convert_timestamp(seconds, 1)
            case {"$oid": str(text)} | {"$uuid": str(text)} | {"$symbol": str(text)}:
                return text
    return members

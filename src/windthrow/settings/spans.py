"""The type of a setting that is a count of records or a duration in event time."""

import re
from numbers import Real
from typing import Annotated, Any

from pydantic import BeforeValidator, ValidationInfo

_UNIT_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION_PART = re.compile(r"(\d+(?:\.\d+)?) *([smhdw]) *")
_MAX_SECONDS = 3650 * 86_400

SPAN_LIMITS = frozendict(
    stride=(1024, 16, 10**6),
    memory=(32_768, 512, 10**9),
    resolve_after=(32, 1, 2**62),
    new_normal_after=(400, 16, 2**62),
)
"""For each span: the count that replaces a duration where there is no event time, and the least and greatest count."""


def parse_duration(text: str) -> int:
    """Return the microseconds of a text such as "15m" or "1h30m". Raise ValueError for any other text."""
    seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in _DURATION_PART.findall(text))
    if _DURATION_PART.sub("", text) or not 1e-6 <= seconds <= _MAX_SECONDS:
        raise ValueError('must be a count of records, or a duration of up to 10 years such as "90s", "15m" or "1d"')
    return round(seconds * 1e6)


def _parse_span(value: Any, info: ValidationInfo) -> int | str:
    """A text of digits, as in an environment variable, is a count."""
    if isinstance(value, str) and not value.strip().isdecimal():
        parse_duration(value.strip())
        return value.strip()
    _, min_count, max_count = SPAN_LIMITS[info.field_name or ""]
    count: Any = int(value) if isinstance(value, str) else value
    is_number = issubclass(type(count), Real) and not isinstance(count, bool)
    if not is_number or not min_count <= count <= max_count or count % 1:
        limit = f"at least {min_count}" if max_count == 2**62 else f"{min_count} to {max_count:,}"
        raise ValueError(f'must be a whole number of {limit} records, or a duration such as "15m"')
    return int(count)


Span = Annotated[int | str, BeforeValidator(_parse_span)]

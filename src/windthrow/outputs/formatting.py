"""Formats times, numbers and evidence for outputs, pages and terminals. Names and values are not escaped."""

import math
from collections.abc import Sequence

import numpy as np

from windthrow.outputs.records import FieldEvidence

REASON_TEXTS = {
    "range": "outside its usual range",
    "daily": "unusual for the time of day",
    "weekly": "unusual for the time of the week",
    "forecast": "far from its forecast",
    "average": "its moving average has left its usual range",
    "volatility": "changing more than it usually does",
    "frozen": "stuck at one value",
    "category": "a value that is new or rare for this key",
    "bound": "past a bound set in the rules",
    "gap": "in a gap between its usual values",
    "combination": "unusual together with the other fields",
}
RESOLUTION_TEXTS = {
    "recovered": "recovered",
    "new_normal": "accepted as the new normal",
    "returned": "reporting again",
    "expired": "its key expired",
    "evicted": "its key was evicted",
}
SILENCE_TEXT = "stopped reporting while other keys went on"
NO_KEY_TEXT = "(no key)"
# The years 1 to 9999, in microseconds since 1970.
RFC_3339_RANGE = range(-62_135_596_800 * 10**6, 253_402_300_800 * 10**6)
_MIN_DIGITS, _MAX_DIGITS = 4, 15


def format_time(microseconds: int | None) -> str | None:
    if microseconds is None or int(microseconds) not in RFC_3339_RANGE:
        return None
    return f"{np.datetime64(int(microseconds), 'us')}Z"


def format_kafka_timestamp(milliseconds: int) -> str | None:
    return format_time(milliseconds * 1000) if milliseconds >= 0 else None


def format_display_time(rfc_3339_time: str | None) -> str:
    return (rfc_3339_time or "")[:19].replace("T", " ")


def format_number(value: float, digits: int = _MIN_DIGITS) -> str:
    return f"{value:,.0f}" if 10 ** (digits - 1) <= abs(value) < 10**_MAX_DIGITS else f"{value:,.{digits}g}"


def format_range(low: float, high: float, digits: int | None = None) -> str:
    digits = digits or _count_distinguishing_digits(low, high)
    return " to ".join(format_number(bound, digits) for bound in dict.fromkeys((low, high)))


def format_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_percentage(part: float, total: float) -> str:
    return f"{100 * part / total:.3g}%" if total else "n/a"


def format_value_and_range(evidence: FieldEvidence) -> tuple[str, str | None]:
    value, low, high = evidence.value, evidence.expected_low, evidence.expected_high
    if not isinstance(value, float):
        return str(value), None
    digits = _count_distinguishing_digits(value, low, high)
    text = format_number(value, digits) + (" (rate)" if evidence.rate else "")
    if low is None:
        return text, None if high is None else f"at most {format_number(high, digits)}"
    return text, f"at least {format_number(low, digits)}" if high is None else format_range(low, high, digits)


def format_explanation(fields: Sequence[FieldEvidence], max_count: int = 2) -> str:
    remainder = [f"and {format_count(len(fields) - max_count, 'more field')}"] if len(fields) > max_count else []
    return "; ".join([*map(_explain_field, fields[:max_count]), *remainder])


def _explain_field(evidence: FieldEvidence) -> str:
    value, expected = format_value_and_range(evidence)
    text = f"{evidence.name} is {value}" + (f", expected {expected}" if expected else "")
    reason = REASON_TEXTS.get(evidence.reason, evidence.reason)
    return text if expected and evidence.reason == "range" else f"{text}: {reason}"


def _count_distinguishing_digits(*numbers: float | None) -> int:
    values = {number for number in numbers if number is not None and math.isfinite(number)}
    counts = (n for n in range(_MIN_DIGITS, _MAX_DIGITS) if len({f"{x:.{n - 1}g}" for x in values}) == len(values))
    return next(counts, _MAX_DIGITS)

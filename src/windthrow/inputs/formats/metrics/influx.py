"""InfluxDB line protocol, which Telegraf writes to Kafka by default: one point per line.

InfluxData publishes no parser for Python, and the C parser on PyPI crashes the process on a string that is not UTF-8.
"""

import re
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from windthrow.inputs import limits
from windthrow.inputs.batch_builder import RowMetadata
from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.formats.metrics.series import SeriesDecoder
from windthrow.inputs.formats.metrics.telegraf import FREE_TEXT_FIELDS, mark_counters
from windthrow.inputs.limits import MAX_KEY_LENGTH, MAX_VALUES, InvalidMessageError
from windthrow.inputs.text import quote_value
from windthrow.settings.inputs import InputSettings

# Every quantifier is possessive, so that no input causes backtracking.
_MEASUREMENT = r"(?:[^, \n\\]++|\\.)++"
_NAME = r"(?:[^,= \n\\]++|\\.)++"
_VALUE = r'"(?:[^"\\]++|\\[\s\S])*+"|[^,= \n\r"]++'
_POINT = re.compile(
    rf"(?:\s++|#[^\n]*+)*+"
    rf"(?:({_MEASUREMENT}(?:,{_NAME}={_NAME})*+) ++({_NAME}=(?:{_VALUE})(?:,{_NAME}=(?:{_VALUE}))*+)"
    rf"(?: ++(-?[0-9]{{1,19}}))?[ \r]*+(?:\n|\Z)|\Z)"
)
_SIMPLE_SERIES = re.compile(rf"(?![\s#]){_MEASUREMENT}(?:,{_NAME}={_NAME})*+")
_SIMPLE_DELIMITERS = re.compile(rb"(?:,=)*+ =(?:,=)*+ \n?")
_NON_DELIMITERS = bytes(set(range(256)) - set(b', =\n\r"\\'))
_SERIES = re.compile(rf"({_MEASUREMENT})(.*)")
_TAG = re.compile(rf",({_NAME})=({_NAME})")
_FIELD = re.compile(rf"({_NAME})=({_VALUE})")
_ESCAPE_IN_NAME, _ESCAPE_IN_STRING = re.compile(r"\\([,= ])|(\\\\)"), re.compile(r'\\(["\\])')
_BOOLEANS = {text: text[0] in "tT" for text in ("t", "T", "true", "True", "TRUE", "f", "F", "false", "False", "FALSE")}
_parse_floats = msgspec.json.Decoder(list[float]).decode  # several times faster than `float`


class InfluxDecoder(SeriesDecoder):
    default_ignore = FREE_TEXT_FIELDS

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self._measurements_and_keys = BoundedCache(self._get_measurement_and_key)
        self._simple_matches = BoundedCache(lambda text: len(text) <= MAX_KEY_LENGTH and _SIMPLE_SERIES.fullmatch(text))

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        points, indices, rejected = self.parse_messages(messages, range(len(messages)))
        series = self._measurements_and_keys.get_many([point[0] for point in points])
        series_keys, times = [key for _, key in series], [point[2] for point in points]
        records = [mark_counters(name, point[1]) for (name, _), point in zip(series, points, strict=True)]
        metadata = RowMetadata(np.array(indices, np.int64), series_keys, times, has_partial_rows=True)
        return self.builder.build_from_records(records, metadata).reject_messages(rejected)

    def parse_message(self, message: bytes) -> list[Any]:
        """Return each point as its unparsed measurement and tags, its fields, and its time."""
        try:
            text = message.decode().removeprefix("\ufeff")
        except UnicodeError:
            raise InvalidMessageError("not valid line protocol: it is not UTF-8 text") from None
        # Fast path for one line without escapes or strings. Checking its delimiters is much faster than `_POINT`.
        if _SIMPLE_DELIMITERS.fullmatch(message.translate(None, _NON_DELIMITERS)):
            series, fields, time = text.removesuffix("\n").split(" ")
            has_names = fields[0] != "=" and ",=" not in fields
            if has_names and len(time) < 20 and time.isascii() and time.isdigit() and self._simple_matches[series]:
                return [(series, _parse_fields(fields), int(time))]
        points: list[Any] = []
        offset = 0
        while offset < len(text):
            if not (match := _POINT.match(text, offset)):
                raise InvalidMessageError(f"not valid line protocol: {quote_value(text[offset:].strip())}")
            series, fields, time = match.groups()
            if series:
                if len(series) > MAX_KEY_LENGTH:
                    raise InvalidMessageError(limits.KEY_TOO_LONG)
                points.append((series, _parse_fields(fields), time and int(time)))
                limits.check_record_count(len(points))
            offset = match.end()
        return points

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        return [
            ({**_parse_series(series), "fields": fields, "time": time}, fields)
            for series, fields, time in self.parse_message(message)
        ]

    def _get_measurement_and_key(self, series: str) -> tuple[str, str]:
        measurement, tags = _parse_series(series).values()
        return measurement, self.build_key(measurement, tags)


def _parse_series(series: str) -> dict[str, Any]:
    measurement, tag_set = _SERIES.findall(series)[0]
    tags = {_unescape_name(name): _unescape_name(value) for name, value in _TAG.findall(tag_set)}
    return {"measurement": _unescape_name(measurement), "tags": tags}


def _parse_fields(fields: str) -> dict[str, Any]:
    if len(fields) > MAX_VALUES and fields.count("=") > MAX_VALUES:
        raise InvalidMessageError(limits.TOO_MANY_VALUES)
    if '"' in fields or "\\" in fields:
        return {_unescape_name(name): _parse_value(value) for name, value in _FIELD.findall(fields)}
    parts = fields.replace("=", ",").split(",")
    try:
        return dict(zip(parts[::2], _parse_floats(f"[{','.join(parts[1::2])}]"), strict=True))
    except ValueError:
        return dict(zip(parts[::2], map(_parse_value, parts[1::2]), strict=True))


def _parse_value(text: str) -> Any:
    if text.startswith('"'):
        return _ESCAPE_IN_STRING.sub(r"\1", text[1:-1])
    try:
        return int(text[:-1]) if text.endswith(("i", "u")) else _BOOLEANS[text] if text in _BOOLEANS else float(text)
    except ValueError:
        cause = f"{quote_value(text)} is not a number, boolean or string"
        raise InvalidMessageError(f"not valid line protocol: {cause}") from None


def _unescape_name(name: str) -> str:
    return _ESCAPE_IN_NAME.sub(r"\1\2", name) if "\\" in name else name

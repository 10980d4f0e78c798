"""Saved responses of Prometheus's `query_range` and `query` APIs, converted to messages of the prometheus format."""

import json
import re
from collections.abc import Iterable, Iterator
from typing import Any

from windthrow.errors import InputError
from windthrow.inputs.files.messages import MessageBlock
from windthrow.inputs.limits import MAX_MESSAGE_BYTES, TOO_LARGE
from windthrow.inputs.text import quote_value

_RESULT_START = re.compile(r'"data"\s*:\s*\{[^{}\[]*"result"\s*:\s*\[')
_RESPONSE_START = re.compile(rf'\s*\{{[^{{}}\[]*{_RESULT_START.pattern}\s*(?:\{{\s*"metric"|\])')
_ERROR_RESPONSE = re.compile(
    r'\s*\{\s*"status"\s*:\s*"error"\s*,\s*"errorType"\s*:[^,]*,\s*"error"\s*:\s*"(.*)"\s*\}\s*'
)
_SEPARATOR = re.compile(r"[\s,]*")
_DEFAULT_METRIC_NAME = "value"  # functions such as rate() drop `__name__`
_SAMPLES_PER_CHUNK = 2**14


def is_query_response(name: str, head: str) -> bool:
    """Whether `head` starts a query's result. Raises `InputError` if it is a query's error."""
    if error := _ERROR_RESPONSE.fullmatch(head):
        raise InputError(f"{name} is a Prometheus error response: {quote_value(error[1], 200)}")
    return bool(_RESPONSE_START.match(head))


def read_samples(name: str, texts: Iterable[str]) -> Iterator[MessageBlock]:
    """Yield one message per sample, series by series, numbered from 1."""
    messages: list[bytes] = []
    first_number = 1
    for series_number, series in enumerate(_read_series(name, texts), 1):
        try:
            messages += _encode_samples(series)
        except AttributeError, KeyError, TypeError, ValueError:
            reason = "expected `metric` and `values` with [time, value] pairs; native histograms are not supported"
            raise InputError(f"{name}, series {series_number}: {reason}") from None
        if len(messages) >= _SAMPLES_PER_CHUNK:
            yield messages, range(first_number, first_number + len(messages))
            messages, first_number = [], first_number + len(messages)
    if messages:
        yield messages, range(first_number, first_number + len(messages))


def _encode_samples(series: dict[str, Any]) -> list[bytes]:
    labels = series["metric"]
    prefix = json.dumps({"name": labels.get("__name__", _DEFAULT_METRIC_NAME), "labels": labels})[:-1]
    samples = series["values"] if "values" in series else [series["value"]]
    return [f'{prefix},"timestamp":{float(time)},"value":{json.dumps(value)}}}'.encode() for time, value in samples]


def _read_series(name: str, texts: Iterable[str]) -> Iterator[Any]:
    """Yield the items of each response's `result` array. Memory is bounded by the largest series."""
    decode = json.JSONDecoder().raw_decode
    buffer, is_in_result = "", False
    for text in texts:
        buffer, offset = buffer + text, 0
        while True:
            if not is_in_result:
                if not (result_start := _RESULT_START.search(buffer, offset)):
                    break
                offset = result_start.end()
            offset = _SEPARATOR.match(buffer, offset).end()  # type: ignore[union-attr]
            if is_in_result := not buffer.startswith("]", offset):
                try:
                    series, offset = decode(buffer, offset)
                except ValueError, RecursionError:  # the series may continue in the next text
                    break
                yield series
        buffer = buffer[offset:]
        if len(buffer) > MAX_MESSAGE_BYTES:
            raise InputError(f"{name}: a series is not valid JSON, or is {TOO_LARGE}")
    if is_in_result:
        raise InputError(f"{name}: the Prometheus response is truncated, or is not valid JSON")

"""Parses JSON, flattens nested values to dotted field names, and converts values for JSON output."""

import json
from contextlib import suppress
from math import isfinite
from typing import Any

import msgspec

from windthrow.inputs import limits
from windthrow.inputs.limits import MAX_DEPTH, MAX_NAME_LENGTH, MAX_RECORDS, InvalidMessageError

JSON_ERRORS = (ValueError, RecursionError)  # msgspec's errors and Unicode errors are ValueErrors

_decoder = msgspec.json.Decoder()


def parse_json(text: bytes) -> list[Any]:
    """Return the documents in `text`, which is one JSON document or JSON Lines."""
    try:
        try:
            return [_decoder.decode(text)]
        except ValueError as error:
            return _parse_nonstandard_json(text, error)
    except RecursionError:
        raise InvalidMessageError(limits.TOO_DEEP) from None


def _parse_nonstandard_json(text: bytes, strict_error: ValueError) -> list[Any]:
    if text.count(b"\n") > MAX_RECORDS:
        raise InvalidMessageError(f"not one JSON document, and more than {MAX_RECORDS:,} lines")
    with suppress(ValueError):
        return _decoder.decode_lines(text)
    # Python producers write unquoted NaN and Infinity, which only the standard library's parser accepts.
    for documents in ([text], filter(bytes.strip, text.split(b"\n"))):
        with suppress(ValueError):
            parsed = [json.loads(document.decode("utf-8-sig")) for document in documents]
            json.dumps(parsed, ensure_ascii=False).encode()  # raises on a lone surrogate
            return parsed
    raise InvalidMessageError(f"not valid JSON: {str(strict_error).removeprefix('JSON is malformed: ')}")


def flatten_record(record: Any) -> dict[str, Any]:
    """`{"a": {"b": [7]}}` becomes `{"a.b.0": 7}`, and a scalar becomes the field `value`."""
    if not isinstance(record, (dict, list)):
        return {"value": record}
    fields: dict[str, Any] = {}
    _flatten_node(record, "", 1, fields, limits.MAX_VALUES)
    return fields


def _flatten_node(node: Any, prefix: str, depth: int, fields: dict[str, Any], remaining_count: int) -> int:
    """Add the leaves of `node` to `fields`. Return `remaining_count` minus the number of descendants of `node`."""
    if depth > MAX_DEPTH:
        raise InvalidMessageError(limits.TOO_DEEP)
    if (remaining_count := remaining_count - len(node)) < 0:
        raise InvalidMessageError(f"{limits.TOO_MANY_VALUES}; if it holds many records, set unnest")
    if len(prefix) > MAX_NAME_LENGTH:
        raise InvalidMessageError(limits.NAME_TOO_LONG)
    for name, value in node.items() if isinstance(node, dict) else enumerate(node):
        if type(value) is dict or type(value) is list:
            remaining_count = _flatten_node(value, f"{prefix}{name}.", depth + 1, fields, remaining_count)
        else:
            fields[f"{prefix}{name}"] = value
    return remaining_count


def make_json_safe(value: Any, max_depth: int = 2 * MAX_DEPTH) -> Any:
    """Convert non-finite numbers to strings, and containers below `max_depth`, which encoders reject, to null."""
    if isinstance(value, float):
        return value if isfinite(value) else json.dumps(value)
    if isinstance(value, dict):
        return {str(name): make_json_safe(item, max_depth - 1) for name, item in value.items()} if max_depth else None
    if isinstance(value, (list, tuple)):
        return [make_json_safe(item, max_depth - 1) for item in value] if max_depth else None
    if isinstance(value, str):
        return str(value)  # msgspec does not encode subclasses
    if value is None or isinstance(value, int):
        return value
    return make_json_safe(msgspec.to_builtins(value, enc_hook=str), max_depth)

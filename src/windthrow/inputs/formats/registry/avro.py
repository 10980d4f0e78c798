"""Reads Avro records with their writer schema."""

import json
from base64 import b64encode
from collections.abc import Callable, Mapping
from io import BytesIO
from struct import unpack
from typing import Any
from uuid import UUID

import fastavro
from fastavro import _read_py

from windthrow.inputs.formats import logical_types
from windthrow.inputs.formats.logical_types import Converter, decode_decimal, find_converter
from windthrow.inputs.limits import TOO_DEEP, InvalidMessageError
from windthrow.inputs.text import quote_value

# fastavro's own logical types raise on values that Java writes, such as Long.MAX_VALUE. This one replaces them all.
_LOGICAL_TYPE, _CONVERTER = "windthrow", "windthrow.converter"
_CONVERTED_TYPES = ("int", "long", "string", "bytes", "fixed", "record")
_STRUCTURAL_KEYS = ("type", "name", "namespace", "symbols", "size")
_BIG_DECIMAL = fastavro.parse_schema(
    {"type": "record", "name": "D", "fields": [{"name": "unscaled", "type": "bytes"}, {"name": "scale", "type": "int"}]}
)


def _apply_converter(value: Any, writer_schema: Any, reader_schema: Any) -> Any:
    return writer_schema[_CONVERTER](value)


fastavro.read.LOGICAL_READERS.update({f"{name}-{_LOGICAL_TYPE}": _apply_converter for name in _CONVERTED_TYPES})


def create_avro_reader(source: str, references: Mapping[str, str]) -> Callable[[bytes], Any]:
    named: dict[str, Any] = {}
    for reference in references.values():
        fastavro.parse_schema(_rewrite_schema(json.loads(reference)), named)
    # fastavro keeps the referenced types with a parsed schema only if that is a record, and a union is not.
    root_field = {"name": "root", "type": _rewrite_schema(json.loads(source))}
    schema = fastavro.parse_schema({"type": "record", "name": "_WindthrowRoot", "fields": [root_field]}, named)
    _restrict_zero_size_arrays([schema, *named.values()], named)
    # The compiled reader has no bound on its depth, so a deep value of a recursive type would overflow the stack.
    read: Any = _read_py.schemaless_reader if _is_recursive(schema, named, ()) else fastavro.schemaless_reader

    def read_record(payload: bytes) -> Any:
        stream = BytesIO(payload)
        try:
            record = read(stream, schema)["root"]
        except RecursionError:
            raise InvalidMessageError(TOO_DEEP) from None
        except Exception as error:  # corrupt data raises many exception types
            raise InvalidMessageError(f"not valid Avro for its schema: {quote_value(repr(error))}") from None
        if stream.tell() != len(payload):
            raise InvalidMessageError("not valid Avro for its schema: it has trailing bytes")
        return record

    return read_record


def _rewrite_schema(schema: Any) -> Any:
    """Keep only the attributes that determine the encoding, and add a converter to each logical type.

    Defaults and a decimal's precision are dropped: a reader needs neither, and registries accept invalid ones.
    """
    if isinstance(schema, list):
        return list(map(_rewrite_schema, schema))
    if isinstance(schema, str):
        return _rewrite_schema({"type": schema}) if schema == "bytes" else schema
    rewritten = {key: schema[key] for key in _STRUCTURAL_KEYS if key in schema}
    rewritten |= {key: _rewrite_schema(schema[key]) for key in ("items", "values") if key in schema}
    if "fields" in schema:
        fields = schema["fields"]
        rewritten["fields"] = [{"name": field["name"], "type": _rewrite_schema(field["type"])} for field in fields]
    if converter := schema["type"] in _CONVERTED_TYPES and _find_avro_converter(schema):
        return rewritten | {"logicalType": _LOGICAL_TYPE, _CONVERTER: converter}
    return _rewrite_schema(schema["type"]) if rewritten.keys() == {"type"} else rewritten


def _find_avro_converter(schema: dict[str, Any]) -> Converter | None:
    logical_type = schema.get("logicalType")
    if schema["type"] not in ("bytes", "fixed"):
        name = schema.get("name", "")
        full_name = f"{schema['namespace']}.{name}" if schema.get("namespace") and "." not in name else name
        return find_converter(schema.get("connect.name"), logical_type, "." in full_name and full_name)
    match logical_type, schema.get("size"):
        case "decimal", _:
            return lambda unscaled: str(decode_decimal(unscaled, schema.get("scale", 0)))
        case "big-decimal", None:
            return _convert_big_decimal
        case "duration", 12:
            return _convert_duration
        case "uuid", 16:
            return lambda data: str(UUID(bytes=data))
    return lambda data: b64encode(data).decode()


def _convert_big_decimal(data: bytes) -> str:
    parts: Any = fastavro.schemaless_reader(BytesIO(data), _BIG_DECIMAL)
    return str(decode_decimal(**parts))


def _convert_duration(data: bytes) -> float:
    """Return the duration in seconds."""
    months, days, milliseconds = unpack("<III", data)
    return months * logical_types.SECONDS_PER_MONTH + days * logical_types.SECONDS_PER_DAY + milliseconds / 1000


def _get_child_types(schema: Any) -> list[Any]:
    """Return the direct child types of `schema`, without resolving names."""
    if not isinstance(schema, dict):
        return schema if isinstance(schema, list) else []
    fields = [field["type"] for field in schema.get("fields", ())]
    return fields + [schema[key] for key in ("items", "values") if key in schema]


def _restrict_zero_size_arrays(schema: Any, named: Mapping[str, Any]) -> None:
    """Make arrays of zero-size items readable only when empty: a few bytes could declare billions of items."""
    for child in _get_child_types(schema):
        _restrict_zero_size_arrays(child, named)
    if isinstance(schema, dict) and schema["type"] == "array" and _is_zero_size(schema["items"], named, ()):
        schema["items"] = []  # a union without branches


def _is_zero_size(schema: Any, named: Mapping[str, Any], ancestors: tuple[str, ...]) -> bool:
    if isinstance(schema, str):
        is_resolvable = schema in named and schema not in ancestors
        return schema == "null" or (is_resolvable and _is_zero_size(named[schema], named, (*ancestors, schema)))
    if isinstance(schema, list):
        return False
    if schema["type"] in ("record", "error"):
        return all(_is_zero_size(child, named, ancestors) for child in _get_child_types(schema))
    return schema["type"] == "null" or (schema["type"] == "fixed" and not schema["size"])


def _is_recursive(schema: Any, named: Mapping[str, Any], ancestors: tuple[str, ...]) -> bool:
    if isinstance(schema, str):
        return schema in ancestors or (schema in named and _is_recursive(named[schema], named, ancestors))
    ancestors = (*ancestors, schema["name"]) if isinstance(schema, dict) and "fields" in schema else ancestors
    return any(_is_recursive(child, named, ancestors) for child in _get_child_types(schema))

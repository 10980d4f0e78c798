"""Reads Protobuf records with descriptors from the registry."""

import re
from base64 import b64encode
from collections.abc import Mapping
from datetime import datetime, timedelta, timezone, tzinfo
from itertools import repeat
from operator import attrgetter
from typing import Any, NamedTuple
from zoneinfo import ZoneInfo

from google.protobuf import descriptor_pool, message_factory
from google.protobuf.descriptor import FieldDescriptor
from google.protobuf.message import DecodeError

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.cells import Values
from windthrow.inputs.formats import logical_types
from windthrow.inputs.formats.logical_types import Converter, convert_time_of_day, convert_timestamp, format_date
from windthrow.inputs.formats.registry.protobuf_schemas import MAIN_FILE, load_descriptors
from windthrow.inputs.limits import InvalidMessageError
from windthrow.stream.batch import MAX_FIELDS

_WRAPPER = re.compile(r"google\.protobuf\.(Double|Float|U?Int32|U?Int64|Bool|String)Value")
_MAX_INDEX_COUNT, _MAX_INDEX = 32, 2**21  # each index is a varint of up to three bytes
_MAX_CACHED_TYPES = 256
_BLOCK_MESSAGES = 128  # so that parsed messages are still in the CPU cache when their fields are read
_PARSE_ERRORS = (DecodeError, IndexError, ValueError, ArithmeticError, AttributeError, TypeError)


class _MessageType(NamedTuple):
    parse: Converter
    convert: Converter
    columns: dict[str, Converter]
    """A getter for each field of a parsed message. Empty unless all fields are scalars."""


class ProtobufReader:
    """Reads the messages of one schema."""

    def __init__(self, schema: str, references: Mapping[str, str]) -> None:
        self._pool = descriptor_pool.DescriptorPool()
        files = load_descriptors(schema, references)
        for file in files.values():
            self._pool.Add(file)
        self._file = files[MAIN_FILE]
        self._converters: BoundedCache = BoundedCache(lambda descriptor: _build_converter(descriptor, self._converters))
        self._types = BoundedCache(self._find_type, _MAX_CACHED_TYPES)

    def __call__(self, payload: bytes) -> Any:
        try:
            indexes, start = _read_indexes(payload)
            schema = self._types[indexes]
            return schema.convert(schema.parse(payload[start:]))
        except _PARSE_ERRORS:
            raise InvalidMessageError("not valid Protobuf for its schema") from None

    def read_columns(self, messages: list[bytes], start: int) -> dict[str, Values] | None:
        """Return the columns of the payloads at offset `start`, if all are valid and of one flat type."""
        try:
            indexes, length = _read_indexes(messages[0][start:])
            schema, end = self._types[indexes], start + length
            if not schema.columns or not all(map(bytes.startswith, messages, repeat(messages[0][:end]))):
                return None
            columns: dict[str, Any] = {name: [] for name in schema.columns}
            for index in range(0, len(messages), _BLOCK_MESSAGES):
                parsed = [schema.parse(message[end:]) for message in messages[index : index + _BLOCK_MESSAGES]]
                for name, get in schema.columns.items():
                    columns[name] += map(get, parsed)
        except _PARSE_ERRORS:
            return None
        return columns

    def _find_type(self, indexes: tuple[int, ...]) -> _MessageType:
        message, names = self._file.message_type[indexes[0]], [self._file.package] if self._file.package else []
        for index in indexes[1:]:
            names.append(message.name)
            message = message.nested_type[index]
        descriptor = self._pool.FindMessageTypeByName(".".join([*names, message.name]))
        fields = descriptor.fields
        is_flat = len(fields) <= MAX_FIELDS and not _find_scalar_converter(descriptor) and all(map(_is_scalar, fields))
        columns = {field.name: _build_getter(field, self._converters) for field in fields} if is_flat else {}
        parse = message_factory.GetMessageClass(descriptor).FromString
        return _MessageType(parse, self._converters[descriptor], columns)


def _read_indexes(payload: bytes) -> tuple[tuple[int, ...], int]:
    """Return the message type's path within its file, and its length in bytes: a count and indexes, as varints."""
    if payload[0] == 0:  # shorthand for the first type
        return (0,), 1
    numbers: list[int] = []
    value = shift = 0
    for end, byte in enumerate(payload[: 3 * _MAX_INDEX_COUNT], 1):
        value, shift = value | (byte & 0x7F) << shift, shift + 7
        if byte < 0x80:
            if value & 1 or value > _MAX_INDEX:
                break
            numbers.append(value >> 1)
            value = shift = 0
            if len(numbers) == numbers[0] + 1:
                return tuple(numbers[1:]), end
    raise ValueError


def _find_scalar_converter(descriptor: Any) -> Converter | None:
    """Return the converter of a well-known type that represents a single value."""
    field_types = {field.name: field.type for field in descriptor.fields if not field.is_repeated}
    # Connect's converter declares Debezium's type again in each schema that uses it.
    if descriptor.name == "VariableScaleDecimal" and field_types == _DECIMAL_FIELD_TYPES:
        return _convert_decimal
    if _WRAPPER.fullmatch(descriptor.full_name):
        return attrgetter("value")
    return _SCALAR_CONVERTERS.get(descriptor.full_name)


def _convert_decimal(message: Any) -> float:
    return float(logical_types.decode_decimal(message.value, message.scale))


def _convert_time_of_day(message: Any) -> Any:
    seconds = (message.hours * 60 + message.minutes) * 60 + message.seconds
    return convert_time_of_day(seconds * 10**9 + message.nanos, 10**9)


def _convert_date_time(message: Any) -> str | None:
    day, time = format_date(message.year, message.month, message.day), _convert_time_of_day(message)
    if not day or not time:
        return None
    try:
        zone: tzinfo | None = ZoneInfo(message.time_zone.id) if message.time_zone.id else None
        if message.HasField("utc_offset"):
            zone = timezone(timedelta(seconds=message.utc_offset.seconds))
    except ValueError, KeyError, OSError, OverflowError:
        return None
    return datetime.fromisoformat(f"{day}T{time}").replace(tzinfo=zone).isoformat()


_DECIMAL_FIELD_TYPES = frozendict(scale=FieldDescriptor.TYPE_INT32, value=FieldDescriptor.TYPE_BYTES)
_SCALAR_CONVERTERS: frozendict[str, Converter] = frozendict(
    {
        "google.protobuf.Timestamp": lambda message: convert_timestamp(message.seconds * 10**9 + message.nanos, 10**9),
        "google.protobuf.Duration": lambda message: message.seconds + message.nanos / 1e9,
        "google.type.Date": lambda message: format_date(message.year, message.month, message.day),
        "google.type.TimeOfDay": _convert_time_of_day,
        "google.type.DateTime": _convert_date_time,
        "confluent.type.Decimal": _convert_decimal,
    }
)


def _is_scalar(field: Any) -> bool:
    return not field.is_repeated and (not field.message_type or bool(_find_scalar_converter(field.message_type)))


def _build_getter(field: Any, converters: BoundedCache) -> Converter:
    name, get, convert = field.name, attrgetter(field.name), _build_field_converter(field, converters)
    read = (lambda message: convert(get(message))) if convert else get
    return (lambda message: read(message) if message.HasField(name) else None) if field.has_presence else read


def _build_converter(descriptor: Any, converters: BoundedCache) -> Converter:
    """Faster than Protobuf's `MessageToDict`, and includes the default values that proto3 omits on the wire."""
    if scalar := _find_scalar_converter(descriptor):
        return scalar
    if descriptor.full_name == "google.type.Money":
        return lambda money: {"currency_code": money.currency_code, "amount": money.units + money.nanos / 1e9}
    fields = {field: _build_field_converter(field, converters) for field in descriptor.fields}
    scalar_names = [field.name for field, convert in fields.items() if convert is None and not field.has_presence]
    scalar_names = scalar_names if len(scalar_names) > 1 else []  # `attrgetter` returns a tuple only for several names
    non_scalar_fields = [
        (field.name, field.has_presence, fields[field]) for field in fields if field.name not in scalar_names
    ]
    get_scalars = attrgetter(*scalar_names) if scalar_names else lambda message: ()

    def convert_message(message: Any) -> dict[str, Any]:
        record = dict(zip(scalar_names, get_scalars(message)))  # noqa: B905
        for name, has_presence, convert in non_scalar_fields:
            if not has_presence or message.HasField(name):
                record[name] = convert(getattr(message, name)) if convert else getattr(message, name)
        return record

    return convert_message


def _build_field_converter(field: Any, converters: BoundedCache) -> Converter | None:
    if field.message_type and field.message_type.GetOptions().map_entry:
        convert = _build_item_converter(field.message_type.fields_by_name["value"], converters)
        return lambda mapping: {str(key): convert(mapping[key]) if convert else mapping[key] for key in mapping}
    convert = _build_item_converter(field, converters)
    if field.is_repeated:
        return (lambda items: list(map(convert, items))) if convert else list
    return convert


def _build_item_converter(field: Any, converters: BoundedCache) -> Converter | None:
    if descriptor := field.message_type:
        return lambda message: converters[descriptor](message)  # resolved lazily, since types may be recursive
    if field.enum_type:
        names = {value.number: value.name for value in field.enum_type.values}
        return lambda number: names.get(number) or f"#{number}"
    if field.type == field.TYPE_BYTES or (field.type == field.TYPE_STRING and field.has_presence):
        # proto2 strings are not validated, and are returned as bytes if they are not UTF-8.
        return lambda data: b64encode(data).decode() if isinstance(data, bytes) else data
    return None

"""Parses OTLP's Protobuf and JSON encodings to objects with the same attribute names.

Attributes are left unparsed. They are most of a message and recur in every message, so they serve as cache keys.
"""

from base64 import b64encode
from collections.abc import Callable, Iterable, Iterator
from operator import attrgetter, itemgetter
from typing import Any

import msgspec
from google.protobuf import descriptor_pb2, descriptor_pool, message_factory
from google.protobuf.message import DecodeError
from opentelemetry.proto.common.v1 import common_pb2
from opentelemetry.proto.metrics.v1 import metrics_pb2
from opentelemetry.proto.resource.v1 import resource_pb2

from windthrow.inputs.json_values import JSON_ERRORS, make_json_safe, parse_json
from windthrow.inputs.limits import MAX_VALUES, TOO_MANY_VALUES, InvalidMessageError

type Attributes = bytes | tuple[bytes, ...]  # a JSON array, or serialized Protobuf key-value pairs

_NO_ATTRIBUTES = msgspec.Raw(b"[]")
_METRIC_TYPES = ("gauge", "sum", "histogram", "exponential_histogram", "summary")


class _CamelCaseStruct(msgspec.Struct, rename="camel", gc=False):
    pass


class _Point(_CamelCaseStruct):
    attributes: msgspec.Raw = _NO_ATTRIBUTES
    start_time_unix_nano: int = 0
    time_unix_nano: int = 0
    as_double: float | None = None
    as_int: int | None = None
    count: int = 0
    sum: float = 0.0
    flags: int = 0

    def WhichOneof(self, name: str) -> bool:
        return self.as_double is not None or self.as_int is not None


class _MetricData(_CamelCaseStruct):
    data_points: list[_Point] = []
    aggregation_temporality: int | str = 0
    is_monotonic: bool = False


class _Metric(_CamelCaseStruct):
    name: str = ""
    gauge: _MetricData | None = None
    sum: _MetricData | None = None
    histogram: _MetricData | None = None
    exponential_histogram: _MetricData | None = None
    summary: _MetricData | None = None

    def WhichOneof(self, name: str) -> str | None:
        return "gauge" if self.gauge else next((member for member in _METRIC_TYPES if getattr(self, member)), None)


class _ScopeMetrics(_CamelCaseStruct):
    metrics: list[_Metric] = []


class _Resource(_CamelCaseStruct):
    attributes: msgspec.Raw = _NO_ATTRIBUTES


class _ResourceMetrics(_CamelCaseStruct):
    resource: _Resource = msgspec.field(default_factory=_Resource)
    scope_metrics: list[_ScopeMetrics] = []


class _Request(_CamelCaseStruct):
    resource_metrics: list[_ResourceMetrics]


def _build_request_class() -> Any:
    """Use the official schema, but with `attributes` typed as bytes, which has the same wire format."""
    pool = descriptor_pool.DescriptorPool()
    for module in (common_pb2, resource_pb2, metrics_pb2):
        file = descriptor_pb2.FileDescriptorProto.FromString(module.DESCRIPTOR.serialized_pb)
        for field in (field for message in file.message_type for field in message.field if field.name == "attributes"):
            field.type = field.TYPE_BYTES
            field.ClearField("type_name")
        pool.Add(file)
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(metrics_pb2.MetricsData.DESCRIPTOR.full_name))


_ProtobufRequest = _build_request_class()
_decode_json = msgspec.json.Decoder(_Request, strict=False).decode  # 64-bit integers and NaN are encoded as strings


def parse_request(message: bytes) -> tuple[Any, Callable[[Iterable[Any]], Iterator[Attributes]]]:
    """Return `resource_metrics`, and a function that maps its resources or points to hashable attributes."""
    if message[0] == 0x0A:  # the first field's tag; it is also a line feed, which JSON may start with
        try:
            return _ProtobufRequest.FromString(message).resource_metrics[:], _get_protobuf_attributes
        except DecodeError:
            if not message.lstrip().startswith(b"{"):
                raise InvalidMessageError("not valid OTLP protobuf: truncated, or not metrics") from None
    try:
        try:
            return _decode_json(message).resource_metrics, _get_json_attributes
        except JSON_ERRORS:
            requests = [_decode_json(msgspec.json.encode(make_json_safe(document))) for document in parse_json(message)]
    except JSON_ERRORS as error:
        raise InvalidMessageError(f"not OTLP metrics: {error}") from None
    return [group for request in requests for group in request.resource_metrics], _get_json_attributes


def _get_json_attributes(items: Iterable[Any]) -> Iterator[Attributes]:
    return map(bytes, map(attrgetter("attributes"), items))


def _get_protobuf_attributes(items: Iterable[Any]) -> Iterator[Attributes]:
    # Repeated fields are sliced, because iterating over them ends with an exception that dominates the cost.
    return map(tuple, map(itemgetter(slice(None)), map(attrgetter("attributes"), items)))


def parse_attributes(attributes: Attributes) -> dict[str, Any]:
    """Return the labels, which are identical for both encodings."""
    try:
        if isinstance(attributes, tuple):
            labels = _convert_protobuf_pairs(map(common_pb2.KeyValue.FromString, attributes))
        else:
            labels = _convert_json_pairs(msgspec.json.decode(attributes) or [])
    except (DecodeError, *JSON_ERRORS, TypeError, AttributeError, OverflowError):
        raise InvalidMessageError("not OTLP metrics: the attributes are malformed") from None
    if len(labels) > MAX_VALUES:
        raise InvalidMessageError(TOO_MANY_VALUES)
    return labels


def _convert_protobuf_pairs(pairs: Any) -> dict[str, Any]:
    return {pair.key: _convert_protobuf_value(pair.value) for pair in pairs}


def _convert_protobuf_value(value: Any) -> Any:
    match value_type := value.WhichOneof("value"):
        case "array_value":
            return [_convert_protobuf_value(item) for item in value.array_value.values]
        case "kvlist_value":
            return _convert_protobuf_pairs(value.kvlist_value.values)
        case "bytes_value":
            return b64encode(value.bytes_value).decode()
    return value_type and getattr(value, value_type)


def _convert_json_pairs(pairs: Any) -> dict[str, Any]:
    return {str(pair.get("key", "")): _convert_json_value(pair.get("value") or {}) for pair in pairs}


def _convert_json_value(value: Any) -> Any:
    match next(iter(value.items()), None):
        case ("arrayValue", array):
            return [_convert_json_value(item) for item in array.get("values", ())]
        case ("kvlistValue", kvlist):
            return _convert_json_pairs(kvlist.get("values", ()))
        case ("intValue", number):
            return int(number)
        case ("doubleValue", number):
            return float(number)
        case (_, scalar):
            return scalar
    return None

"""OpenTelemetry metrics, in Protobuf or JSON. Each data point is one record of its series."""

from collections.abc import Callable, Sequence
from operator import attrgetter, itemgetter
from typing import Any, NamedTuple

import numpy as np

from windthrow.inputs.batch_builder import RowMetadata
from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.formats.metrics.otlp_messages import Attributes, parse_attributes, parse_request
from windthrow.inputs.formats.metrics.series import SeriesDecoder
from windthrow.inputs.limits import KEY_TOO_LONG, MAX_KEY_LENGTH, InvalidMessageError, check_record_count
from windthrow.settings.inputs import InputSettings
from windthrow.stream.batch import NO_TIME, Column, Kind

_CUMULATIVE = (2, "AGGREGATION_TEMPORALITY_CUMULATIVE")
_DELTA = (1, "AGGREGATION_TEMPORALITY_DELTA")
_NO_RECORDED_VALUE = 1
_MAX_NANOSECONDS = 2**63 - 1
_NON_IDENTIFYING_ATTRIBUTES = ("telemetry.", "process.command", "process.runtime.", "os.description")

type _Series = tuple[str, Attributes, Attributes]  # the metric name, and the attributes of the resource and the point


class _Points(NamedTuple):
    series: list[Any]
    times: list[int]
    columns: list[Column]
    values: list[Any]
    start_times: list[int]
    """In nanoseconds. 0 if the point has none, or if its value does not accumulate from it."""


class OtlpDecoder(SeriesDecoder):
    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self._resource_labels = BoundedCache(_parse_resource_labels)
        self._columns = BoundedCache(Column._make)

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        parts, indices, rejected = self.parse_messages(messages, range(len(messages)))
        points = _Points(*([*part[index] for part in parts] for index in range(len(_Points._fields))))
        message_index = np.repeat(np.array(indices, np.int64), [len(part.series) for part in parts])
        metadata = RowMetadata(message_index, points.series, points.times)
        if any(points.start_times):
            microseconds = np.array(points.start_times, np.int64) // 1000
            metadata = metadata._replace(start_times=np.where(microseconds > 0, microseconds, NO_TIME))
        return self.builder.build_from_points(points.columns, points.values, metadata).reject_messages(rejected)

    def parse_message(self, message: bytes) -> list[Any]:
        """Return all points of `message` as one item."""
        return [self._parse_points(message, self.series_keys.__getitem__)]

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        points = self._parse_points(message, BoundedCache(self._get_labels).__getitem__)
        return [
            ({"name": column.name, "labels": labels, "time_unix_nano": time, "value": value}, {column.name: value})
            for labels, time, column, value, _ in zip(*points, strict=True)
        ]

    def compute_series_key(self, series: _Series) -> str:
        key = self.build_key(series[0], self._get_labels(series))
        if len(key) > MAX_KEY_LENGTH:  # checked early, since each point would copy the resource's attributes
            raise InvalidMessageError(KEY_TOO_LONG)
        return key

    def _get_labels(self, series: _Series) -> dict[str, Any]:
        return self._resource_labels[series[1]] | parse_attributes(series[2])

    def _parse_points(self, message: bytes, convert_series: Callable[[_Series], Any]) -> _Points:
        groups, get_attributes = parse_request(message)
        points: list[Any] = []
        resources: list[Attributes] = []
        columns: list[Column] = []
        values: list[Any] = []
        starts: list[int] = []
        for group, resource in zip(groups, get_attributes(group.resource for group in groups), strict=True):
            for metric in (metric for scope in group.scope_metrics for metric in scope.metrics):
                if not (metric_type := metric.WhichOneof("data")):
                    continue
                data = getattr(metric, metric_type)
                valid = data.data_points[:]
                check_record_count(len(points) + len(valid))
                valid = [point for point in valid if not point.flags & _NO_RECORDED_VALUE]
                temporality = None if metric_type in ("gauge", "summary") else data.aggregation_temporality
                is_cumulative = metric_type == "summary" or temporality in _CUMULATIVE
                kind = Kind.COUNTER if is_cumulative and (metric_type != "sum" or data.is_monotonic) else Kind.GAUGE
                accumulates = kind == Kind.COUNTER or temporality in _DELTA
                for suffix in ("",) if metric_type in ("gauge", "sum") else ("_count", "_sum"):
                    points += valid
                    starts += map(attrgetter("start_time_unix_nano"), valid) if accumulates else [0] * len(valid)
                    columns += [self._columns[metric.name + suffix, kind]] * len(valid)
                    if suffix:
                        values += map(attrgetter(suffix[1:]), valid)
                    else:
                        values += [point.as_double or point.as_int or _get_zero_or_none(point) for point in valid]
            resources += [resource] * (len(points) - len(resources))
        check_record_count(len(points))
        if starts and not 0 <= min(starts) <= max(starts) <= _MAX_NANOSECONDS:
            starts = [start if 0 <= start <= _MAX_NANOSECONDS else 0 for start in starts]
        series = map(convert_series, zip(map(itemgetter(0), columns), resources, get_attributes(points), strict=True))
        return _Points(list(series), list(map(attrgetter("time_unix_nano"), points)), columns, values, starts)


def _get_zero_or_none(point: Any) -> float | None:
    return 0.0 if point.WhichOneof("value") else None


def _parse_resource_labels(attributes: Attributes) -> dict[str, Any]:
    labels = parse_attributes(attributes)
    return {name: value for name, value in labels.items() if not name.startswith(_NON_IDENTIFYING_ATTRIBUTES)}

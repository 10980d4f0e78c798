"""Telegraf's JSON, single or batched. Each measurement and tag set is a series, whatever the message key."""

from collections.abc import Sequence
from typing import Any

import msgspec

from windthrow.inputs.batch_builder import RowMetadata
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.formats.metrics.series import SeriesDecoder, convert_to_struct
from windthrow.inputs.formats.plain_json import extract_records
from windthrow.inputs.json_values import JSON_ERRORS, flatten_record, parse_json
from windthrow.stream.batch import Column, Kind

FREE_TEXT_FIELDS = ("uptime_format",)  # "3 days,  4:12" would be a new category every minute
# Telegraf's formats declare no metric types. These are the counters of its common inputs; the detector infers others.
_COUNTER_NAMES = {
    "net": "bytes_sent bytes_recv packets_sent packets_recv err_in err_out drop_in drop_out",
    "diskio": "reads writes read_bytes write_bytes read_time write_time io_time weighted_io_time"
    " merged_reads merged_writes",
    "kernel": "context_switches interrupts processes_forked disk_pages_in disk_pages_out",
    "swap": "in out",
    "system": "uptime",
    "nginx": "accepts handled requests",
}
_COUNTER_COLUMNS = {
    measurement: {name: Column(name, Kind.COUNTER) for name in names.split()}
    for measurement, names in _COUNTER_NAMES.items()
}


class _Metric(msgspec.Struct, gc=False):
    name: str
    fields: dict[str, str | int | float | bool | None]
    tags: dict[str, str] = {}
    timestamp: str | int | float | None = None


class _MetricBatch(msgspec.Struct, gc=False):
    metrics: list[_Metric]


_METRIC_DECODER, _BATCH_DECODER = msgspec.json.Decoder(_Metric), msgspec.json.Decoder(_MetricBatch)


class TelegrafDecoder(SeriesDecoder):
    default_ignore = FREE_TEXT_FIELDS

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        metrics, message_index, rejected = self.parse_structs(_METRIC_DECODER, messages)
        key_cache = self.series_keys
        series_keys = [key_cache[metric.name, *metric.tags.items()] for metric in metrics]
        times = [metric.timestamp for metric in metrics]
        records = [mark_counters(metric.name, metric.fields) for metric in metrics]
        metadata = RowMetadata(message_index, series_keys, times, has_partial_rows=True)
        return self.builder.build_from_records(records, metadata).reject_messages(rejected)

    def parse_message(self, message: bytes) -> list[Any]:
        try:
            return _BATCH_DECODER.decode(message).metrics
        except JSON_ERRORS:
            return [*_convert_metrics(record) for record in extract_records(parse_json(message))]

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        return [(metric, metric.fields) for metric in self.parse_structs(_METRIC_DECODER, [message])[0]]


def mark_counters(measurement: str, fields: dict[str, Any]) -> dict[Any, Any]:
    """Replace the name of each known counter in `fields` with a `Column` of kind `COUNTER`."""
    columns = _COUNTER_COLUMNS.get(measurement)
    return {columns.get(name, name): value for name, value in fields.items()} if columns else fields


def _convert_metrics(record: Any) -> list[_Metric]:
    is_batch = isinstance(record, dict) and isinstance(record.get("metrics"), list) and "fields" not in record
    metrics = record["metrics"] if is_batch else [record]
    for metric in metrics:
        if isinstance(metric, dict) and isinstance(metric.get("fields"), dict):
            metric["fields"] = flatten_record(metric["fields"])
    return [convert_to_struct(metric, _Metric, "a Telegraf metric") for metric in metrics]

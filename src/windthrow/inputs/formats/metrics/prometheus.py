"""The JSON that prometheus-kafka-adapter writes: one sample per message."""

from collections.abc import Sequence
from typing import Any

import msgspec

from windthrow.inputs.batch_builder import RowMetadata
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.formats.metrics.series import SeriesDecoder, convert_to_struct
from windthrow.inputs.formats.plain_json import extract_records
from windthrow.inputs.json_values import parse_json
from windthrow.stream.batch import Kind


class _Sample(msgspec.Struct, gc=False):
    name: str
    value: str | float | None
    labels: dict[str, str] = {}
    timestamp: str | float | None = None


_SAMPLE_DECODER = msgspec.json.Decoder(_Sample)


class PrometheusDecoder(SeriesDecoder):
    def get_field_kind(self, name: str) -> Kind:
        """Samples declare no type. Gauge names also end in `_count` and `_sum`, so the detector infers those."""
        return Kind.COUNTER if name.endswith(("_total", "_bucket")) else Kind.NUMBER

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        samples, message_index, rejected = self.parse_structs(_SAMPLE_DECODER, messages)
        key_cache = self.series_keys
        series_keys = [key_cache[sample.name, *sample.labels.items()] for sample in samples]
        metadata = RowMetadata(message_index, series_keys, [sample.timestamp for sample in samples])
        names, values = [sample.name for sample in samples], [sample.value for sample in samples]
        return self.builder.build_from_points(names, values, metadata).reject_messages(rejected)

    def parse_message(self, message: bytes) -> list[Any]:
        records = extract_records(parse_json(message))
        return [convert_to_struct(record, _Sample, "a Prometheus sample") for record in records]

    def parse_originals(self, message: bytes) -> list[tuple[Any, Any]]:
        return [(sample, {sample.name: sample.value}) for sample in self.parse_structs(_SAMPLE_DECODER, [message])[0]]

"""The base class for formats in which each record identifies its series by a metric name and labels."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Any

import msgspec
import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.decoded import IndexedTexts
from windthrow.inputs.formats.base import Decoder
from windthrow.inputs.json_columns import collect_results
from windthrow.inputs.keys import format_key, format_series_key, join_key_parts
from windthrow.inputs.limits import InvalidMessageError
from windthrow.settings.inputs import InputSettings, compile_field_patterns


class SeriesDecoder(Decoder):
    skips_empty_rows = True

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self._is_ignored = compile_field_patterns(settings.ignore)
        self.series_keys = BoundedCache(self.compute_series_key)

    def compute_series_key(self, series: Any) -> str:
        """By default, `series` is `(name, *labels.items())`."""
        return self.build_key(series[0], dict(series[1:]))

    def build_key(self, name: str, labels: Mapping[str, Any]) -> str:
        """The setting `key` selects labels, or `name`. `ignore` excludes a label as `pod` or `labels.pod`."""
        if self.settings.key:
            selected = (field.removeprefix("labels.").removeprefix("tags.") for field in self.settings.key)
            return join_key_parts([format_key({"name": name, **labels}.get(label)) for label in selected])
        return format_series_key(name, {label: labels[label] for label in labels if self._is_key_label(label)})

    def _is_key_label(self, label: str) -> bool:
        return label != "__name__" and not any(self._is_ignored(prefix + label) for prefix in ("", "labels.", "tags."))

    def parse_structs(
        self, decoder: msgspec.json.Decoder[Any], messages: list[bytes]
    ) -> tuple[list[Any], NDArray[np.int64], IndexedTexts]:
        """Like `parse_messages`, but `decoder` handles the messages that are a single record, without Python code."""
        records, failed_indices = collect_results(map(decoder.decode, messages))
        if not failed_indices:
            return records, np.arange(len(messages)), []
        other_records, indices, rejected = self.parse_messages(messages, failed_indices)
        if not records:
            return other_records, np.array(indices, np.int64), rejected
        indices += np.delete(np.arange(len(messages)), failed_indices).tolist()
        pairs = sorted(zip(indices, other_records + records, strict=True), key=itemgetter(0))
        return [record for _, record in pairs], np.sort(indices), rejected


def convert_to_struct(document: Any, struct_type: Any, description: str) -> Any:
    try:
        return msgspec.convert(document, struct_type)
    except msgspec.ValidationError as error:
        raise InvalidMessageError(f"not {description}: {error}") from None

"""Metricbeat's events. A series is a data set on a host, with one value for each of its dimensions."""

import json
import re
from collections.abc import Hashable, Mapping, Sequence
from functools import lru_cache
from typing import Any

from windthrow.inputs.cache import BoundedCache
from windthrow.inputs.decoded import DecodedBatch
from windthrow.inputs.formats.documents import Document, group_by_schema
from windthrow.inputs.formats.metrics import metricbeat_fields
from windthrow.inputs.formats.metrics.metricbeat_fields import COMMON_DIMENSIONS, DATASET_DIMENSIONS, MODULE_DIMENSIONS
from windthrow.inputs.formats.plain_json import PlainJsonDecoder
from windthrow.inputs.keys import KeyExtractor, format_key, format_keys, format_series_key
from windthrow.settings.inputs import InputSettings, compile_field_patterns
from windthrow.stream.batch import Kind

_DATASET_FIELDS = ("event.dataset", "metricset.module", "metricset.name")
_HOST_FIELDS = ("host.name", "host.hostname", "agent.hostname", "beat.hostname")
_KEY_FIELDS = frozenset((*_DATASET_FIELDS, *_HOST_FIELDS, *COMMON_DIMENSIONS, *metricbeat_fields.CLOUD_DIMENSIONS))
_MODULE_MATCHERS = {name: compile_field_patterns(paths.split()) for name, paths in MODULE_DIMENSIONS.items()}
_is_default_dimension = compile_field_patterns(metricbeat_fields.DEFAULT_MODULE_DIMENSIONS)
_is_metadata = compile_field_patterns(metricbeat_fields.METADATA)
_is_counter = compile_field_patterns(metricbeat_fields.COUNTERS)
_DOCKER_DURATION = re.compile(r" (?:Less than a|About an?|\d+) (?:second|minute|hour|day|week|month|year)s?(?: ago)?")
_DATASET_HINT = re.compile(rb'"dataset": ?"([^"]{0,99})')


def _strip_duration(status: Any) -> Any:
    """Make the statuses "Up 6 hours" and "Up 7 hours" one category."""
    return _DOCKER_DURATION.sub("", status) if isinstance(status, str) else status


class MetricbeatDecoder(PlainJsonDecoder):
    defines_key = extracts_key_from_fields = skips_empty_rows = True
    default_ignore = metricbeat_fields.METADATA

    def __init__(self, settings: InputSettings, topic: str | None = None) -> None:
        super().__init__(settings, topic)
        self.builder.normalizers["docker.container.status"] = _strip_duration
        if not settings.key:
            self.builder.key_extractor = _DimensionKeyExtractor(settings.ignore)

    def get_field_kind(self, name: str) -> Kind:
        return Kind.COUNTER if _is_counter(name) else Kind.NUMBER

    def decode_messages(self, messages: list[bytes], keys: Sequence[bytes | None]) -> DecodedBatch:
        decoded = super().decode_messages(messages, keys)
        if self.settings.key or "" not in decoded.batch.keys:
            return decoded
        keyless = [index for row, index in enumerate(decoded.message_index.tolist()) if not decoded.batch.get_key(row)]
        return decoded.reject_messages([(i, "not a Metricbeat event: it has no event.dataset") for i in keyless])

    def group_messages(self, messages: list[bytes]) -> Mapping[Hashable, Sequence[int]]:
        return group_by_schema([match and match[1] for match in map(_DATASET_HINT.search, messages)])

    def parse_message(self, message: bytes) -> list[Any]:
        [dataset] = self.group_messages([message])
        return [Document(document.fields, schema_name=dataset) for document in super().parse_message(message)]


class _DimensionKeyExtractor(KeyExtractor):
    def __init__(self, ignore: Sequence[str]) -> None:
        super().__init__(())
        self._is_ignored = compile_field_patterns(ignore)
        self._keys = BoundedCache(lambda row: _build_key(dict(zip(json.loads(row[0]), row[1:], strict=True))))

    def is_key_field(self, name: str) -> bool:
        path = name.split(".")
        is_dataset_dimension = len(path) == 3 and (path[2] in DATASET_DIMENSIONS or path[1] == "labels")
        is_dimension = is_dataset_dimension or name in _KEY_FIELDS or _is_module_dimension(name)
        return is_dimension and (name in _DATASET_FIELDS or not self._is_ignored(name))

    def extract_from_columns(self, columns: Mapping[str, Any], row_count: int) -> list[str] | None:
        names = list(filter(self.is_key_field, columns))
        parts = (format_keys(columns[name]) for name in names)
        return self._keys.get_many(zip([json.dumps(names)] * row_count, *parts, strict=True))

    def extract_from_records(self, records: Sequence[Mapping[str, Any]]) -> list[str] | None:
        return [_build_key({name: format_key(row[name]) for name in filter(self.is_key_field, row)}) for row in records]


def _build_key(dimensions: dict[str, str]) -> str:
    dataset = dimensions.get("event.dataset") or ".".join(filter(None, map(dimensions.get, _DATASET_FIELDS[1:])))
    module = dataset.split(".")[0]
    labels = {
        name.removeprefix(f"{module}.").removeprefix("labels.").removeprefix("dimensions."): value
        for name, value in dimensions.items()
        if name.startswith(f"{module}.")
        and name.removeprefix(f"{dataset}.") not in DATASET_DIMENSIONS
        and ((name.count(".") == 2 and name.startswith(f"{module}.labels.")) or _is_module_dimension(name))
    }
    labels |= {name: value for name in DATASET_DIMENSIONS if (value := dimensions.get(f"{dataset}.{name}"))}
    state_object = dataset.replace(".state_", ".")  # kubernetes.state_job describes kubernetes.job
    if f"{state_object}.name" not in COMMON_DIMENSIONS and (name := dimensions.get(f"{state_object}.name")):
        labels["name"] = name
    cloud_names = metricbeat_fields.CLOUD_DIMENSIONS if module in metricbeat_fields.CLOUD_MODULES else ()
    labels |= {name: dimensions[name] for name in COMMON_DIMENSIONS + cloud_names if dimensions.get(name)}
    if module == "statsd":
        labels |= {name: value for name, value in dimensions.items() if name.startswith("labels.")}
    labels["host"] = next(filter(None, map(dimensions.get, _HOST_FIELDS)), "")
    return dataset and format_series_key(dataset, labels)


@lru_cache(maxsize=1 << 16)
def _is_module_dimension(name: str) -> bool:
    module, _, path = name.partition(".")
    if module in _MODULE_MATCHERS:
        return bool(_MODULE_MATCHERS[module](path))
    if module == "labels":  # StatsD's tags
        return True
    is_array_item = any(map(str.isdigit, path.split(".")))
    return bool(_is_default_dimension(path)) and not is_array_item and not _is_metadata(name)

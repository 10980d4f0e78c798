"""Profiles a sample of an input: its keys, time field and field kinds, and the memory per key."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from windthrow.errors import InputError
from windthrow.inputs.files.chunk import Chunk
from windthrow.scanning.scan import score_chunks
from windthrow.scanning.scan_counts import ScanCounts
from windthrow.settings.loading import ScanSettings
from windthrow.stream.batch import NO_TIME, Batch, Kind
from windthrow.stream.detector import Detector
from windthrow.stream.state.layout import WARM_UP_RECORDS

_MAX_EXAMINED_KEYS = 2_000
_MIN_ROWS_PER_KEY = 10  # a text that repeats less often is an identifier, and would never warm up as a key


@dataclass
class InputProfile:
    counts: ScanCounts = field(default_factory=ScanCounts)
    keys: list[str] = field(default_factory=list)
    has_times: bool = False
    time_field: str | None = None
    field_kinds: dict[str, str] = field(default_factory=dict)
    """The most common kind of each field among the keys."""
    key_candidates: dict[str, int] = field(default_factory=dict)
    """The cardinality of each text field that could be a key."""
    bytes_per_key: int = 0


def profile_input(chunks: Iterable[Chunk], settings: ScanSettings) -> InputProfile:
    detector, profile = Detector.from_settings(settings), InputProfile()
    text_codes: dict[str, set[float]] = {}
    for scored in score_chunks(chunks, detector, profile.counts):
        profile.time_field = profile.time_field or scored.chunk.decoded.time_field
        profile.has_times |= bool((scored.batch.times != NO_TIME).any())
        _collect_text_codes(scored.batch, text_codes)
    if not profile.counts.input_rows:
        raise InputError("the input holds no records to sample")
    profile.counts.check_dead_letter_share()
    profile.keys = detector.keys()
    statuses = list(map(detector.get_status, profile.keys[:_MAX_EXAMINED_KEYS]))
    kind_counts = Counter((entry.name, entry.kind) for status in statuses for entry in status.fields)
    profile.field_kinds = dict(sorted({name: kind for (name, kind), _ in kind_counts.most_common()[::-1]}.items()))
    cardinalities = Counter({name: len(codes) for name, codes in sorted(text_codes.items())}).most_common()
    max_key_count = profile.counts.input_rows / _MIN_ROWS_PER_KEY
    profile.key_candidates = {name: count for name, count in cardinalities if 1 < count <= max_key_count}
    profile.bytes_per_key = _measure_key_size(settings, max(1, round(kind_counts.total() / len(statuses))))
    return profile


def _collect_text_codes(batch: Batch, text_codes: dict[str, set[float]]) -> None:
    is_text = np.array([column.kind == Kind.TEXT for column in batch.columns], bool)[batch.cell_columns]
    is_text &= ~np.isnan(batch.cell_values)
    for index, code in set(zip(batch.cell_columns[is_text].tolist(), batch.cell_values[is_text].tolist(), strict=True)):
        text_codes.setdefault(batch.columns[index].name, set()).add(code)


def _measure_key_size(settings: ScanSettings, field_count: int) -> int:
    """Uses a synthetic key, because the sample's keys may have too few records to reach their full size."""
    detector = Detector.from_settings(settings)
    detector.process(np.random.default_rng(0).normal(size=(WARM_UP_RECORDS, field_count)))
    return detector.count_keys().bytes

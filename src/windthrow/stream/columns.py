"""Converts a batch's columns to `COLUMN` records, with the hints that their names give."""

import re
from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from windthrow.stream.batch import Column, Kind
from windthrow.stream.kernels.config import COLUMN
from windthrow.stream.state.key_table import hash_text
from windthrow.stream.state.layout import Hint, Role

_WORD_PATTERN = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_HINT_BY_SUFFIX = {
    **dict.fromkeys(("id", "uid", "uuid", "guid", "pid", "seq", "seqno"), Hint.IDENTIFIER),
    **dict.fromkeys(("ts", "at", "time", "timestamp", "date", "datetime", "epoch"), Hint.TIMESTAMP),
    "total": Hint.TOTAL,
}
_TIME_UNITS = frozenset(("s", "ms", "us", "ns", "sec", "seconds", "millis", "micros", "nano", "nanos", "unix", "utc"))
_ROLES = {Kind.GAUGE: Role.GAUGE, Kind.COUNTER: Role.COUNTER}


@lru_cache(maxsize=1 << 16)
def hash_field_name(name: str) -> int:
    return hash_text(name)


@lru_cache(maxsize=1 << 16)
def _infer_hint(name: str) -> Hint:
    words = [word.lower() for word in _WORD_PATTERN.findall(name)]
    stem = next((word for word in reversed(words) if word not in _TIME_UNITS), "")
    if _HINT_BY_SUFFIX.get(stem) == Hint.TIMESTAMP:
        return Hint.TIMESTAMP
    # A name of just `total` is as likely to be an amount of money as a counter.
    return Hint.NONE if words == ["total"] or not words else _HINT_BY_SUFFIX.get(words[-1], Hint.NONE)


def describe_columns(columns: Sequence[Column]) -> np.ndarray:
    ranks = {name: rank for rank, name in enumerate(sorted({column.name for column in columns}))}
    rows = [
        (hash_field_name(name), ranks[name], 0, _ROLES.get(kind, Role.UNDECIDED), _infer_hint(name), kind == Kind.TEXT)
        for name, kind in columns
    ]
    return np.array(rows, COLUMN)

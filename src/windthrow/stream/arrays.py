"""Converts the arguments of `Detector.process` to a `Batch`."""

from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from windthrow.errors import InputError
from windthrow.stream.batch import MAX_FIELDS, NO_TIME, Batch, Column

_NO_KEY: Sequence[str] = ("",)
_NO_TIME = np.array([NO_TIME])


@lru_cache(maxsize=256)
def _create_columns(column_count: int, fields: tuple[str, ...] | None) -> tuple[Column, ...]:
    names = [f"x{index}" for index in range(column_count)] if fields is None else list(map(str, fields))
    if len(names) != column_count or len(set(names)) != column_count:
        raise InputError(f"fields must be {column_count} different names, one for each column of values")
    return tuple(map(Column, names))


def _convert_keys(keys: Any) -> Sequence[str]:
    keys = keys.tolist() if hasattr(keys, "tolist") else list(keys)
    if set(map(type, keys)) <= {str}:
        return keys
    return ["" if key is None else key.decode() if isinstance(key, bytes) else str(key) for key in keys]


def create_batch(
    values: ArrayLike, keys: Any = None, times: ArrayLike | None = None, fields: Sequence[str] | None = None
) -> Batch:
    if fields is None and hasattr(values, "columns"):
        fields = values.columns
    try:
        matrix = np.asarray(values, np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"values must be numbers: {error}") from None
    if matrix.ndim == 1:
        matrix = matrix[:, None]
    if matrix.ndim != 2:
        raise InputError(f"values must have a row for each record and a column for each field, not {matrix.shape}")
    row_count, column_count = matrix.shape
    if column_count > MAX_FIELDS and np.count_nonzero(~np.isnan(matrix), axis=1).max(initial=0) > MAX_FIELDS:
        raise InputError(f"a record may have at most {MAX_FIELDS:,} fields")
    if keys is None or isinstance(keys, str):
        key_texts, key_index = _NO_KEY if keys is None else (keys,), np.zeros(row_count, np.int32)
    else:
        key_texts = _convert_keys(keys)
        key_index = np.arange(len(key_texts), dtype=np.int32)
    if times is None:
        microseconds = _NO_TIME.repeat(row_count)
    elif np.asarray(times).dtype.kind in "iuf":
        raise InputError("times must be datetime64, since a bare number has no unit")
    else:
        microseconds = np.ascontiguousarray(times, "datetime64[us]").view(np.int64)
    if len(key_index) != row_count or microseconds.shape != (row_count,):
        raise InputError(f"keys and times must each have an entry for each of the {row_count} rows of values")
    columns = _create_columns(column_count, None if fields is None else tuple(fields))
    return Batch.from_matrix(matrix, columns, key_texts, key_index, microseconds)

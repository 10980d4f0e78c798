"""Checks a `Batch` before the kernels, which do not check bounds, index with its arrays."""

import numpy as np

from windthrow.errors import InputError
from windthrow.jit.decorators import no_alloc_kernel
from windthrow.stream.batch import Batch

_NO_START_TIMES = np.empty(0, np.int64)
_INDEX_ERRORS = (
    "batch.key_index must hold indices of batch.keys",
    "batch.cell_columns must hold indices of batch.columns",
    "batch.starts must ascend, from at least 0 to at most the number of cells",
)


@no_alloc_kernel
def _are_indices_valid(indices: np.ndarray, count: int) -> bool:
    is_valid = True
    for position in range(len(indices)):
        is_valid &= (indices[position] >= 0) & (indices[position] < count)
    return is_valid


@no_alloc_kernel
def _find_index_error(
    keys: np.ndarray, key_count: int, cells: np.ndarray, column_count: int, starts: np.ndarray
) -> int:
    """Return an index into `_INDEX_ERRORS`, or -1."""
    if not _are_indices_valid(keys, key_count):
        return 0
    if not _are_indices_valid(cells, column_count):
        return 1
    is_ascending = starts[0] >= 0 and starts[-1] <= len(cells)
    for row in range(len(keys)):
        is_ascending &= starts[row] <= starts[row + 1]
    return -1 if is_ascending else 2


def _convert_array(batch: Batch, name: str, dtype: type, length: int | None = None) -> np.ndarray:
    array = np.asarray(getattr(batch, name))
    if array.ndim != 1 or (length is not None and len(array) != length):
        raise InputError(f"batch.{name} must have shape ({'n' if length is None else length},), not {array.shape}")
    if dtype is np.float64 and array.dtype == dtype and array.flags.carray:
        return array
    try:
        return array.astype(dtype, casting="same_value")
    except TypeError, ValueError:
        raise InputError(f"the values of batch.{name}, of dtype {array.dtype}, do not fit {np.dtype(dtype)}") from None


def validate_batch(batch: Batch, key_count: int, column_count: int) -> tuple[np.ndarray, ...]:
    """Return `key_index`, `times`, `start_times`, `starts`, `cell_columns` and `cell_values` for the kernels.

    The integers are copied, since another thread or a plug-in could modify the originals after the check.
    """
    keys, columns = _convert_array(batch, "key_index", np.int32), _convert_array(batch, "cell_columns", np.int32)
    size = len(keys)
    times, starts = _convert_array(batch, "times", np.int64, size), _convert_array(batch, "starts", np.int64, size + 1)
    start_times = _NO_START_TIMES if batch.start_times is None else _convert_array(batch, "start_times", np.int64, size)
    values = _convert_array(batch, "cell_values", np.float64, len(columns))
    if (error := _find_index_error(keys, key_count, columns, column_count, starts)) >= 0:
        raise InputError(_INDEX_ERRORS[error])
    return keys, times, start_times, starts, columns, values


def unpack_dense_batch(batch: Batch) -> tuple[np.ndarray, ...]:
    """`validate_batch` without its cost, for a batch that this package built with `from_matrix` and has not exposed."""
    # A read-only array would compile all kernels again.
    times = batch.times if batch.times.flags.carray else batch.times.copy()
    values = batch.cell_values if batch.cell_values.flags.carray else batch.cell_values.copy()
    return batch.key_index, times, _NO_START_TIMES, batch.starts.copy(), batch.cell_columns.copy(), values

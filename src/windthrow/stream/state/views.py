"""NumPy views of a key's block, for Python code. The kernels use `accessors`."""

import numpy as np
from numpy.typing import DTypeLike, NDArray

from windthrow.stream.state.layout import FIELD, FIELDS, KEY, TRUST, WINDOW


def view_header(block: NDArray[np.uint8]) -> np.void:
    return np.frombuffer(block, KEY, 1)[0]


def view_region(block: NDArray[np.uint8], region: int, dtype: DTypeLike, *shape: int) -> np.ndarray:
    return np.ndarray(shape, dtype, block, int(view_header(block)["offsets"][region]))


def view_fields(block: NDArray[np.uint8]) -> np.ndarray:
    return view_region(block, FIELDS, FIELD, view_header(block)["field_count"])


def get_field_capacity(key: np.void) -> int:
    """The number of fields that the block has room for. It exceeds `field_count` if a record repeated a new field."""
    return (int(key["offsets"][FIELDS + 1]) - int(key["offsets"][FIELDS])) // FIELD.itemsize


def copy_window(block: NDArray[np.uint8], config: np.void) -> tuple[NDArray[np.float64], NDArray[np.bool_]]:
    """Return each field's signals in the window, oldest first, and each record's trust flag."""
    key, length, shingle = view_header(block), config["window"], config["shingle"]
    if not key["stored_count"]:
        return np.empty((key["field_count"], 0)), np.empty(0, np.bool_)
    order = np.arange(max(key["stored_count"] - length, 0), key["stored_count"]) % length
    signals = view_region(block, WINDOW, np.float64, key["field_count"] * shingle, length)[::shingle]
    return signals[:, order], view_region(block, TRUST, np.bool_, length)[order]

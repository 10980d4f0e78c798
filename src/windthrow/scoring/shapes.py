"""Kernels check no bounds, so Python callers check the shapes of any arrays that a user could have replaced."""

import numpy as np

from windthrow.errors import InputError


def check_shape(name: str, array: np.ndarray, *expected: int) -> None:
    if array.shape != expected:
        raise InputError(f"{name} has shape {array.shape}, but the model requires {expected}")

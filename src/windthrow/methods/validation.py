"""Checks and conversions of estimator parameters and labels."""

from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import numpy as np
from sklearn.utils import check_random_state

from windthrow.errors import InputError, SettingsError

Seed = int | np.random.RandomState | None


def check_parameter(estimator: Any, name: str, is_valid: bool, expected: str) -> None:
    if not is_valid:
        raise SettingsError(f"{type(estimator).__name__}: {name} must be {expected}, not {getattr(estimator, name)!r}")


def check_integer(estimator: Any, *names: str, minimum: int = 1) -> None:
    for name in names:
        is_valid = isinstance(value := getattr(estimator, name), Integral) and int(value) >= minimum
        check_parameter(estimator, name, is_valid, f"an integer of at least {minimum}")


def check_positive(estimator: Any, *names: str, maximum: float = np.inf) -> None:
    for name in names:
        is_valid = isinstance(value := getattr(estimator, name), Real) and 0 < float(value) <= maximum
        check_parameter(estimator, name, is_valid, f"above 0 and at most {maximum}")


def check_choice(estimator: Any, name: str, choices: Sequence[Any]) -> None:
    check_parameter(estimator, name, getattr(estimator, name) in choices, "one of " + ", ".join(map(repr, choices)))


def check_labels(y: Any, row_count: int) -> np.ndarray:
    if (labels := np.asarray(y).ravel()).size != row_count:
        raise InputError(f"y has {labels.size} labels, but X has {row_count} rows")
    return labels


def resolve_seed(random_state: Seed) -> int:
    """Return a seed below 2**32, which the kernels, NumPy and scikit-learn all accept."""
    if isinstance(random_state, int | np.integer):
        return int(random_state) % 2**32
    return int(check_random_state(random_state).randint(2**32, dtype=np.int64))

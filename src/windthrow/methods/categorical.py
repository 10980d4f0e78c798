"""Ordinal encoding of text columns: a category becomes its index in a list."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from windthrow.errors import InputError

Categories = dict[int, list[str]]
"""The categories of each categorical column, by column index."""


def learn_categories(table: Any, declared: Mapping[Any, Sequence[Any]] | None) -> Categories:
    """Return the `declared` categories, and the values of every other text column in descending order of frequency."""
    names, categories = list(getattr(table, "columns", ())), {}
    for column, values in (declared or {}).items():
        if column not in names and not isinstance(column, int):
            raise InputError(f"categories are declared for {column!r}, which is not a column")
        categories[names.index(column) if column in names else column] = list(map(_format_category, values))
    columns = _extract_columns(table, bool(categories))
    for index in categories:
        if not 0 <= index < len(columns):
            raise InputError(f"categories are declared for column {index}, but there are {len(columns)} columns")
    for index, column in enumerate(columns):
        if index not in categories and _is_text(column):
            counts = Counter(_format_category(value) for value in column if not is_missing(value))
            categories[index] = sorted(counts, key=lambda label: (-counts[label], label))
    return categories


def encode_table(table: Any, categories: Categories) -> Any:
    """Return a float matrix with NaN for missing values, or a numeric `table` unchanged. Unseen categories go last."""
    if not (columns := _extract_columns(table, bool(categories))):
        return table
    matrix = np.empty((len(columns[0]), len(columns)))
    for index, column in enumerate(columns):
        if index in categories:
            codes, unseen = {label: code for code, label in enumerate(categories[index])}, len(categories[index])
            matrix[:, index] = [np.nan if is_missing(x) else codes.get(_format_category(x), unseen) for x in column]
        elif column.dtype.kind in "biuf":
            matrix[:, index] = column
        else:
            try:
                matrix[:, index] = [np.nan if is_missing(value) else float(value) for value in column]
            except ValueError as error:
                raise InputError(f"column {index} was numeric in the training set: {error}") from None
    return matrix


def _extract_columns(table: Any, include_numeric: bool) -> list[np.ndarray]:
    """Return no columns if `table` is not two-dimensional, or if it is all numeric and `include_numeric` is false."""
    if hasattr(table, "columns"):
        is_pandas = hasattr(table, "iloc")  # its column names may repeat
        columns = [np.asarray(table.iloc[:, i] if is_pandas else table[name]) for i, name in enumerate(table.columns)]
    else:
        if (matrix := np.asarray(table)).dtype.kind in "US":  # NumPy has converted numbers and NaN to text too
            matrix = np.asarray(table, object)
        columns = list(matrix.T) if matrix.ndim == 2 and (include_numeric or matrix.dtype.kind in "OMm") else []
    for index, column in enumerate(columns):
        if column.ndim != 1:
            raise InputError(f"column {index} is nested; unnest it into scalar columns")
        if column.dtype.kind in "Mm":
            raise InputError(f"column {index} has the time dtype {column.dtype}; drop it, or convert it to numbers")
    return columns if include_numeric or any(column.dtype.kind in "OUS" for column in columns) else []


def _is_text(column: np.ndarray) -> bool:
    try:
        for value in column if column.dtype.kind in "OUS" else ():
            if isinstance(value, str) and value.strip():
                float(value)
    except ValueError:
        return True
    return False


def is_missing(value: Any) -> bool:
    if isinstance(value, str):
        return not value.strip()
    # pandas' NA, like NaN, is not equal to itself.
    return value is None or ((value == value) is not True and (value == value) is not np.True_)


def _format_category(value: Any) -> str:
    """Categories are compared as text, with 2.0 as "2": a missing value converts an integer column to floats."""
    return str(int(value)) if isinstance(value, float | np.floating) and value.is_integer() else str(value)

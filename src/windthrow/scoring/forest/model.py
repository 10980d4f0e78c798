"""An isolation forest over a float64 matrix, in which NaN is a missing value."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from typing import Self

import numpy as np
from numpy import ndarray

from windthrow.errors import InputError
from windthrow.jit.decorators import kernel, no_alloc_kernel
from windthrow.scoring.forest import traversal
from windthrow.scoring.forest.growth import grow_forest
from windthrow.scoring.forest.normalisation import fit_scaling, normalise_rows
from windthrow.scoring.forest.sweep import list_splits, sweep_axis_forest, sweep_extended_forest
from windthrow.scoring.shapes import check_shape

MAX_SAMPLE_SIZE = 2**24
"""Rows per tree. Beyond this, one complete tree takes gigabytes."""

# Path lengths are multiples of this, so their sums are exact and do not depend on the batch size.
_LENGTH_RESOLUTION = 2.0**-15
# A traversal is faster outside these limits: a sweep has a set-up cost, visits every split and ranks every feature.
_MIN_AXIS_SWEEP_ROWS, _MIN_EXTENDED_SWEEP_ROWS, _MAX_SWEEP_DEPTH, _MAX_SWEEP_FEATURES = 600, 48, 10, 100


@dataclass(frozen=True, eq=False)
class Forest:
    """The arrays that `traversal` and `normalisation` describe. Construction validates them and sets them read-only."""

    features: ndarray
    weights: ndarray
    cuts: ndarray
    lengths: ndarray
    midpoints: ndarray
    """For each entry of `features`, the midpoint of its bounds in that node, which replaces a missing value."""
    scaling: ndarray
    tree_count: int
    sample_size: int

    def __post_init__(self) -> None:
        if not (self.tree_count >= 1 and 1 <= self.sample_size <= MAX_SAMPLE_SIZE):
            raise InputError(f"a forest cannot have {self.tree_count} trees of {self.sample_size} rows")
        node_count, feature_count = self.tree_count << self.depth, self.scaling.size // 2
        term_count = max(self.features.size // node_count, 1)
        for name, dtype, *shape in (
            ("features", np.uint16, node_count * term_count),
            ("weights", np.float32, node_count * term_count if term_count > 1 else 0),
            ("cuts", np.float32, node_count),
            ("lengths", np.float32, node_count),
            ("midpoints", np.float32, node_count * term_count),
            ("scaling", np.float64, 2, feature_count),
        ):
            check_shape(name, array := getattr(self, name), *shape)
            if array.dtype != dtype:
                raise InputError(f"{name} has dtype {array.dtype}, but the model requires {np.dtype(dtype)}")
            array.flags.writeable = False
        if self.features.max() >= feature_count:
            raise InputError(f"a split uses feature {self.features.max()}, but there are {feature_count} features")

    def __reduce__(self) -> tuple:
        """Copies and pickles go through the constructor, so they too are validated and read-only."""
        return type(self), tuple(vars(self).values())

    @classmethod
    def fit(cls, data: ndarray, tree_count: int, sample_size: int, extension_level: int, seed: int) -> Self:
        depth, scaling = (sample_size - 1).bit_length(), fit_scaling(data)
        node_count, entry_count = tree_count << depth, (tree_count << depth) * (extension_level + 1)
        features, midpoints = np.zeros(entry_count, np.uint16), np.zeros(entry_count, np.float32)
        weights, cuts = np.zeros(entry_count if extension_level else 0, np.float32), np.full(node_count, np.inf, "f4")
        arrays = features, weights, cuts, np.zeros_like(cuts), midpoints
        grow_forest(arrays, tree_count, depth, data, scaling, _compute_leaf_lengths(sample_size), np.uint64(seed))
        return cls(*arrays, scaling, tree_count, sample_size)

    @property
    def depth(self) -> int:
        return (self.sample_size - 1).bit_length()

    def score_rows(self, data: ndarray) -> ndarray:
        """Return 2^(-E[h] / c(psi)): near 1 for anomalies, and at most 0.5 for normal rows."""
        if self.sample_size == 1:
            return np.full(len(data), 0.5)
        expected_total = self.tree_count * _compute_leaf_lengths(self.sample_size)[-1]
        return np.exp2(self.sum_path_lengths(data) / -expected_total)

    def sum_path_lengths(self, data: ndarray) -> ndarray:
        check_shape("X", data, len(data), self.scaling.shape[1])
        rows = np.empty(data.shape, np.float32)
        if not normalise_rows(np.ascontiguousarray(data, np.float64), self.scaling, np.empty(0, np.uint32), rows):
            return self._sum_complete_rows(rows)
        incomplete, totals = np.isnan(rows).any(axis=1), np.empty(len(rows))
        totals[~incomplete] = self._sum_complete_rows(rows[~incomplete])
        totals[incomplete] = self._run_traversal(_traverse_with_missing, rows[incomplete])
        return totals

    def locate_splits(self) -> tuple[ndarray, ndarray]:
        """Return the tree index and the level of every split."""
        nodes = np.flatnonzero(self.cuts < np.inf)
        levels = np.frexp(nodes // self.tree_count)[1] - 1
        return (nodes >> levels) - self.tree_count, levels

    def _sum_complete_rows(self, rows: ndarray) -> ndarray:
        extended, node_count = self.weights.size > 0, self.cuts.size
        is_small = len(rows) < (_MIN_EXTENDED_SWEEP_ROWS if extended else _MIN_AXIS_SWEEP_ROWS)
        if is_small or self.depth > _MAX_SWEEP_DEPTH or (not extended and rows.shape[1] > _MAX_SWEEP_FEATURES):
            return self._run_traversal(_traverse_extended_forest if extended else _traverse_axis_forest, rows)
        splits, lengths = list_splits(self.cuts, self.tree_count, self.depth), self.lengths.reshape(self.tree_count, -1)
        if not extended:
            return sweep_axis_forest(splits, self.features, self.cuts, lengths, rows)
        planes = self.features.reshape(node_count, -1), self.weights.reshape(node_count, -1), self.cuts
        return sweep_extended_forest(splits, planes, lengths, rows)

    def _run_traversal(self, traverse: Callable[..., None], rows: ndarray) -> ndarray:
        arrays, totals = (self.features, self.weights, self.cuts, self.lengths, self.midpoints), np.empty(len(rows))
        traverse(arrays, self.tree_count, self.depth, rows, totals)
        return totals


@lru_cache(maxsize=8)
@kernel
def _compute_leaf_lengths(sample_size: int) -> ndarray:
    lengths = np.empty(sample_size + 1)
    for size in range(lengths.size):
        lengths[size] = np.rint(traversal.compute_average_path_length(size) / _LENGTH_RESOLUTION) * _LENGTH_RESOLUTION
    return lengths


@no_alloc_kernel
def _traverse_axis_forest(arrays: tuple, tree_count: int, depth: int, rows: ndarray, out: ndarray) -> None:
    features, cuts, lengths = arrays[0], arrays[2], arrays[3]
    for row in range(len(rows)):
        out[row] = traversal.compute_axis_path_length(features, cuts, lengths, tree_count, depth, rows[row])


@no_alloc_kernel
def _traverse_extended_forest(arrays: tuple, tree_count: int, depth: int, rows: ndarray, out: ndarray) -> None:
    features, weights, cuts, lengths, _ = arrays
    for i in range(len(rows)):
        out[i] = traversal.compute_extended_path_length(features, weights, cuts, lengths, tree_count, depth, rows[i])


@no_alloc_kernel
def _traverse_with_missing(arrays: tuple, tree_count: int, depth: int, rows: ndarray, out: ndarray) -> None:
    features, weights, cuts, lengths, midpoints = arrays
    term_count = features.size // cuts.size
    for row in range(len(rows)):
        total = 0.0
        for root in range(tree_count, 2 * tree_count):
            node = root
            for _ in range(depth):
                projection = np.float32(0)
                for term in range(term_count):
                    index = np.uint64(node * term_count + term)
                    value = midpoints[index] if np.isnan(rows[row, features[index]]) else rows[row, features[index]]
                    projection += weights[index] * value if weights.size else value
                node = 2 * node + (projection > cuts[np.uint64(node)])
            total += lengths[node - cuts.size]
        out[row] = total

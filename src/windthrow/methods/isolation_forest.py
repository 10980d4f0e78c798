"""The isolation forest, axis-parallel or extended, as a scikit-learn estimator."""

from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass
from numbers import Integral
from os import PathLike
from typing import Any, Literal, Self

import numpy as np

from windthrow.errors import InputError, StateError
from windthrow.methods.base import OutlierDetector, compute_threshold
from windthrow.methods.forest_file import SavedForest, read_forest, write_forest
from windthrow.methods.validation import (
    Seed,
    check_choice,
    check_integer,
    check_labels,
    check_parameter,
    check_positive,
    resolve_seed,
)
from windthrow.scoring.forest.model import MAX_SAMPLE_SIZE, Forest
from windthrow.scoring.forest.traversal import MAX_FEATURES

# The score of a row whose mean path length is the average for the sample size.
_DEFAULT_THRESHOLD = 0.5
_DEFAULT_SAMPLE_SIZE = 256
# Complete trees take 10 bytes per term of each node, so this is about 10 GB, which indicates a configuration error.
_MAX_TERMS = 2**30


@dataclass(eq=False, repr=False)
class IsolationForest(OutlierDetector):
    """Scores a row by the number of random splits that isolate it (Liu, Ting and Zhou 2008; Hariri et al. 2019).

    Args:
        n_estimators: The number of trees.
        max_samples: The rows per tree: a count, a fraction, or "auto" for 256; at most the number of training rows.
        extension_level: A split combines `extension_level + 1` features. 0 is axis-parallel, and d - 1 or "full" is
            fully extended. Extended splits depend on the features' units, so standardise them first.
        random_state: The random seed.
        contamination: The fraction of training rows to classify as outliers, or "auto" to use `threshold`.
        threshold: The anomaly score above which a row is an outlier; 0.5 by default.
        categories: Each categorical column's values in order, by column name or index. Text columns need no entry.
        baseline_classes: The labels in `y` of the rows to train on. By default `y` is ignored.
        baseline_policy: Whether rows of other classes make `fit` fail ("reject") or are dropped ("filter").

    >>> rows = np.random.default_rng(0).normal(size=(500, 2))
    >>> forest, new_rows = IsolationForest(random_state=0).fit(rows), [[0.1, -0.2], [6.0, 6.0]]
    >>> forest.predict(new_rows)
    array([ 1, -1])
    >>> forest.decision_function(new_rows) < 0
    array([False,  True])
    >>> forest.summary().splitlines()[0]
    'Isolation forest of 100 trees, each on 256 rows'
    >>> from tempfile import TemporaryDirectory
    >>> with TemporaryDirectory() as directory:
    ...     forest.save(f"{directory}/forest.npz")
    ...     loaded = IsolationForest.load(f"{directory}/forest.npz")
    >>> loaded.score_samples(new_rows) == forest.score_samples(new_rows)
    array([ True,  True])
    """

    n_estimators: int = 100
    max_samples: int | float | Literal["auto"] = _DEFAULT_SAMPLE_SIZE
    extension_level: int | Literal["full"] = 0
    random_state: Seed = None
    _: KW_ONLY
    contamination: float | Literal["auto"] = "auto"
    threshold: float | None = None
    categories: Mapping[Any, Sequence[Any]] | None = None
    baseline_classes: Sequence[Any] | None = None
    baseline_policy: Literal["reject", "filter"] = "reject"

    def _fit_model(self, data: np.ndarray, y: Any) -> float:
        check_integer(self, "n_estimators")
        if self.contamination != "auto":
            check_positive(self, "contamination", maximum=0.5)
            check_parameter(self, "threshold", self.threshold is None, "None when contamination is given")
        elif self.threshold is not None:
            check_positive(self, "threshold", maximum=1)
        data, tree_count = self._select_baseline(data, y), int(self.n_estimators)
        size, level = self._resolve_sample_size(len(data)), self._resolve_extension_level(data.shape[1])
        is_valid = size <= MAX_SAMPLE_SIZE and tree_count * size * (level + 1) <= _MAX_TERMS
        check_parameter(self, "max_samples", is_valid, f"smaller for {tree_count} trees at extension level {level}")
        self.forest_ = Forest.fit(data, tree_count, size, level, resolve_seed(self.random_state))
        self.max_samples_ = size
        if self.contamination != "auto":
            return compute_threshold(self._score_rows(data), self.contamination)
        return _DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    def _score_rows(self, data: np.ndarray) -> np.ndarray:
        return self.forest_.score_rows(data)

    def _select_baseline(self, data: np.ndarray, y: Any) -> np.ndarray:
        check_choice(self, "baseline_policy", ("reject", "filter"))
        if self.baseline_classes is None:
            return data
        if y is None:
            raise InputError("baseline_classes requires each row's class: call fit(X, y)")
        labels = check_labels(y, len(data))
        in_baseline = np.isin(labels.astype(object), np.array(self.baseline_classes, object))
        if not in_baseline.any():
            raise InputError(f"no training row has a label in baseline_classes={self.baseline_classes!r}")
        if self.baseline_policy == "reject" and not in_baseline.all():
            row = int(in_baseline.argmin())
            raise InputError(
                f"row {row} is of class {labels.tolist()[row]!r}, which is not in baseline_classes; "
                "baseline_policy='filter' drops such rows"
            )
        return data[in_baseline]

    def _resolve_sample_size(self, row_count: int) -> int:
        if self.max_samples == "auto":
            return min(_DEFAULT_SAMPLE_SIZE, row_count)
        if isinstance(self.max_samples, Integral):
            check_integer(self, "max_samples")
            return min(int(self.max_samples), row_count)
        check_positive(self, "max_samples", maximum=1)
        return max(int(self.max_samples * row_count), 1)

    def _resolve_extension_level(self, feature_count: int) -> int:
        if feature_count > MAX_FEATURES:
            raise InputError(f"a forest supports at most {MAX_FEATURES:,} features, but X has {feature_count:,}")
        if self.extension_level == "full":
            return feature_count - 1
        check_integer(self, "extension_level", minimum=0)
        expected = f"at most {feature_count - 1} for {feature_count} feature(s)"
        check_parameter(self, "extension_level", self.extension_level < feature_count, expected)
        return int(self.extension_level)

    def summary(self) -> str:
        """Return a text summary of the fitted forest, with the depths and node counts of its trees."""
        self._check_fitted()
        forest = self.forest_
        trees, levels = forest.locate_splits()
        nodes, depths = 2 * np.bincount(trees, minlength=forest.tree_count) + 1, np.zeros(forest.tree_count, int)
        np.maximum.at(depths, trees, levels + 1)
        return (
            f"Isolation forest of {forest.tree_count} trees, each on {forest.sample_size} rows\n"
            f"  features:   {self.n_features_in_} ({len(self.categories_)} categorical)\n"
            f"  extension:  level {forest.features.size // forest.cuts.size - 1}\n"
            f"  depth:      {depths.min()} to {depths.max()}, mean {depths.mean():.1f}\n"
            f"  nodes:      {nodes.min()} to {nodes.max()} a tree, mean {nodes.mean():.1f}, {nodes.sum():,} in all\n"
            f"  outliers:   score above {-self.offset_:.4f}"
        )

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fitted forest atomically to `path`, as plain arrays and JSON. Nothing is pickled."""
        self._check_fitted()
        parameters = self.get_params()
        if isinstance(self.random_state, np.random.RandomState):
            parameters["random_state"] = None
        if self.categories:  # stored as pairs, because JSON would convert a column index to text
            parameters["categories"] = [(column, list(values)) for column, values in self.categories.items()]
        names = list(self.feature_names_in_) if hasattr(self, "feature_names_in_") else None
        write_forest(path, SavedForest(self.forest_, parameters, self.offset_, self.categories_, names))

    @classmethod
    def load(cls, path: str | PathLike[str]) -> Self:
        """Return the forest that `save` wrote to `path`. Raise `StateError` if it is damaged or of a later version."""
        saved = read_forest(path)
        try:
            declared = saved.parameters.pop("categories")
            model = cls(**saved.parameters, categories=declared and dict(declared))
        except (KeyError, TypeError, ValueError) as error:
            raise StateError(f"{path} has damaged parameters: {error}") from None
        model.forest_, model.offset_, model.categories_ = saved.forest, saved.offset, saved.categories
        model.max_samples_, model.n_features_in_ = saved.forest.sample_size, saved.forest.scaling.shape[1]
        if saved.feature_names is not None:
            model.feature_names_in_ = np.array(saved.feature_names, object)
        return model

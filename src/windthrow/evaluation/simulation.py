"""The simulation study of methods I to X on replicated mixtures of inliers and outliers."""

import zlib
from collections.abc import Callable
from operator import methodcaller
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context

from windthrow.methods.metrics import METRIC_NAMES, compute_metrics
from windthrow.methods.registry import METHODS, ROMAN_NUMERALS
from windthrow.methods.univariate.pairs import PairDetector

SCENARIOS: dict[str, tuple[tuple[str, float], tuple[str, float]]] = {
    "A1": (("normal", 10), ("normal", 2)),
    "A2": (("normal", 0), ("normal", 5)),
    "A3": (("normal", 0), ("normal", 1)),
    "B1": (("normal", 10), ("exponential", 5)),
    "B2": (("normal", 0), ("standard_t", 3)),
    "B3": (("exponential", 1), ("standard_t", 3)),
}
"""The distributions of inliers and outliers: a method of NumPy's `Generator`, and its first parameter."""


class Case(NamedTuple):
    scenario: str
    size: int
    share: float

    def __str__(self) -> str:
        return f"{self.scenario}, n = {self.size:,}, {self.share * 100:g}% outliers"


def create_methods(tested: str) -> dict[str, Any]:
    """Return unfitted methods I to X by name. `tested` selects the rows that II and III test: "all" or "minority"."""
    methods = {name: METHODS[name]() for name in ROMAN_NUMERALS}
    methods["polynomial_band"].tested = methods["conformal_majority"].tested = tested
    return methods


def run_case(
    case: Case, replication_count: int, seed: int, tested: str, on_step: Callable = lambda: None
) -> np.ndarray:
    """Return an array of shape (replications, methods, metrics), with NaN for an undefined metric."""
    methods, results = create_methods(tested), np.empty((replication_count, len(ROMAN_NUMERALS), len(METRIC_NAMES)))
    draw_inliers, draw_outliers = (methodcaller(*arguments, size=case.size) for arguments in SCENARIOS[case.scenario])
    with config_context(assume_finite=True, skip_parameter_validation=True):
        for replication in range(replication_count):
            # Seeded by the case, so that its results do not depend on which other cases run.
            rng = np.random.default_rng([seed, zlib.crc32(str(case).encode()), replication])
            truth = rng.random(case.size) < case.share
            values = np.where(truth, draw_outliers(rng), draw_inliers(rng))
            method_scores = score_with_methods(methods, values[:, None], int(rng.integers(2**32)))
            results[replication] = [compute_metrics(truth, scores) for scores in method_scores]
            on_step()
    return results


def score_with_methods(methods: dict[str, Any], data: np.ndarray, seed: int) -> list[np.ndarray]:
    """Return each method's scores, positive for outliers. The pair detectors share one forest and one clustering."""
    pairs, scores = None, []
    for method in methods.values():
        if hasattr(method, "random_state"):
            method.random_state = seed
        if isinstance(method, PairDetector):
            pairs = pairs or method.split_pairs(data)
            scores.append(method.fit_score_pairs(*pairs))
        else:
            scores.append(-method.fit(data).decision_function(data))
    return scores

"""The methods by the names that settings and commands use."""

from collections.abc import Callable
from functools import partial
from typing import Any

from sklearn.pipeline import make_pipeline

from windthrow import methods

_UNIVARIATE_METHODS = {
    "smaller_cluster": ("I", methods.SmallerCluster),
    "polynomial_band": ("II", methods.PolynomialBand),
    "conformal_majority": ("III", methods.ConformalMajority),
    "conformal_majority_fdr": ("IIIb", methods.ConformalMajorityFDR),
    "gaussian_mixture": ("IV", methods.GaussianMixtureSplit),
    "one_class_pairs": ("V", methods.OneClassPairs),
    "one_class_majority": ("VI", methods.OneClassMajority),
    "logistic_relabel": ("VII", methods.LogisticRelabel),
    "kernel_mixture": ("VIII", methods.KernelMixtureSplit),
    "median_deviation": ("IX", methods.MedianDeviation),
    "quartile_fences": ("X", methods.QuartileFences),
}
ROMAN_NUMERALS = {name: numeral for name, (numeral, _) in _UNIVARIATE_METHODS.items()}
"""The numbering of the paper on one-dimensional features."""

METHODS: dict[str, Callable[[], Any]] = {
    **{name: estimator_class for name, (_, estimator_class) in _UNIVARIATE_METHODS.items()},
    "vd_lod": methods.VdLOD,
    "isolation_forest": partial(methods.IsolationForest, contamination=0.1),
    "pca_extended_forest": lambda: make_pipeline(
        methods.PrincipalComponents(0.95), methods.IsolationForest(extension_level="full", contamination=0.1)
    ),
    "local_outlier_factor": methods.LocalOutliers,
    "neighbour_distance": methods.NeighbourDistance,
}
"""Factories of unfitted detectors. Those without a decision rule of their own flag the top 10% of rows."""


def create_novelty_detector(name: str) -> Any:
    """Create the method `name` for testing new rows against inliers, where an anomaly may lie in any direction."""
    detector = METHODS[name]()
    if hasattr(detector, "tested"):
        detector.tested = "all"
    if isinstance(detector, methods.VdLOD):
        detector.keep_features = 1.0
    return detector

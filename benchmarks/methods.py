"""Each batch estimator's fit and scoring, beside scikit-learn's counterpart where there is one.

python -m benchmarks.methods [NAME ...]
"""

import sys
import warnings
from functools import partial

import numpy as np
from sklearn.decomposition import PCA
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import LocalOutlierFactor, NearestNeighbors
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import RobustScaler, StandardScaler
from sklearn.svm import OneClassSVM

from benchmarks.support.timing import measure_cpu_seconds, print_table
from windthrow import methods
from windthrow.methods.registry import METHODS

FIELD_COUNTS, TRAINING_ROWS, CALL_SIZES = (1, 10, 100), 2_000, (1, 100, 10_000)
ESTIMATORS = METHODS | {
    "ensemble": methods.Ensemble,
    "conformal": methods.ConformalDetector,
    "subspace": methods.Subspace,
    "pca": methods.PrincipalComponents,
    "low_rank": methods.LowRankModel,
}
PEERS = {
    "gaussian_mixture": partial(GaussianMixture, 2, reg_covar=0.01, n_init=2),
    "one_class_pairs": partial(OneClassSVM, nu=0.1),
    "median_deviation": RobustScaler,
    "local_outlier_factor": partial(LocalOutlierFactor, novelty=True),
    "neighbour_distance": NearestNeighbors,
    "pca": lambda: make_pipeline(StandardScaler(), PCA(0.9)),
}


def generate_table(row_count, field_count):
    """Return normal rows, of which 5% are shifted."""
    data = np.random.default_rng(row_count).normal(size=(row_count, field_count))
    data[::20] += 4
    return data


def measure_costs(model, field_count):
    """Return milliseconds to fit, and microseconds per row for each call size."""
    training, test_data = generate_table(TRAINING_ROWS, field_count), generate_table(max(CALL_SIZES), field_count)
    model.fit(training)
    score = next(
        getattr(model, name)
        for name in ("p_values", "score_samples", "kneighbors", "transform")
        if hasattr(model, name)
    )
    score(test_data[:1000])
    scoring = [
        measure_cpu_seconds(partial(score, test_data[:rows]), 1 if rows > 100 else 10) / rows * 1e6
        for rows in CALL_SIZES
    ]
    return measure_cpu_seconds(partial(model.fit, training), 1) * 1e3, *scoring


def measure_method(name, field_count):
    own_costs = [f"{cost:,.{2 if cost < 10 else 0}f}" for cost in measure_costs(ESTIMATORS[name](), field_count)]
    if name not in PEERS:
        return [name, field_count, *own_costs]
    peer_costs = (f"{cost:,.{2 if cost < 10 else 0}f}" for cost in measure_costs(PEERS[name](), field_count))
    return [name, field_count, *map("{} ({})".format, own_costs, peer_costs, strict=True)]


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    header = [
        "Method",
        "Fields",
        f"Fit to {TRAINING_ROWS:,} rows, ms",
        *(f"µs a row, {n:,} a call" for n in CALL_SIZES),
    ]
    print_table(
        header,
        [measure_method(name, field_count) for name in sys.argv[1:] or ESTIMATORS for field_count in FIELD_COUNTS],
    )

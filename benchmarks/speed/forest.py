"""Building and scoring 100 trees of 256 rows, beside the peers, through each one's estimator.

python -m benchmarks.speed.forest [--quick]
"""

import sys
from functools import partial
from importlib.util import find_spec

import numpy as np
from coniferest.isoforest import IsolationForest as Coniferest
from sklearn.ensemble import IsolationForest as ScikitLearn

from benchmarks.support.timing import measure_cpu_seconds, print_table
from windthrow import IsolationForest

# Fields, and whether the cuts are hyperplanes through all of them.
FORESTS = [(10, False), (10, True), (1, False), (100, False), (100, True)]
TRAINING_ROWS, CALL_SIZES = (256, 4_096, 100_000), (10_000, 100, 1)


def create_estimators(extension_level):
    """Yield each library's name, estimator and scoring method, Windthrow first."""
    yield "Windthrow", IsolationForest(extension_level=extension_level), "score_samples"
    if not extension_level:
        yield "coniferest", Coniferest(n_jobs=1), "score_samples"
        yield "scikit-learn", ScikitLearn(), "score_samples"
    if find_spec("isotree"):  # optional, since it takes minutes to build
        import isotree

        options = {"coefs": "normal", "standardize_data": False, "missing_action": "fail", "nthreads": 1}
        model = isotree.IsolationForest(ntrees=100, sample_size=256, ndim=extension_level + 1, max_depth=8, **options)
        yield "isotree", model, "predict"


def measure_forest(field_count, is_extended, round_count):
    data = np.random.default_rng(0).normal(size=(max(TRAINING_ROWS), field_count))
    entries = list(create_estimators(field_count - 1 if is_extended else 0))
    best = np.full((len(entries), len(TRAINING_ROWS) + len(CALL_SIZES)), np.inf)
    # The libraries are interleaved, so that a load spike on the machine does not affect only one.
    for _ in range(round_count):
        for index, (_, model, method) in enumerate(entries):
            builds = [measure_cpu_seconds(partial(model.fit, data[:rows])) * 1e3 for rows in TRAINING_ROWS]
            scoring = [
                measure_cpu_seconds(partial(getattr(model, method), data[:rows])) * 1e6 / rows for rows in CALL_SIZES
            ]
            best[index] = np.minimum(best[index], [*builds, *scoring])
    kind = f"{field_count}, {'extended' if is_extended else 'axis-parallel'}"
    for (name, _, _), times in zip(entries, best, strict=True):
        yield kind if name == "Windthrow" else "", name, *(f"{time:.{2 if time < 10 else 0}f}" for time in times)
    if len(entries) > 1:
        yield "", "**Against the fastest**", *(f"**{ratio:.1f}x**" for ratio in best[1:].min(axis=0) / best[0])


def measure_forests(is_quick):
    builds = (f"Build from {rows:,} rows, ms" for rows in TRAINING_ROWS)
    header = ["Fields and cuts", "Library", *builds, *(f"Score {rows:,} a call, µs a row" for rows in CALL_SIZES)]
    return header, [
        row for forest in FORESTS[: 2 if is_quick else None] for row in measure_forest(*forest, 2 if is_quick else 5)
    ]


if __name__ == "__main__":
    print_table(*measure_forests("--quick" in sys.argv))

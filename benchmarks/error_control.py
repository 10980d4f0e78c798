"""Simulations of each error-control mode against its stated level, and of streams with a steady share of outliers.

python -m benchmarks.error_control
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.support.timing import print_table
from windthrow import Detector
from windthrow.stream.arrays import create_batch

SEEDS = range(5)
RECORD_COUNT = 200_000
SETTLED_ROW = 5000  # the calibration set is full by this row, even with split calibration

STREAMS = {
    "normal, 1 field": lambda rng: rng.normal(size=RECORD_COUNT),
    "normal, 10 fields": lambda rng: rng.normal(size=(RECORD_COUNT, 10)),
    "lognormal, 5 fields": lambda rng: rng.lognormal(size=(RECORD_COUNT, 5)),
    "Poisson(1), 2 fields": lambda rng: rng.poisson(1, (RECORD_COUNT, 2)),
    "AR(1) at 0.95": lambda rng: lfilter([1], [1, -0.95], rng.normal(size=RECORD_COUNT)),
}
MODES = {
    "rolling": {},
    "rolling, alpha 0.001": {"alpha": 0.001},
    "split, marginal": {"calibration": "split", "calibration_risk": 0},
    "split, conditional": {"calibration": "split"},
    "budget of 5 a day": {"alert_budget": 5},
}
CONTAMINATED = {
    "two_means": {"labeller": "two_means", "alpha": 0.2, "gap": 0.15, "context": []},
    "baseline": {"alpha": 0.01, "gap": 0.0, "context": []},
}
SCENARIOS = {"A1": (10, 2), "A2": (0, 5)}  # the means of inliers and outliers, both with unit variance


def measure_candidate_ratio(generate_stream, settings):
    times = np.datetime64("2026-01-05", "s") + 60 * np.arange(RECORD_COUNT) if "alert_budget" in settings else None
    runs = [Detector(**settings).process(generate_stream(np.random.default_rng(seed)), times=times) for seed in SEEDS]
    return sum(run.candidate[SETTLED_ROW:].sum() for run in runs) / sum(run.level[SETTLED_ROW:].sum() for run in runs)


def measure_false_discovery_rate(mode, share, count, seed, **settings):
    """Return the false discovery rate among candidates, and the share of outliers that were candidates."""
    rng = np.random.default_rng(seed)
    values, is_outlier = rng.normal(size=(count, 3)), rng.random(count) < share
    values[is_outlier, 0] = rng.uniform(7, 70, is_outlier.sum())
    detector = Detector(error_control=mode, **settings)
    is_candidate = detector.process(values).candidate
    is_false, start = is_candidate & ~is_outlier, 63 + 100 * detector.settings.fdr_block
    if mode == "bh":
        blocks = np.arange(start, count, detector.settings.fdr_block)
        rate = np.mean(np.add.reduceat(is_false, blocks) / np.maximum(np.add.reduceat(is_candidate, blocks), 1))
    else:
        decay_filter = [1], [1, -detector.settings.fdr_decay]
        rate = np.mean((lfilter(*decay_filter, is_false) / np.maximum(lfilter(*decay_filter, is_candidate), 1))[start:])
    return rate, is_candidate[start:][is_outlier[start:]].mean() if share else np.nan


def measure_contaminated_f1(method, scenario, share, seed, count=10_000):
    rng, (inlier, outlier) = np.random.default_rng(seed), SCENARIOS[scenario]
    is_outlier = rng.random(count) < share
    detector = Detector(**CONTAMINATED.get(method, {}))
    if method == "baseline":
        detector.set_baseline([create_batch(rng.normal(inlier, 1, 2000), None, None, None)])
    alert = detector.process(rng.normal(np.where(is_outlier, outlier, inlier))).alert[63:]
    return 2 * (alert & is_outlier[63:]).sum() / (alert.sum() + is_outlier[63:].sum())


def main():
    print_table(
        ["Candidates, observed / nominal", *MODES],
        [
            [name, *(f"{measure_candidate_ratio(generate_stream, settings):.2f}" for settings in MODES.values())]
            for name, generate_stream in STREAMS.items()
        ],
    )
    rates = []
    for mode in ("bh", "lord"):
        for share, size in ((0, 2048), (0.0001, 2048), (0.0001, 20_000), (0.001, 20_000)):
            runs = [
                measure_false_discovery_rate(mode, share, 2 * RECORD_COUNT, seed, calibration_size=size)
                for seed in SEEDS
            ]
            rates.append([mode, f"{share:.2%}", size, *(f"{value:.3f}" for value in np.mean(runs, axis=0))])
    print_table(["Rule, fdr 0.1", "Outliers", "Calibration size", "False discovery rate", "Outliers found"], rates)
    cases = [(scenario, share) for scenario in SCENARIOS for share in (0.05, 0.1)]
    print_table(
        ["Lowest F1 of five seeds", *(f"{scenario}, {share:.0%}" for scenario, share in cases)],
        [
            [method, *(f"{min(measure_contaminated_f1(method, *case, seed) for seed in SEEDS):.3f}" for case in cases)]
            for method in ("defaults", *CONTAMINATED)
        ],
    )


if __name__ == "__main__":
    main()

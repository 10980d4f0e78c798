"""Incidents per key and week on generated healthy series, for several values of `false_incidents_per_week`.

python -m benchmarks.false_incidents
"""

import numpy as np
from scipy.signal import lfilter

from benchmarks.support.timing import print_table
from windthrow import Detector

KEY_COUNT, LEARNING_WEEKS, MEASURED_WEEKS = 40, 3, 5
RATES = 0.002, 0.02, 0.2, 2.0
INTERVAL_MINUTES = 1, 5, 60


def compute_load(minutes):
    """A daily cycle, at 70% on weekends."""
    return (1 + 0.5 * np.sin(2 * np.pi * minutes / 1440)) * np.where(minutes // 1440 % 7 < 5, 1.0, 0.7)


def generate_drift(rng, count):
    return lfilter([np.sqrt(1 - 0.9**2)], [1, -0.9], rng.normal(size=count))


SERIES = {
    "Gaussian noise": lambda rng, minutes: rng.normal(50, 2, len(minutes)),
    "Lognormal latency": lambda rng, minutes: 40 * rng.lognormal(0, 0.5, len(minutes)),
    "Seasonal counts": lambda rng, minutes: rng.poisson(200 * compute_load(minutes)),
    "Seasonal, autocorrelated": lambda rng, minutes: (
        compute_load(minutes) * (1 + 0.05 * generate_drift(rng, len(minutes)))
    ),
}


def measure_rate(generate_series, interval, rate):
    minutes = np.arange(0, (LEARNING_WEEKS + MEASURED_WEEKS) * 10_080, interval)
    times, incident_count = np.datetime64("2026-01-05", "m") + minutes, 0
    for seed in range(KEY_COUNT):
        values = generate_series(np.random.default_rng(seed), minutes)
        events = Detector(false_incidents_per_week=rate).process(values, times=times).events
        incident_count += sum(
            event.status == "opened" and minutes[event.row] >= LEARNING_WEEKS * 10_080 for event in events
        )
    return incident_count / (KEY_COUNT * MEASURED_WEEKS)


if __name__ == "__main__":
    print_table(
        ["Series", "Minutes a sample", *map(str, RATES)],
        [
            [name, interval, *(f"{measure_rate(generate_series, interval, rate):.3f}" for rate in RATES)]
            for name, generate_series in SERIES.items()
            for interval in INTERVAL_MINUTES
        ],
    )

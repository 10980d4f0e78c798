"""The records behind `fleet-v*.xz`. Each file was saved by the first code of its version, and is never written again.

`fleet-scores.json` has the scores that version 1 went on to give.
"""

import numpy as np

from tests.stream.streams import generate_noise, generate_times

SETTINGS = {"window": 128, "trees": 8, "sample_size": 32, "calibration_size": 256, "alert_budget": 3}
SAVED_RECORD_COUNTS = {"new": 10, "settled": 30, "young": 70, "wide": 700, "series": 1100}
SPIKE_ROWS = [80, 85, 90]
"""Row indices among the records after the save."""


def process_records(detector, key, saved):
    """Process the records of `key` before the save if `saved` is true, and otherwise the 100 after it."""
    end = SAVED_RECORD_COUNTS[key]
    values = generate_noise(end + 100, {"wide": 5, "series": 2}.get(key, 1), seed=end)
    if key == "series":
        values[:, 0] += 20 * np.sin(np.arange(end + 100) * 2 * np.pi / 288)
        values[:, 1] = np.cumsum(values[:, 1] + 100)
    if key == "wide":
        values[end - 2 : end, 3] = 30  # two of that day's three alerts
    values[end + np.array(SPIKE_ROWS), 0] += 200
    selection = slice(end) if saved else slice(end, None)
    return detector.process(values[selection], key, generate_times(5, end + 100)[selection])

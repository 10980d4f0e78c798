"""The cost of each batch method and river detector in the stream, and its detection of spikes in one of ten fields.

python -m benchmarks.plugins
"""

import numpy as np

from benchmarks.support.timing import measure_cpu_seconds, print_table
from windthrow import Detector
from windthrow.settings.plugins import BATCH_METHODS, COMPILED_MEMBERS, NOVELTY_METHODS

ROWS, FIELDS, SPIKES, SIGMAS = 6000, 10, 20, 12


def generate_spiked_stream():
    rng = np.random.default_rng(0)
    values, rows = rng.normal(size=(ROWS, FIELDS)), np.linspace(1000, ROWS - 1, SPIKES, dtype=int)
    values[rows, np.arange(SPIKES) % FIELDS] = SIGMAS * rng.choice([-1, 1], SPIKES)
    return values, rows


def run_trial(values, spike_rows, **settings):
    detector, results = Detector(**settings), []
    Detector(**settings).process(values[:200])
    seconds = measure_cpu_seconds(lambda: results.append(detector.process(values).alert), 1)
    detected_count = results[0][spike_rows].sum()
    return f"{seconds / ROWS * 1e6:.0f} µs, {detected_count}, {results[0].sum() - detected_count}"


if __name__ == "__main__":
    stream = generate_spiked_stream()
    lines = [("the defaults", *[run_trial(*stream)] * 3)]
    for name in (*BATCH_METHODS, "river.HalfSpaceTrees", "river.LODA"):
        member = run_trial(*stream, members=[*COMPILED_MEMBERS, name]) if name in NOVELTY_METHODS or "." in name else ""
        labeller = run_trial(*stream, labeller=name) if name in BATCH_METHODS else ""
        lines.append((name, member, labeller, run_trial(*stream, verification=name) if name in NOVELTY_METHODS else ""))
    print_table(
        [f"A record's cost, spikes found of {SPIKES}, false alerts", "Added member", "Labeller", "Verifier"], lines
    )

"""Messages with current timestamps, and keys that need escaping."""

import time

import numpy as np

SPECIAL_KEYS = [
    "<script>alert(1)</script>",
    "a \"quoted\" 'key'\nwith a second line\\",
    '"><img src=x onerror=alert(2)>{{ 7*7 }}\x1b[2J[bold]',
]
ESCAPED_KEYS = [key.replace("\n", "\\n").replace("\x1b", "\\x1b") for key in SPECIAL_KEYS]


def generate_noise(keys, step_count, seed=0, age=0):
    """Bounded noise, which never alerts, with timestamps that end `age` seconds ago."""
    random, end_ms = np.random.default_rng(seed), int((time.time() - age) * 1000)
    return [
        (key, {"cpu": round(random.uniform(40, 50), 2), "load": round(random.uniform(1, 2), 2)}, end_ms + 10 * step)
        for step in range(-step_count, 0)
        for key in keys
    ]


def generate_spikes(*keys, age=0):
    return [(key, {"cpu": 950.0, "load": 1.5}, int((time.time() - age) * 1000)) for key in keys]

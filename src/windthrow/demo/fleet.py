"""A simulated fleet of web servers, with faults injected at known steps."""

from collections.abc import Iterator
from itertools import cycle
from typing import NamedTuple

import numpy as np

HOSTS = [f"web-{number:02}" for number in range(1, 25)]
STEP_SECONDS = 30
# The topic starts with this much history, so that every model is warm before the first fault.
HISTORY_STEPS = 600
# An episode has one fault, and outlasts it by the default `resolve_after`: 40 steps, or 32 without event time.
EPISODE_STEPS = 90
STEPS_BEFORE_FAULT = 10


class Fault(NamedTuple):
    name: str
    field: str | None  # None if the host stops reporting
    shift: float
    step_count: int


FAULTS = [
    Fault("latency spike", "latency_ms", 400, 1),
    Fault("runaway process", "cpu_percent", 45, 8),
    Fault("disk errors", "disk_errors", 3, 2),
    Fault("host goes silent", None, 0, 60),
    Fault("traffic drop", "requests", -700, 6),
    Fault("memory jump", "memory_gb", 5, 10),
]


class Injection(NamedTuple):
    host: str
    fault: Fault
    steps: range


class Fleet:
    def __init__(self, episode_count: int, seed: int = 0) -> None:
        self._rng = np.random.default_rng(seed)
        self.step_count = HISTORY_STEPS + episode_count * EPISODE_STEPS
        starts = range(HISTORY_STEPS + STEPS_BEFORE_FAULT, self.step_count, EPISODE_STEPS)
        hosts = cycle(self._rng.permutation(HOSTS).tolist())
        self.injections = [
            Injection(host, fault, range(start, start + fault.step_count))
            for start, host, fault in zip(starts, hosts, cycle(FAULTS), strict=False)
        ]
        self._scales = self._rng.uniform(0.8, 1.2, len(HOSTS))

    def get_injection(self, step: int) -> Injection | None:
        """The injection of the episode that contains `step`."""
        episode = (step - HISTORY_STEPS) // EPISODE_STEPS
        return self.injections[episode] if 0 <= episode < len(self.injections) else None

    def generate_readings(self, step: int) -> Iterator[tuple[str, dict[str, float]]]:
        injection = self.get_injection(step)
        for host, scale, noise in zip(HOSTS, self._scales, self._rng.normal(size=(len(HOSTS), 4)), strict=True):
            requests = scale * (1000 + 50 * noise[0])
            reading = {
                "requests": requests,
                "cpu_percent": requests / 30 + 1.5 * noise[1],
                "latency_ms": 80 / scale + 6 * noise[2],
                "memory_gb": 9 * scale + 0.2 * noise[3],
                "disk_errors": 0.0,
            }
            if injection and injection.host == host and step in injection.steps:
                if injection.fault.field is None:
                    continue
                reading[injection.fault.field] += injection.fault.shift
            yield host, {name: round(float(value), 2) for name, value in reading.items()}

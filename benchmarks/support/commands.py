"""Runs `windthrow` in a subprocess, and measures its time and memory. Needs Linux."""

import os
import subprocess
import sys
from contextlib import contextmanager
from typing import NamedTuple

# A child's peak memory starts at its parent's, so a small intermediate process starts the command.
LAUNCHER = """import os, subprocess, sys, time
start = time.perf_counter()
_, status, usage = os.wait4(subprocess.Popen(sys.argv[1:], stdout=subprocess.DEVNULL).pid, 0)
print(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, usage.ru_maxrss / 1024)
sys.exit(status != 0)"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    megabytes: float


@contextmanager
def limit_cores(core_count):
    """Limit the processes started in this context to `core_count` cores; None keeps all cores."""
    original_cores = os.sched_getaffinity(0)
    os.sched_setaffinity(0, sorted(original_cores)[:core_count])
    try:
        yield
    finally:
        os.sched_setaffinity(0, original_cores)


def run_command(arguments, cores=None, **environment):
    command = [sys.executable, "-c", LAUNCHER, sys.executable, "-m", "windthrow", *arguments]
    environment |= {"PYTHONDONTWRITEBYTECODE": ""}  # use cached bytecode, as an installed package does
    with limit_cores(cores):
        process = subprocess.run(command, env=os.environ | environment, capture_output=True, text=True)
    assert process.returncode == 0, process.stderr
    return Cost(*map(float, process.stdout.split()))

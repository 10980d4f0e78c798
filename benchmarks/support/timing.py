"""Timing and table formatting for all benchmarks."""

import os
import platform
import time
from pathlib import Path

from llvmlite.binding import get_host_cpu_name
from threadpoolctl import threadpool_limits

# Ten thousand river models would need 12 GB. Having fewer favours river.
MAX_RIVER_KEYS = 2000
# After this many records, a river model has built its trees and filled its first window.
RIVER_WARM_UP_RECORDS = 256


def measure_cpu_seconds(function, repeat_count=3):
    """Return the minimum CPU time of `function()` over `repeat_count` runs, with libraries limited to one thread."""
    durations = []
    with threadpool_limits(1):
        for _ in range(repeat_count):
            start = time.process_time()
            function()
            durations.append(time.process_time() - start)
    return min(durations)


def format_speedup(cost, peer):
    return f"{cost:.2f} ({peer / cost:.1f}x)"


def format_markdown(header, rows):
    return "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))


def print_table(header, rows):
    """Print a Markdown table and a description of the machine."""
    print(f"{format_markdown(header, rows)}\n{describe_machine()}\n", flush=True)


def describe_machine():
    cpu_info = Path("/proc/cpuinfo")
    lines = cpu_info.read_text().splitlines() if cpu_info.exists() else []
    name = next((line.split(":")[1].strip() for line in lines if line.startswith("model name")), platform.machine())
    return f"{os.cpu_count()} cores of {name} ({get_host_cpu_name()}), Python {platform.python_version()}"

"""How long the command takes to start: its help, a small scan, and the very first scan, which compiles the kernels.

python -m benchmarks.speed.startup [--quick]
"""

import sys
import tempfile
from pathlib import Path

from benchmarks.support.commands import run_command
from benchmarks.support.streams import Stream
from benchmarks.support.timing import print_table


def measure_startup(is_quick):
    """Report the median of five runs, and one run with an empty cache. `is_quick` uses three and skips the latter."""

    def measure_median(arguments):
        run_command(arguments)  # fills the caches
        runs = sorted(run_command(arguments) for _ in range(3 if is_quick else 5))
        return runs[len(runs) // 2]

    with tempfile.TemporaryDirectory() as directory:
        path = Path(directory, "small.csv")
        Stream(10, 4, is_series=True).take_records(1000).to_frame().write_csv(path)
        scan_arguments = ["scan", str(path), "--key", "host"]
        costs = {"`--help`": measure_median(["--help"]), "A scan of 1,000 rows of CSV": measure_median(scan_arguments)}
        if not is_quick:
            costs["The same, as the very first run"] = run_command(
                scan_arguments, NUMBA_CACHE_DIR=str(Path(directory, "empty"))
            )
    rows = [
        [name, f"{cost.seconds:.2f}", f"{cost.cpu_seconds:.2f}", f"{cost.megabytes:.0f}"]
        for name, cost in costs.items()
    ]
    return ["Command", "Seconds", "CPU seconds", "Peak MB"], rows


if __name__ == "__main__":
    print_table(*measure_startup("--quick" in sys.argv))

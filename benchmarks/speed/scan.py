"""The cost of a file scan compared with `Detector.process` on the same rows, each from the same warm model.

python -m benchmarks.speed.scan [--quick]
"""

import logging
import os
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager, redirect_stdout
from itertools import product
from multiprocessing import get_context
from pathlib import Path
from typing import NamedTuple

import numpy as np
import polars as pl

import windthrow
from benchmarks.support.commands import limit_cores, run_command
from benchmarks.support.streams import SHAPES, Stream, format_stream_name, process_batches
from benchmarks.support.timing import measure_cpu_seconds, print_table
from windthrow.cli.app import app
from windthrow.inputs.files.frames import get_rows_per_chunk

WRITERS = {"parquet": pl.DataFrame.write_parquet, "csv": pl.DataFrame.write_csv, "jsonl": pl.DataFrame.write_ndjson}
COSTS = ["`Detector.process`", "`windthrow.scan`", "The command"]
ROWS, WIDE_ROWS, LARGE_ROWS = 500_000, 100_000, 10_000_000


class Case(NamedTuple):
    fields: int = 10
    keys: int = 100
    series: bool = False
    has_storms: bool = False
    file: str = "parquet"
    rows: int = ROWS


class Measurement(NamedTuple):
    costs: list[float]
    """Microseconds a row, in the order of `COSTS`."""
    alert_share: float
    arguments: list[str]

    def format_costs(self):
        detector_cost, *scan_costs = self.costs
        return [f"{detector_cost:.2f}", *(f"{cost:.2f} ({cost / detector_cost:.2f})" for cost in scan_costs)]


def measure_case(case, directory):
    path, model, stream = Path(directory, f"input.{case.file}"), Path(directory, "warm.wt"), Stream(*case[:3])
    logging.disable()
    stream.create_warm_detector().save(model)
    records, alert_counts = stream.take_records(case.rows, case.has_storms), []
    WRITERS[case.file](frame := records.to_frame(), path)
    settings = {"model": model} | ({"key": "host"} if records.keys else {})
    arguments = ["scan", str(path), *(f"--{name}={value}" for name, value in settings.items())]

    def run_detector():
        batches = records.iter_batches(get_rows_per_chunk(frame.width))
        process_batches(windthrow.Detector.load(model), batches, alert_counts)

    def run_scan_command():
        with Path(os.devnull).open("w") as null_file, redirect_stdout(null_file):
            app(arguments, standalone_mode=False)

    functions = (
        lambda: windthrow.Detector.load(model),
        run_detector,
        lambda: windthrow.scan(path, **settings),
        run_scan_command,
    )
    # The minimum of two runs, because the first pays for page faults.
    runs = [[measure_cpu_seconds(function, 1) for function in functions] for _ in range(2)]
    load_seconds, *totals = np.min(runs, axis=0)
    costs = [(seconds - load_seconds) / case.rows * 1e6 for seconds in totals]
    return Measurement(costs, alert_counts[0] / case.rows, arguments)


@contextmanager
def start_measurement_process():
    """Yield a function that runs `measure_case` on one core. polars counts its cores once, when it is imported."""
    with tempfile.TemporaryDirectory() as directory, ProcessPoolExecutor(1, get_context("spawn")) as executor:
        with limit_cores(1):
            executor.submit(windthrow.Detector.warm_up_kernels).result()
        yield lambda case: executor.submit(measure_case, case, directory).result()


def measure_shapes(is_quick):
    rows = []
    with start_measurement_process() as measure_case:
        for (fields, keys), series, has_storms in product(
            SHAPES[1:2] if is_quick else SHAPES, (False, True), (False, True)
        ):
            measurement = measure_case(Case(fields, keys, series, has_storms, rows=WIDE_ROWS if fields > 10 else ROWS))
            name = format_stream_name(series, measurement.alert_share if has_storms else None)
            rows.append([fields, f"{keys:,}", name, *measurement.format_costs()])
    return ["Fields", "Keys", "Stream", *COSTS], rows


def measure_files(is_quick):
    """The last three columns cover the whole process: CPU time relative to the detector, memory, and wall time."""
    parquet = [Case(keys=1, rows=LARGE_ROWS), Case(rows=LARGE_ROWS), Case(series=True, rows=LARGE_ROWS)]
    rows = []
    with start_measurement_process() as measure_case:
        for case in [*parquet, *(Case(series=True, file=file, rows=LARGE_ROWS // 5) for file in ("csv", "jsonl"))]:
            case = case._replace(rows=case.rows // 10) if is_quick else case
            measurement = measure_case(case)
            one_core, two_cores = (run_command(measurement.arguments, cores) for cores in (1, 2))
            ratio = one_core.cpu_seconds / case.rows * 1e6 / measurement.costs[0]
            totals = f"{ratio:.2f}", f"{two_cores.megabytes:.0f}", f"{one_core.seconds / two_cores.seconds:.2f}x"
            name = format_stream_name(case.series)
            rows.append([case.file, f"{case.rows:,}", case.keys, name, *measurement.format_costs(), *totals])
    return ["File", "Rows", "Keys", "Stream", *COSTS, "With start-up", "Peak MB", "Two cores against one"], rows


if __name__ == "__main__":
    for measure_table in (measure_shapes, measure_files):
        print_table(*measure_table("--quick" in sys.argv))

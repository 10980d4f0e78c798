"""The cost of monitoring: scrapes and pages with 100,000 keys, the page's share of the loop, and a report."""

import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path
from threading import Thread

import numpy as np

from benchmarks.support.service import measure_usage, send_frames
from benchmarks.support.streams import Stream
from benchmarks.support.timing import measure_cpu_seconds, print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import WorkerProcess
from windthrow import Detector
from windthrow.service.monitoring.key_monitor import KeyMonitor
from windthrow.settings.operations import OperationsSettings
from windthrow.stream.arrays import create_batch

KEYS, WARM_KEYS, FIELDS = 100_000, 2000, 3
PATHS = {"A scrape": "/metrics", "The page": "/", "A key's page": "/?key=host-7", "A search": "/?search=999"}


def time_requests(worker, condition, repeat_count):
    for name, path in PATHS.items():
        times = []
        for _ in range(repeat_count):
            start_time = time.perf_counter()
            assert worker.get_page(path)[0] == 200
            times.append(1000 * (time.perf_counter() - start_time))
            time.sleep(0.03)
        yield f"{name}, {condition}", f"{statistics.median(times):.1f} ms; slowest {max(times):.1f} ms"


def measure_worker_requests():
    with start_broker() as bootstrap, TopicManager(bootstrap) as topics:
        topic = topics.create_topic(partition_count=6)
        warm_stream = Stream(FIELDS, WARM_KEYS)
        send_frames(
            bootstrap,
            topic,
            [*warm_stream.generate_frames(100 * WARM_KEYS), *Stream(FIELDS, KEYS).generate_frames(2 * KEYS)],
        )
        with WorkerProcess(bootstrap, topic) as worker:
            wait_until(
                lambda: worker.get_metric("windthrow_keys") == KEYS and not worker.get_metric("windthrow_lag"), 300
            )
            yield from time_requests(worker, "idle", 20)
            producer_thread = Thread(
                target=send_frames, args=(bootstrap, topic, warm_stream.generate_frames(3_000_000))
            )
            producer_thread.start()
            wait_until(lambda: worker.get_metric("windthrow_lag"))
            yield from time_requests(worker, "at full load", 10)
            producer_thread.join()


def measure_monitoring_cost():
    records, poll_size = 400_000, 4000
    values = np.random.default_rng(0).normal(size=(records, 10))
    keys, timestamps = [f"host-{number % 12}" for number in range(poll_size)], np.zeros(poll_size, np.int64)
    batches = [
        create_batch(values[start : start + poll_size], keys, None, None) for start in range(0, records, poll_size)
    ]
    detector, monitor = Detector(), KeyMonitor(OperationsSettings())
    monitor.on_partition_restored("in", 0, [], detector)

    def score_batches(is_monitored, has_history):
        for batch in batches:
            monitor.needs_bands = has_history  # the monitor would pause its history at this rate
            verdicts = detector.process_batch(batch, bands=has_history)
            if is_monitored:
                monitor.on_batch_scored("in", 0, batch, verdicts, timestamps)

    variants = [partial(score_batches, *variant) for variant in ((False, False), (True, False), (True, True))]
    detector_cost, *monitored_costs = (
        np.min([[measure_cpu_seconds(variant, 1) for variant in variants] for _ in range(7)], axis=0) / records * 1e6
    )
    for name, cost in zip(("with history paused", "with history"), monitored_costs, strict=True):
        yield (
            f"Watching a record of 10 fields, {name}",
            f"{cost - detector_cost:.2f} µs of CPU, on the detector's {detector_cost:.2f}",
        )


def measure_report_cost():
    with tempfile.TemporaryDirectory() as directory:
        Stream(5, 50).take_records(1_000_000).to_frame().write_parquet(Path(directory, "in.parquet"))
        command = [sys.executable, "-m", "windthrow", "scan", "in.parquet", "--key", "host", "-o", "out.csv"]
        scan_usage, report_usage = (
            measure_usage(subprocess.Popen(command + extra_arguments, cwd=directory))
            for extra_arguments in ([], ["--report", "out.html"])
        )
        size = Path(directory, "out.html").stat().st_size / 1e6
    yield (
        "A report on a million records",
        f"{report_usage.cpu:.1f} s of CPU, the scan alone {scan_usage.cpu:.1f} s; {size:.0f} MB",
    )


if __name__ == "__main__":
    Detector.warm_up_kernels()
    print_table(["", "Cost"], [*measure_monitoring_cost(), *measure_report_cost(), *measure_worker_requests()])

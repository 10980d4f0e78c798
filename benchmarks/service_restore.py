"""The time from partition assignment until warm keys are scored again, after a crash and after a clean shutdown."""

import argparse
import re
import signal

from benchmarks.support.service import send_frames
from benchmarks.support.streams import Stream
from benchmarks.support.timing import print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import WorkerProcess

PARTITIONS = 4


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--keys", type=int, default=2000)
    parser.add_argument("--records-a-key", type=int, default=3000)
    arguments = parser.parse_args()
    records, rows = arguments.keys * arguments.records_a_key, []
    with start_broker() as bootstrap, TopicManager(bootstrap) as topics:
        topic = topics.create_topic(PARTITIONS)
        send_frames(bootstrap, topic, Stream(1, arguments.keys).generate_frames(records))
        with WorkerProcess(bootstrap, topic, worker_id="a") as worker:
            wait_until(lambda: worker.get_metric("windthrow_records_total") == records, 1800)
            worker.stop(signal.SIGKILL)
        for shutdown in ("kill -9", "SIGTERM"):
            with WorkerProcess(bootstrap, topic, worker_id="a") as worker:
                worker.wait_for_log("is reading")
                cpu_before = worker.get_metric("process_cpu_seconds_total")
                worker.wait_for_log(rf"(?s)(restored in.*){{{PARTITIONS}}}")
                cpu = worker.get_metric("process_cpu_seconds_total") - cpu_before
                seconds = max(map(float, re.findall(r"restored in ([\d.]+) s", worker.log)))
                wait_until(lambda: worker.get_metric("windthrow_keys", state="scoring") == arguments.keys)
                rows.append(
                    (
                        shutdown,
                        f"{seconds:.1f}",
                        f"{cpu:.1f}",
                        f"{worker.get_metric('windthrow_state_bytes') / 1e6:.0f}",
                    )
                )
                assert worker.stop() == 0
    print(f"{arguments.keys:,} one-field keys of {arguments.records_a_key:,} records each, on {PARTITIONS} partitions")
    print_table(["After", "Seconds from assignment to scoring", "CPU seconds", "State, MB"], rows)


if __name__ == "__main__":
    main()

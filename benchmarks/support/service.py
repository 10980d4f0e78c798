"""Helpers of the service benchmarks: filling a topic, and measuring a process."""

import os
import time
from typing import NamedTuple

from confluent_kafka import Producer

from benchmarks.support.streams import FRAME_ROWS
from tests.support.workers import WorkerProcess


class Usage(NamedTuple):
    cpu: float
    wall: float


def create_producer(bootstrap, batch_size):
    """Kafka batches have up to `batch_size` messages. Messages without a key go to one partition."""
    properties = {
        "enable.idempotence": True,
        "partitioner": "consistent",
        "queue.buffering.max.messages": 2 * FRAME_ROWS,
    }
    return Producer({"bootstrap.servers": bootstrap, "batch.num.messages": batch_size, "linger.ms": 50, **properties})


def send_frames(bootstrap, topic, frames, batch_size=10_000):
    """Return the number of messages."""
    producer, sent_count = create_producer(bootstrap, batch_size), 0
    for frame in frames:
        for frame_slice in frame.iter_slices(FRAME_ROWS):
            for key, value in zip(*encode_messages(frame_slice), strict=True):
                producer.produce(topic, value, key)
            assert producer.flush(300) == 0
        sent_count += len(frame)
    return sent_count


def encode_messages(frame):
    """Return the keys (the column `host`, if any) and the JSON values of the rows."""
    keys = frame["host"].to_list() if "host" in frame else [None] * len(frame)
    return keys, frame.drop("host", strict=False).write_ndjson().encode().splitlines()


def read_cpu_clock(process):
    """Return the CPU seconds of all threads, from Linux's per-process clock id; /proc has a resolution of 10 ms."""
    return time.clock_gettime(~process.pid << 3 | 2)


def measure_usage(process):
    """Wait for a process that has just started. CPU time covers all its threads."""
    start = time.monotonic()
    _, status, usage = os.wait4(process.pid, 0)
    process.returncode = os.waitstatus_to_exitcode(status)
    assert process.returncode == 0
    return Usage(usage.ru_utime + usage.ru_stime, time.monotonic() - start)


def run_service(bootstrap, topic, **settings):
    with WorkerProcess(bootstrap, topic, until_caught_up=True, **settings) as worker:
        return measure_usage(worker.process)

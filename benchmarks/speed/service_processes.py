"""Times a process that reads its own topic. Its CPU time covers all its threads."""

import json
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import polars as pl

from benchmarks.speed.peer_loops import SESSION_MS, map_counter
from benchmarks.support.service import Usage, create_producer, encode_messages, read_cpu_clock, send_frames
from benchmarks.support.timing import RIVER_WARM_UP_RECORDS
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id
from windthrow.service.checkpoint.planner import MIN_ROWS_BETWEEN_SNAPSHOTS


class TimedProcess(ExitStack):
    """A consumer process, which is warmed up when `start` returns."""

    def __init__(self, topics, stream, partition_count=3):
        super().__init__()
        self.topics, self.topic, self.stream = topics, topics.create_topic(partition_count), stream
        self._directory, self._sent_count = Path(self.enter_context(tempfile.TemporaryDirectory())), 0

    def measure_backlog(self, record_count, has_storms=False, batch_size=10_000):
        """Return seconds per record. The process is suspended while the records are produced, to form a backlog."""
        self.process.send_signal(signal.SIGSTOP)
        sent_count = send_frames(
            self.topics.bootstrap, self.topic, self.stream.generate_frames(record_count, has_storms), batch_size
        )
        cpu_start, wall_start = read_cpu_clock(self.process), time.monotonic()
        self.process.send_signal(signal.SIGCONT)
        self._wait_for_records(sent_count)
        return Usage(
            (read_cpu_clock(self.process) - cpu_start) / sent_count, (time.monotonic() - wall_start) / sent_count
        )

    def measure_live(self, rate, duration_seconds):
        """Return CPU seconds per record at a constant `rate`. The first second is not timed."""
        keys, values = encode_messages(
            pl.concat(self.stream.generate_frames(rate * (1 + duration_seconds) + self.stream.key_count))
        )
        producer, total = create_producer(self.topics.bootstrap, 1), rate * (1 + duration_seconds)
        producer.list_topics(self.topic)
        start_time = time.monotonic()
        for number in range(total):
            if number == rate:
                cpu_start = read_cpu_clock(self.process)
            producer.produce(self.topic, values[number], keys[number])
            producer.poll(0)
            time.sleep(max(0, start_time + (number + 1) / rate - time.monotonic()))
        cpu_used = read_cpu_clock(self.process) - cpu_start
        assert producer.flush(1) == 0, "the broker did not keep up"
        self._wait_for_records(total)
        return cpu_used / (rate * duration_seconds)

    def _wait_for_records(self, record_count):
        self._sent_count += record_count
        wait_until(lambda: self.process.poll() is not None or self._count_processed() == self._sent_count, 600)
        assert self.process.poll() is None


class Service(TimedProcess):
    def start(self, **settings):
        self.stream.create_warm_detector().save(model := self._directory / "warm.wt")
        settings |= {"model": model, "kafka": {"session.timeout.ms": SESSION_MS}}
        self.worker = self.enter_context(WorkerProcess(self.topics.bootstrap, self.topic, **settings))
        self.process = self.worker.process
        self.worker.wait_until_ready()
        # After these records, every key is loaded from the model, and snapshots are at their steady rate.
        self._wait_for_records(
            send_frames(self.topics.bootstrap, self.topic, self.stream.generate_frames(MIN_ROWS_BETWEEN_SNAPSHOTS))
        )
        assert not self.worker.get_metric("windthrow_warming_total")
        return self

    def _count_processed(self):
        return sum(self.topics.get_committed_offsets(self.topic, get_group_id(self.topic)).values())


class PeerLoop(TimedProcess):
    def start(self, name, properties=None, python=sys.executable):
        self.topics.create_named_topic(f"{self.topic}.alerts")
        # Sorted by key, which avoids minutes of cache misses with thousands of river models.
        history = pl.concat(self.stream.generate_frames(RIVER_WARM_UP_RECORDS * self.stream.key_count))
        history = history.sort("host", maintain_order=True) if "host" in history else history
        sent_count = send_frames(self.topics.bootstrap, self.topic, [history])
        self._counter = map_counter(file := self._directory / "read", "w+")
        arguments = name, self.topics.bootstrap, self.topic, file, json.dumps(properties or {})
        self.process = self.enter_context(subprocess.Popen([python, "-m", "benchmarks.speed.peer_loops", *arguments]))
        self.callback(self.process.kill)
        self._wait_for_records(sent_count)
        return self

    def _count_processed(self):
        return self._counter[0]

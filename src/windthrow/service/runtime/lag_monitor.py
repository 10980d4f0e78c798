"""Looks up the partitions' end offsets once a second. That gives the lag, and detects an unresponsive cluster."""

from collections.abc import Iterator, Mapping
from concurrent.futures import wait
from contextlib import contextmanager
from threading import Event, Thread

from confluent_kafka import KafkaException
from confluent_kafka.admin import OffsetSpec

from windthrow.kafka.cluster import Cluster, Partition, collect_offsets
from windthrow.kafka.errors import BrokerError
from windthrow.service.status import Status
from windthrow.service.tasks.task import Task

LOOKUP_INTERVAL_SECONDS = 1


class LagMonitor:
    """Runs in its own thread, because an unresponsive broker blocks the poll loop in a commit."""

    def __init__(self, cluster: Cluster, status: Status, tasks: Mapping[Partition, Task], fallback: Partition) -> None:
        """`tasks` is the live mapping. A worker that has none looks up `fallback`."""
        self._cluster, self._status, self._tasks, self._fallback = cluster, status, tasks, fallback
        self._end_offsets: dict[Task, int] = {}
        self._stop = Event()

    @contextmanager
    def run_in_background(self) -> Iterator[None]:
        thread = Thread(target=self._run_lookups, name="end-offsets", daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join()
            self._status.set_problem("kafka", None)

    def update_buffers(self) -> None:
        """Call on the worker's thread."""
        for task, end_offset in self._end_offsets.items():
            task.buffer.end_offset = max(task.buffer.end_offset, end_offset)

    def _run_lookups(self) -> None:
        while not self._stop.wait(LOOKUP_INTERVAL_SECONDS):
            cause = self._look_up_end_offsets()
            self._status.set_problem("kafka", cause and f"Kafka is not responding: {cause}")

    def _look_up_end_offsets(self) -> str | None:
        """Returns the cause of a failure."""
        tasks = dict(self._tasks)
        try:
            futures = self._cluster.request_offsets(tasks or [self._fallback], OffsetSpec.latest())
            while wait(futures.values(), 0.1).not_done:
                if self._stop.is_set():
                    return None
            end_offsets = collect_offsets(futures)
        except KafkaException as error:
            return str(error.args[0].str())
        except BrokerError as error:
            return str(error)
        self._end_offsets = {task: end_offsets[partition] for partition, task in tasks.items()}
        return None

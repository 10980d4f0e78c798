"""Owns the commit: when it is due, what it contains, and what follows its success or failure."""

import logging
import time
from collections.abc import Collection, Mapping, Sequence

import msgspec
from confluent_kafka import KafkaException

from windthrow.kafka.cluster import Partition
from windthrow.kafka.errors import BrokerError
from windthrow.kafka.publisher import CommitFailedError, CommitUnknownError, ProducerRecord, Publisher
from windthrow.outputs.formatting import format_time
from windthrow.outputs.records import Metrics
from windthrow.service.checkpoint.state_records import StoredResolution
from windthrow.service.runtime.assignment import Assignment
from windthrow.service.runtime.environment import Environment
from windthrow.service.runtime.output_buffer import OutputBuffer
from windthrow.service.runtime.topic_monitor import TopicMonitor
from windthrow.service.tasks.scoring_task import ScoringTask
from windthrow.service.tasks.task import Task
from windthrow.service.tasks.task_output import TaskOutput

log = logging.getLogger(__name__)

# The limit of outputs, and separately of snapshots, per commit. Writing it takes a fraction of a second.
COMMIT_BYTES = 16 << 20
# With outputs pending, a commit is due after this share of the interval: by default, before the next fetch.
EARLY_COMMIT_SHARE = 0.1
# Commits fail briefly during a rebalance, so failures are logged only after this time.
WARNING_DELAY_SECONDS = 5
# Kafka recovers from its own failures sooner than this. A restart at least recreates the topics and clients.
FAILURE_TIMEOUT_SECONDS = 600
# About 1,000 resolutions. Every commit rewrites them; older ones are dropped, and expire at the receiver.
MAX_RESOLUTION_BYTES = 128 << 10


class CommitObsoleteError(CommitFailedError):
    """The uncommitted work involves a deleted topic, so it must be discarded."""


class Committer:
    def __init__(
        self, environment: Environment, publisher: Publisher, assignment: Assignment, topic_monitor: TopicMonitor
    ) -> None:
        self._environment, self._status = environment, environment.status
        self._publisher, self._assignment, self._topic_monitor = publisher, assignment, topic_monitor
        self._buffers = self._create_buffers()
        self._attempted_at = time.monotonic()
        self.failing_since: float | None = None

    def add_output(self, topic: str, output: TaskOutput) -> None:
        self._buffers[topic].add_output(output)

    def add_metrics(self, worker_id: str) -> None:
        """Add a record for each input's metrics topic. Its counts include the commit that contains it."""
        for context in self._environment.list_active_contexts():
            status, buffer = self._status.topics[context.name], self._buffers[context.name]
            metrics = Metrics(
                time=format_time(time.time_ns() // 1000) or "",
                topic=context.name,
                group=context.settings.group,
                worker=worker_id,
                counts={name: count + buffer.counts[name] for name, count in status.counts.items()},
                **status.gauges._asdict(),
            )
            buffer.encode_output(context.topics.metrics, worker_id, metrics)

    def get_seconds_until_due(self) -> float:
        pending_bytes = 0 if self.failing_since else sum(buffer.size for buffer in self._buffers.values())
        if pending_bytes >= COMMIT_BYTES:
            return 0
        # In a backlog the outputs are late anyway, and each commit blocks scoring.
        is_early = pending_bytes and not any(task.buffer.is_lagging for task in self._assignment.tasks.values())
        interval = self._environment.settings.commit_interval * (EARLY_COMMIT_SHARE if is_early else 1)
        return max(0, self._attempted_at + interval - time.monotonic())

    def commit(self, save_all: Collection[Partition] = ()) -> bool:
        """Commit all processed messages. After a failure they are kept for a retry, or else processed again."""
        self._attempted_at = time.monotonic()
        max_bytes, checkpoints = COMMIT_BYTES, {}
        for task in sorted(self._assignment.tasks.values(), key=_get_replay_length, reverse=True):
            if checkpoint := task.plan_checkpoint(max_bytes, task.partition in save_all, self._list_resolutions(task)):
                checkpoints[task] = checkpoint
                max_bytes -= checkpoint.size
        phases: list[list[ProducerRecord]] = [[*buffer.records for buffer in self._buffers.values()], [], [], []]
        for task, checkpoint in checkpoints.items():
            topic, number = task.state_partition
            for phase, records in zip(phases, checkpoint.phases, strict=True):
                phase += [ProducerRecord(topic, key, value, number) for key, value in records]
        try:
            if any(phases) or self._topic_monitor.is_due:
                self._check_topics()
            if any(phases):
                self._publish_phases(phases, {task: checkpoint.offset for task, checkpoint in checkpoints.items()})
        except CommitFailedError as error:
            self._handle_failure(error)
            return False
        finally:
            self._attempted_at = time.monotonic()  # so that slow commits also leave time for scoring
        for checkpoint in checkpoints.values():
            checkpoint.on_commit()
        self._report_commit()
        return True

    def save_partitions(self, partitions: Collection[Partition], timeout: float) -> bool:
        """Commit, and then save the keys of `partitions` for up to `timeout` seconds, to shorten their next replay."""
        deadline = time.monotonic() + timeout
        while self.commit(partitions):
            tasks = [task for partition, task in self._assignment.tasks.items() if partition in partitions]
            has_unsaved_state = any(task.planner.has_unsaved_state and not task.is_replaying for task in tasks)
            if time.monotonic() > deadline or not has_unsaved_state:
                self.commit()  # removes the resolutions that the notification filter has just dropped
                return True
        return False

    def roll_back(self) -> None:
        """Discard all uncommitted work, and reload every partition from its saved state."""
        self._buffers = self._create_buffers()
        self._assignment.reload_partitions()

    def _create_buffers(self) -> dict[str, OutputBuffer]:
        return {context.name: OutputBuffer(context.topics) for context in self._environment.contexts}

    def _list_resolutions(self, task: Task) -> list[StoredResolution]:
        """Receivers get a resolution only after its commit, so the manifest stores it until it is delivered."""
        is_pending, topic = self._environment.inputs.is_resolution_pending, task.context.name
        if is_pending is None or not isinstance(task, ScoringTask):
            return []
        stored = [item for item in task.planner.manifest.pending_resolutions if is_pending(topic, item.incident_id)]
        if output := self._buffers[topic].by_partition.get(task.partition.number):
            stored += [StoredResolution.from_update(update) for update in output.incident_updates if update.reason]
        while len(msgspec.msgpack.encode(stored)) > MAX_RESOLUTION_BYTES:
            del stored[: len(stored) // 8 + 1]
        return stored

    def _check_topics(self) -> None:
        """Runs after the fetches and before their commit, so no offset is committed for the wrong topic id."""
        try:
            self._topic_monitor.check_topics()
        except KafkaException as error:
            raise CommitFailedError(f"cannot look up the topics: {error.args[0].str()}") from None

    def _publish_phases(self, phases: Sequence[Sequence[ProducerRecord]], offsets: Mapping[Task, int]) -> None:
        """The models of a deleted topic are still saved, since no replay can rebuild them. Its offsets are not."""
        recreated = self._topic_monitor.recreated
        if stale := self._topic_monitor.deleted | recreated:
            written = {record.topic for phase in phases for record in phase}
            advanced = {task.partition.topic for task in offsets if offsets[task] != task.planner.manifest.next_offset}
            # Messages that were fetched since the last commit can be from the recreated topic.
            if conflicts := stale & written | recreated & advanced:
                raise CommitObsoleteError(f"the topic {min(conflicts)} was deleted after the last commit")
        current = {task.partition: offset for task, offset in offsets.items() if task.partition.topic not in stale}
        self._publisher.commit(phases, current)
        self._status.commit_count += 1

    def _report_commit(self) -> None:
        committed, self._buffers = self._buffers, self._create_buffers()
        for topic, buffer in committed.items():
            status = self._status.topics[topic]
            status.counts.update(buffer.counts)
            status.nominal_candidates += buffer.nominal_candidates
            if buffer.max_timestamp:
                status.latency = max(0, time.time() - buffer.max_timestamp / 1000)
            for partition, output in buffer.by_partition.items():
                for observer in self._environment.observers:
                    observer.on_commit(topic, partition, output.alerts, output.incident_updates)
        self.failing_since = None
        self._status.set_problem("commit", None)

    def _handle_failure(self, error: CommitFailedError) -> None:
        self._status.commit_failure_count += 1
        self.failing_since = self.failing_since or time.monotonic()
        seconds = time.monotonic() - self.failing_since
        if seconds > FAILURE_TIMEOUT_SECONDS:
            raise BrokerError(f"no commit has succeeded for {seconds:.0f} s: {error}")
        if seconds > WARNING_DELAY_SECONDS and self._status.set_problem("commit", str(error)):
            log.warning("%s; retrying", error)
        if isinstance(error, CommitUnknownError | CommitObsoleteError):
            log.warning("%s; rolling back to the last commit", error)
            self.roll_back()


def _get_replay_length(task: Task) -> int:
    return task.buffer.processed_offset - task.planner.manifest.replay_offset

"""The partitions that the group has assigned to this worker, from loading their state to releasing them."""

import logging
import time
from collections.abc import Iterable, Sequence

from confluent_kafka import Consumer, KafkaError, KafkaException, TopicPartition

from windthrow.errors import StateError
from windthrow.kafka.cluster import REQUEST_TIMEOUT_SECONDS, Partition
from windthrow.kafka.errors import raise_if_permanent
from windthrow.kafka.publisher import OFFSET_METADATA, Publisher
from windthrow.service.checkpoint.loader import StateLoader
from windthrow.service.checkpoint.resume import PartitionOffsets
from windthrow.service.checkpoint.state_records import SavedState
from windthrow.service.runtime.environment import Environment
from windthrow.service.tasks.scoring_task import ScoringTask
from windthrow.service.tasks.task import LoadedPartition, Task

log = logging.getLogger(__name__)

GROUP_CHECK_INTERVAL_SECONDS = 0.5


class Assignment:
    def __init__(self, environment: Environment, consumer: Consumer, publisher: Publisher) -> None:
        self._cluster, self._consumer, self._publisher = environment.cluster, consumer, publisher
        self._group, self._observers = environment.settings.group, environment.observers
        self._loader = StateLoader(self._cluster, self._group)
        contexts = environment.list_active_contexts()
        self.topics = {item.topic.name: (context, item) for context in contexts for item in context.topics.consumed}
        # The group subscribes only to these, so that it balances the scoring.
        self.scored_topics = [context.topics.scored.topic.name for context in contexts]
        self.tasks: dict[Partition, Task] = {}
        self.loading: dict[Partition, float] = {}  # paused partitions, with the time of their assignment
        self._deferred: set[Partition] = set()
        self._group_checked_at = float("-inf")

    @property
    def restoring_count(self) -> int:
        return len(self.loading) + sum([task.is_replaying for task in self.tasks.values()])

    def get_group_partition(self, partition: Partition) -> Partition:
        """The partition whose owner reads `partition`: itself or, for a re-keyed input, the re-key topic's first."""
        scored_name = self.topics[partition.topic][0].topics.scored.topic.name
        return partition if partition.topic == scored_name else Partition(scored_name, 0)

    def list_rekeyed_inputs(self, group_partitions: Sequence[Partition]) -> list[Partition]:
        """The input partitions that the owner of `group_partitions` forwards to re-key topics."""
        inputs = [
            *item.topic.list_partitions() for context, item in self.topics.values() if item is context.topics.forwarded
        ]
        return [partition for partition in inputs if self.get_group_partition(partition) in group_partitions]

    def defer_inputs(self, partitions: Sequence[Partition]) -> None:
        """Keep these partitions of re-keyed inputs paused until `admit_inputs` loads them."""
        self._consumer.pause([partition.to_topic_partition() for partition in partitions])
        self._deferred.update(partitions)

    def admit_inputs(self) -> None:
        """Start to load the deferred inputs, except those that the group has assigned to a member.

        That member subscribes to the input and forwards it too, which would duplicate each message.
        """
        if not self._deferred or time.monotonic() - self._group_checked_at < GROUP_CHECK_INTERVAL_SECONDS:
            return
        try:
            assigned_topics = self._cluster.get_assigned_topics(self._group)
        except KafkaException as error:
            log.warning("cannot describe the group yet: %s", error.args[0].str())
            assigned_topics = None
        self._group_checked_at = time.monotonic()
        if assigned_topics is None:
            return
        admitted = {partition for partition in self._deferred if partition.topic not in assigned_topics}
        self._deferred -= admitted
        self.add_partitions(sorted(admitted))
        for name in {partition.topic for partition in self._deferred}:
            text = "a member of the group, such as an older worker, subscribes to it; re-keying starts when it has left"
            self.topics[name][0].warn_once("subscribed", text)

    def add_partitions(self, partitions: Sequence[Partition]) -> None:
        self._consumer.pause([partition.to_topic_partition() for partition in partitions])
        self.loading |= dict.fromkeys(partitions, time.monotonic())

    def remove_partitions(self, partitions: Iterable[Partition]) -> None:
        for partition in partitions:
            self._deferred.discard(partition)
            if task := self.tasks.pop(partition, None):
                task.close()
            if self.loading.pop(partition, None):
                self._loader.remove_partition(self._get_state_partition(partition))

    def reload_partitions(self) -> None:
        """Discard the in-memory state, and load the committed state again."""
        partitions = list(self.tasks)
        self.remove_partitions(partitions)
        self.add_partitions(partitions)

    def poll_state(self) -> list[Task]:
        """Poll the state topics once. Returns the tasks of the partitions that have finished loading."""
        states = {partition: self._get_state_partition(partition) for partition in self.loading}
        try:
            if new_partitions := [partition for partition, state in states.items() if state not in self._loader]:
                self._sync_partition_counts(new_partitions)
                self._loader.add_partitions([states[partition] for partition in new_partitions])
            self._loader.poll_records()
            loaded = [partition for partition, state in states.items() if self._loader.is_loaded(state)]
            return self._create_tasks(loaded) if loaded else []
        except KafkaException as error:
            raise_if_permanent(error.args[0], "restore state")
            log.warning("cannot restore state yet: %s", error.args[0].str())
            time.sleep(0.5)
            return []

    def close(self) -> None:
        self.remove_partitions([*self.tasks, *self.loading, *self._deferred])

    def _get_state_partition(self, partition: Partition) -> Partition:
        return Partition(self.topics[partition.topic][1].state.name, partition.number)

    def _sync_partition_counts(self, partitions: Sequence[Partition]) -> None:
        for name in {partition.topic for partition in partitions}:
            context, consumed = self.topics[name]
            if self._cluster.find_topic(name) is None:  # `TopicMonitor` is about to restart the worker
                raise KafkaException(KafkaError(KafkaError.UNKNOWN_TOPIC_OR_PART, f"the topic {name} was deleted"))
            context.topics.sync_partition_count(consumed)
            self._publisher.refresh_metadata(consumed.state.name)

    def _create_tasks(self, partitions: list[Partition]) -> list[Task]:
        commits = self._consumer.committed(
            [partition.to_topic_partition() for partition in partitions], REQUEST_TIMEOUT_SECONDS
        )
        for commit in commits:
            if commit.error:
                raise KafkaException(commit.error)
        starts, ends = self._cluster.get_start_offsets(partitions), self._cluster.get_end_offsets(partitions)
        for partition, commit in zip(partitions, commits, strict=True):
            (context, consumed), state = self.topics[partition.topic], self._get_state_partition(partition)
            bounds, committed = (starts[partition], ends[partition]), commit.offset if commit.offset >= 0 else None
            offsets = PartitionOffsets(consumed.topic.id, *bounds, committed, _is_service_commit(commit))
            try:
                saved = SavedState(self._loader.remove_partition(state))
                loaded = LoadedPartition(partition, state, saved, offsets, self.loading.pop(partition))
                is_scored = consumed is context.topics.scored
                self.tasks[partition] = (
                    ScoringTask(context, loaded, self._observers) if is_scored else Task(context, loaded)
                )
            except StateError as error:
                raise StateError(
                    f"cannot use the state in {state}: {error}. It was left unchanged; "
                    "run a version that can read it, or use a new group"
                ) from None
        return [self.tasks[partition] for partition in partitions]


def _is_service_commit(commit: TopicPartition) -> bool:
    try:
        return (commit.metadata or "").startswith(OFFSET_METADATA)
    except UnicodeDecodeError:
        # confluent-kafka reads past the end of another client's metadata, which lacks the NUL that it commits itself.
        return False

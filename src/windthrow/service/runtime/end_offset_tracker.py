"""For `until_caught_up`: detects when the group has committed the end offsets that the inputs had at startup."""

from collections.abc import Sequence

from confluent_kafka import Consumer, KafkaException

from windthrow.kafka.cluster import Cluster, Partition
from windthrow.service.runtime.assignment import Assignment
from windthrow.service.tasks.task import Task
from windthrow.service.tasks.topic_context import TopicContext


class EndOffsetTracker:
    def __init__(self, cluster: Cluster, consumer: Consumer, contexts: Sequence[TopicContext]) -> None:
        self._cluster, self._consumer = cluster, consumer
        inputs = [context.topics for context in contexts]
        self._targets = self._input_ends = cluster.get_end_offsets([*item.input.list_partitions() for item in inputs])
        self._rekey_partitions = [*topics.scored.topic.list_partitions() for topics in inputs if topics.forwarded]

    def limit_task(self, task: Task) -> None:
        if task.partition.topic == task.context.name:
            task.buffer.limit = max(self._input_ends.get(task.partition, 0), task.live_offset)

    def is_worker_done(self, assignment: Assignment) -> bool:
        return not assignment.restoring_count and all(
            task.buffer.processed_offset >= self._targets.get(key, 0) for key, task in assignment.tasks.items()
        )

    def is_group_done(self) -> bool:
        try:
            commits = self._consumer.committed([partition.to_topic_partition() for partition in self._targets], 1)
            if any(commit.offset < self._targets[Partition(commit.topic, commit.partition)] for commit in commits):
                return False
            # The end offsets of the re-key topics are final only after the inputs have been forwarded.
            if self._rekey_partitions:
                self._targets, self._rekey_partitions = self._cluster.get_high_watermarks(self._rekey_partitions), []
                return False
        except KafkaException:
            return False
        return True

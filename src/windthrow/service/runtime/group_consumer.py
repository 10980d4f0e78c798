"""The worker's group membership: joins the group, fills the partition buffers, handles rebalances, and leaves."""

import logging
import time
from typing import Any

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, KafkaException, TopicPartition

from windthrow.errors import SettingsError
from windthrow.kafka.clients import POLL_SIZE, ClientFactory
from windthrow.kafka.cluster import Cluster, Partition
from windthrow.kafka.errors import BrokerError, FencedError
from windthrow.kafka.reader import get_fetch_properties, poll_partitions
from windthrow.service.runtime.assignment import Assignment
from windthrow.service.runtime.committer import Committer
from windthrow.service.status import Status
from windthrow.settings.service import WorkerSettings

log = logging.getLogger(__name__)

# Short, since the other members wait for the rebalance to end.
REVOKE_SAVE_TIMEOUT_SECONDS = 5
# After a broker outage the client can wait for its coordinator indefinitely. A join can take one session timeout.
JOIN_TIMEOUT_SECONDS = 30


def get_group_protocol(clients: ClientFactory) -> str:
    return (clients.get_property("group.protocol") or "classic").lower()


def require_classic_protocol(cluster: Cluster) -> None:
    """The demo's embedded broker is exempt, since it does not outlive the worker."""
    if (protocol := get_group_protocol(cluster.clients)) != "classic" and not cluster.is_embedded:
        raise SettingsError(
            f"the Kafka property 'group.protocol' must be 'classic', not '{protocol}': with another protocol, "
            "a worker that restarts cannot take its partitions back until its session has timed out"
        )


def get_assignment_strategy(clients: ClientFactory, input_count: int) -> str:
    """`cooperative-sticky` moves the fewest partitions, but balances only their total over all topics.

    With several inputs it can give one worker the whole of the busiest. `roundrobin` balances each, and the total.
    """
    default = "cooperative-sticky" if input_count == 1 else "roundrobin"
    return clients.get_property("partition.assignment.strategy") or default


def create_group_consumer(clients: ClientFactory, settings: WorkerSettings, worker_id: str, strategy: str) -> Consumer:
    # With static membership, a worker that restarts after a crash gets its partitions back at once.
    properties: dict[str, Any] = {"group.instance.id": worker_id}
    if get_group_protocol(clients) == "classic":
        properties |= {"group.protocol": "classic", "partition.assignment.strategy": strategy}
        properties |= {"session.timeout.ms": 20_000, "heartbeat.interval.ms": 1000}
    return clients.create_consumer(settings.group, properties | get_fetch_properties(settings.commit_interval))


class GroupConsumer:
    def __init__(
        self, name: str, consumer: Consumer, strategy: str, assignment: Assignment, committer: Committer, status: Status
    ) -> None:
        self._worker_id, self._consumer, self._status = name, consumer, status
        self._assignment, self._committer = assignment, committer
        self._is_cooperative, self._is_single_topic = "cooperative" in strategy, len(assignment.topics) == 1
        self._consumed: set[Partition] = set()  # the group's partitions, and the re-keyed inputs that come with them
        self.has_joined = self._is_leaving = self._has_stale_assignment = False
        self._join_deadline = float("inf")
        self.has_join_timed_out = False  # Kafka responds, but this consumer gets no assignment and must be replaced

    def join_group(self) -> None:
        self._has_stale_assignment = False
        self._start_join_timer()
        topics = self._assignment.scored_topics
        self._consumer.subscribe(topics, on_assign=self._on_assign, on_revoke=self._on_revoke, on_lost=self._on_lost)

    def poll_messages(self, timeout: float) -> None:
        """Wait up to `timeout` seconds for messages, and add them to the tasks' buffers."""
        polled = poll_partitions(self._consumer, timeout, "read the input", self._on_error, self._is_single_topic)
        for partition, item in polled:
            if task := self._assignment.tasks.get(partition):
                task.buffer.add_polled(item)
        if not self.has_joined:
            self._check_join_timeout()

    def apply_backpressure(self) -> None:
        if self._has_stale_assignment:
            self._rejoin_group()
        for task in self._assignment.tasks.values():
            task.buffer.apply_backpressure(self._consumer)
            if task.buffer.has_seek_timed_out:
                self._rejoin_group()

    def leave_group(self) -> None:
        """Closing alone would keep a static member's partitions idle until its session timed out."""
        self._is_leaving = True
        self._assignment.close()
        self._committer.roll_back()
        try:
            self._consumer.unsubscribe()
            deadline = time.monotonic() + 2
            while self.has_joined and self._consumer.memberid() and time.monotonic() < deadline:
                self._consumer.consume(POLL_SIZE, 0.02)  # only to serve the rebalance callback
            self._consumer.close()
        except KafkaException as error:
            log.debug("could not leave the group: %s", error)

    def _start_join_timer(self) -> None:
        self.has_joined, self._join_deadline = False, time.monotonic() + JOIN_TIMEOUT_SECONDS
        self._status.set_problem("start", "joining the group")

    def _check_join_timeout(self) -> None:
        if "kafka" in self._status.problems:
            self._start_join_timer()
        elif time.monotonic() > self._join_deadline and not self.has_join_timed_out:
            log.warning("no assignment from the group in %d s; joining with a new client", JOIN_TIMEOUT_SECONDS)
            self.has_join_timed_out = True

    def _rejoin_group(self) -> None:
        if self.has_joined:
            self._consumer.unsubscribe()
            self.join_group()

    def _on_error(self, error: KafkaError) -> None:
        if error.code() in (KafkaError._AUTO_OFFSET_RESET, KafkaError._LOG_TRUNCATION):
            # The offset is out of range, and the client has stopped fetching. The next restore logs the cause.
            self._rejoin_group()
        elif error.fatal() or error.code() == KafkaError._FATAL:
            # The client reports every fatal error under one code.
            if "group.instance.id" in error.str():
                raise FencedError(f"another worker has taken the worker_id '{self._worker_id}'; give each a unique one")
            raise BrokerError(f"cannot read the input: {error.str()}")
        else:
            log.warning("Kafka: %s", error.str())

    def _on_assign(self, consumer: Consumer, assigned: list[TopicPartition]) -> None:
        partitions = [item for item in _convert_partitions(assigned) if item.topic in self._assignment.scored_topics]
        # A static member inherits its predecessor's assignment, even if that one subscribed to other topics.
        self._has_stale_assignment = len(partitions) < len(assigned)
        inputs = self._assignment.list_rekeyed_inputs(partitions)
        assign = consumer.incremental_assign if self._is_cooperative else consumer.assign
        # The real offset is known only after the restore; this placeholder is always in range.
        assign([partition.to_topic_partition(OFFSET_BEGINNING) for partition in partitions + inputs])
        self._consumed.update(partitions, inputs)
        self._assignment.add_partitions(partitions)
        self._assignment.defer_inputs(inputs)
        self._status.set_restoring(self._assignment.restoring_count)
        self.has_joined = True
        self._status.set_problem("start", None)

    def _on_revoke(self, _: Consumer, revoked: list[TopicPartition]) -> None:
        partitions = self._list_consumed(revoked)
        is_committed = self._is_leaving or self._committer.save_partitions(partitions, REVOKE_SAVE_TIMEOUT_SECONDS)
        self._release_partitions(partitions)
        # Outputs are not buffered by partition, so if they cannot be committed now, all partitions roll back.
        if not is_committed:
            self._committer.roll_back()
        if not (self._is_cooperative or self._is_leaving):
            self._start_join_timer()

    def _on_lost(self, _: Consumer, lost: list[TopicPartition]) -> None:
        self._release_partitions(self._list_consumed(lost))
        if not self._is_leaving:
            log.warning("the group has dropped this worker; the new owners reprocess its uncommitted messages")
            self._committer.roll_back()
            self._start_join_timer()

    def _list_consumed(self, group_partitions: list[TopicPartition]) -> list[Partition]:
        """The partitions that this worker reads as the owner of `group_partitions`."""
        owned = set(_convert_partitions(group_partitions))
        return [partition for partition in self._consumed if self._assignment.get_group_partition(partition) in owned]

    def _release_partitions(self, partitions: list[Partition]) -> None:
        self._assignment.remove_partitions(partitions)
        self._consumed.difference_update(partitions)
        if self._is_cooperative:  # otherwise the client unassigns all partitions after the callback
            self._consumer.incremental_unassign([partition.to_topic_partition() for partition in partitions])


def _convert_partitions(items: list[TopicPartition]) -> list[Partition]:
    return [Partition(item.topic, item.partition) for item in items]

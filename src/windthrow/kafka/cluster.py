"""The admin API: topics, their configuration and their offsets."""

import logging
import time
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import Future
from contextlib import suppress
from difflib import get_close_matches
from typing import Any, NamedTuple

from confluent_kafka import (
    OFFSET_INVALID,
    ConsumerGroupState,
    IsolationLevel,
    KafkaError,
    KafkaException,
    TopicCollection,
    TopicPartition,
)
from confluent_kafka.admin import ConfigResource, NewPartitions, NewTopic, OffsetSpec

from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.errors import BrokerError, raise_if_permanent, wait_for_futures

log = logging.getLogger(__name__)

# A healthy cluster responds in milliseconds, and elects a new leader in a few seconds.
REQUEST_TIMEOUT_SECONDS = 10


class Partition(NamedTuple):
    topic: str
    number: int

    def __str__(self) -> str:
        return f"{self.topic}[{self.number}]"

    def to_topic_partition(self, offset: int = OFFSET_INVALID) -> TopicPartition:
        return TopicPartition(self.topic, self.number, offset)


class Topic(NamedTuple):
    name: str
    id: str  # changes when the topic is recreated
    partition_count: int
    replica_count: int

    def list_partitions(self) -> list[Partition]:
        return [Partition(self.name, number) for number in range(self.partition_count)]


class Cluster:
    """Transient errors are raised as `KafkaException`, and permanent ones as `BrokerError`."""

    def __init__(self, clients: ClientFactory) -> None:
        self.clients = clients
        self._admin = clients.create_admin()
        self.is_embedded = False  # the embedded broker has no controller, so it cannot describe topics or groups

    def connect(self) -> None:
        timeout = self.clients.settings.connect_timeout
        deadline = time.monotonic() + timeout
        while True:
            try:
                metadata = self._admin.list_topics(timeout=1)
            except KafkaException:
                self.serve_callbacks()
            else:
                self.is_embedded = metadata.controller_id not in metadata.brokers
                self.clients.logs_errors = True
                return
            error = self.clients.last_error
            cause = error.str() if error else "no response"
            if error and error.code() == KafkaError._AUTHENTICATION:
                raise BrokerError(f"Kafka refused the login; check the sasl_* and tls_* settings ({cause})")
            if error and error.code() == KafkaError._SSL:
                raise BrokerError(f"TLS with Kafka failed; check the tls_* settings ({cause})")
            if time.monotonic() > deadline:
                brokers = self.clients.get_property("bootstrap.servers")
                raise BrokerError(f"cannot reach Kafka at {brokers} in {timeout:g} s ({cause})")

    def serve_callbacks(self) -> None:
        self._admin.poll(0)

    def find_topic(self, name: str) -> Topic | None:
        metadata = self._admin.list_topics(name, timeout=REQUEST_TIMEOUT_SECONDS).topics[name]
        if metadata.error:
            if metadata.error.code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
                return None
            raise_if_permanent(metadata.error, f"describe the topic '{name}'")
            raise KafkaException(metadata.error)
        return Topic(name, self._get_topic_id(name), len(metadata.partitions), len(metadata.partitions[0].replicas))

    def require_topic(self, name: str) -> Topic:
        if topic := self.find_topic(name):
            return topic
        names = self._admin.list_topics(timeout=REQUEST_TIMEOUT_SECONDS).topics
        similar = get_close_matches(name, names, n=1, cutoff=0.8)
        raise BrokerError(f"there is no topic '{name}'" + (f" (did you mean '{similar[0]}'?)" if similar else ""))

    def describe_topics(self, names: list[str], on_wait: Callable[[], None]) -> dict[str, Topic | None]:
        """In one request; None for a topic that does not exist. `on_wait` is called each second without a response."""
        if self.is_embedded:
            return {}
        futures = self._admin.describe_topics(TopicCollection(names), request_timeout=REQUEST_TIMEOUT_SECONDS)
        message = f"no response in {REQUEST_TIMEOUT_SECONDS} s"
        wait_for_futures(futures.values(), REQUEST_TIMEOUT_SECONDS, on_wait, message)
        return {name: _parse_description(name, future) for name, future in futures.items()}

    def get_assigned_topics(self, group: str) -> set[str] | None:
        """The topics of which `group` has assigned partitions to its members; None during a rebalance."""
        if self.is_embedded:
            return set()
        future = self._admin.describe_consumer_groups([group], request_timeout=REQUEST_TIMEOUT_SECONDS)[group]
        description = _get_result(future, f"describe the group '{group}'")
        if description.state != ConsumerGroupState.STABLE:
            return None
        return {partition.topic for member in description.members for partition in member.assignment.topic_partitions}

    def ensure_topic(
        self, name: str, partition_count: int, replica_count: int, config: Mapping[str, str] | None = None
    ) -> Topic:
        """Return the topic, after creating it if it is missing."""
        if topic := self.find_topic(name):
            return topic
        request = NewTopic(name, partition_count, replica_count, config=dict(config or {}))
        future = self._admin.create_topics([request], request_timeout=REQUEST_TIMEOUT_SECONDS)[name]
        if _wait_for_change(future, f"create the topic '{name}'", KafkaError.TOPIC_ALREADY_EXISTS):
            log.info("created the topic %s", name)
        return self._wait_until_ready(name, 1)

    def add_partitions(self, name: str, total_count: int) -> Topic:
        request = NewPartitions(name, total_count)
        future = self._admin.create_partitions([request], request_timeout=REQUEST_TIMEOUT_SECONDS)[name]
        _wait_for_change(future, f"increase '{name}' to {total_count} partitions", KafkaError.INVALID_PARTITIONS)
        return self._wait_until_ready(name, total_count)

    def get_topic_config(self, name: str) -> dict[str, str]:
        """Empty if the cluster rejects the request."""
        if self.is_embedded:
            return {}
        resource = ConfigResource(ConfigResource.Type.TOPIC, name)
        with suppress(KafkaException):
            future = self._admin.describe_configs([resource], request_timeout=REQUEST_TIMEOUT_SECONDS)[resource]
            return {key: entry.value for key, entry in future.result().items()}
        return {}

    def get_start_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return collect_offsets(self.request_offsets(partitions, OffsetSpec.earliest()))

    def get_end_offsets(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        """The last stable offsets: a consumer can read up to the first open transaction."""
        return collect_offsets(self.request_offsets(partitions, OffsetSpec.latest()))

    def get_high_watermarks(self, partitions: Iterable[Partition]) -> dict[Partition, int]:
        return collect_offsets(self.request_offsets(partitions, OffsetSpec.latest(), IsolationLevel.READ_UNCOMMITTED))

    def request_offsets(
        self, partitions: Iterable[Partition], spec: Any, level: IsolationLevel = IsolationLevel.READ_COMMITTED
    ) -> dict[Partition, Future]:
        if not (specs := {partition.to_topic_partition(): spec for partition in partitions}):
            return {}
        futures = self._admin.list_offsets(specs, isolation_level=level, request_timeout=REQUEST_TIMEOUT_SECONDS)
        return {Partition(key.topic, key.partition): future for key, future in futures.items()}

    def _get_topic_id(self, name: str) -> str:
        if self.is_embedded:
            return ""
        future = self._admin.describe_topics(TopicCollection([name]), request_timeout=REQUEST_TIMEOUT_SECONDS)[name]
        return str(_get_result(future, f"describe the topic '{name}'").topic_id)

    def _wait_until_ready(self, name: str, partition_count: int) -> Topic:
        """Brokers apply a change shortly after the controller has acknowledged it."""
        deadline = time.monotonic() + REQUEST_TIMEOUT_SECONDS
        while time.monotonic() < deadline:
            with suppress(KafkaException):
                topic = self.find_topic(name)
                if topic and topic.partition_count >= partition_count:
                    self.get_end_offsets(topic.list_partitions())
                    return topic
            time.sleep(0.05)
        raise BrokerError(f"the topic '{name}' did not become ready in {REQUEST_TIMEOUT_SECONDS} s")


def collect_offsets(futures: Mapping[Partition, Future]) -> dict[Partition, int]:
    offsets = {key: _get_result(future, f"list the offsets of {key}").offset for key, future in futures.items()}
    # The client reports a request that has timed out as a success with this offset.
    if timed_out := [partition for partition, offset in offsets.items() if offset == OFFSET_INVALID]:
        raise KafkaException(KafkaError(KafkaError._TIMED_OUT, f"the offset lookup for {min(timed_out)} timed out"))
    return offsets


def _parse_description(name: str, future: Future) -> Topic | None:
    if (error := future.exception()) and error.args[0].code() == KafkaError.UNKNOWN_TOPIC_OR_PART:
        return None
    description = _get_result(future, f"describe the topic '{name}'")
    partitions = description.partitions
    return Topic(name, str(description.topic_id), len(partitions), len(partitions[0].replicas))


def _get_result(future: Future, action: str) -> Any:
    try:
        return future.result()
    except KafkaException as error:
        raise_if_permanent(error.args[0], action)
        raise


def _wait_for_change(future: Future, action: str, already_applied_code: int) -> bool:
    """Return whether this request applied the change; another worker can have applied it first."""
    try:
        _get_result(future, action)
    except KafkaException as error:
        if error.args[0].code() == already_applied_code:
            return False
        raise BrokerError(f"cannot {action}: {error.args[0].str()}") from None
    return True

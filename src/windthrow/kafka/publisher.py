"""Commits outputs, state and input offsets together."""

import time
from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import Future
from contextlib import suppress
from functools import partial
from threading import Thread
from typing import Any, NamedTuple

from confluent_kafka import Consumer, KafkaError, KafkaException, Message, TopicPartition

from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import REQUEST_TIMEOUT_SECONDS, Partition
from windthrow.kafka.errors import BrokerError, raise_if_permanent, unwrap_system_errors, wait_for_futures

# Stored with each committed offset, to distinguish the service's commits from a reset by a tool. Never change it.
OFFSET_METADATA = "windthrow"
# A crashed worker's open transaction blocks its successor, and consumers of the outputs, for this long.
TRANSACTION_TIMEOUT_MS = 20_000
STALL_TIMEOUT_SECONDS = 2 * TRANSACTION_TIMEOUT_MS / 1000
# High enough that the topics' limits apply, and not the client's.
MAX_MESSAGE_BYTES = 64 << 20
_STALL_MESSAGE = "the client has stopped sending"
_SMALL_CLUSTER_HINT = (
    "A cluster of fewer than three brokers needs transaction.state.log.replication.factor=1 and "
    "transaction.state.log.min.isr=1; or disable transactions with --set guarantee=at_least_once"
)


class ProducerRecord(NamedTuple):
    topic: str
    key: bytes | None
    value: bytes | None
    partition: int = -1


class CommitFailedError(Exception):
    """The offsets were not committed, and the same commit can be retried."""


class CommitUnknownError(CommitFailedError):
    """The commit's outcome is unknown, and can be read only from the state topic."""


class Publisher:
    """At-least-once delivery: each phase is acknowledged before the next, and the offsets are committed last."""

    def __init__(self, clients: ClientFactory, consumer: Consumer, batch_size: int, on_wait: Callable[[], None]):
        """`on_wait` is called about once a second while a request is pending, and can raise to abort."""
        self._clients, self._consumer, self._on_wait = clients, consumer, on_wait
        self._properties: dict[str, Any] = {
            "on_delivery": self._record_delivery_error,
            "delivery.report.only.error": True,
            "message.timeout.ms": TRANSACTION_TIMEOUT_MS,
            "message.max.bytes": MAX_MESSAGE_BYTES,
            "batch.size": batch_size,  # a broker's size limit applies to the whole batch
        }
        self._failure: tuple[KafkaError, str] | None = None  # the error, and the action that failed
        self._is_commit_requested = False  # after that, an error does not prove that the transaction aborted

    def open_producer(self) -> None:
        self._producer = self._clients.create_producer(self._properties)

    def refresh_metadata(self, topic: str) -> None:
        self._producer.list_topics(topic, timeout=REQUEST_TIMEOUT_SECONDS)

    def serve_callbacks(self) -> None:
        # A fatal error recurs at the next commit, which replaces the producer.
        with suppress(KafkaException), unwrap_system_errors():
            self._producer.poll(0)

    def commit(self, phases: Sequence[Sequence[ProducerRecord]], offsets: Mapping[Partition, int]) -> None:
        positions = [TopicPartition(*partition, offset, OFFSET_METADATA) for partition, offset in offsets.items()]
        self._failure = None
        try:
            with unwrap_system_errors():
                self._write_commit(phases, positions)
        except KafkaException as error:
            cause, action = self._failure or (error.args[0], "commit")
            # Only a new producer aborts reliably: after a broker restart, the old one can wait for a coordinator
            # indefinitely.
            with suppress(KafkaException), unwrap_system_errors():
                self._producer.purge()
            self.open_producer()
            raise_if_permanent(cause, action)
            error_type = CommitUnknownError if self._is_commit_requested else CommitFailedError
            raise error_type(f"cannot {action}: {cause.str()}") from None

    def _write_commit(self, phases: Sequence[Sequence[ProducerRecord]], offsets: list[TopicPartition]) -> None:
        if offsets:
            self._require_membership()
        for records in phases:
            self._send_records(records)
        for result in self._consumer.commit(offsets=offsets, asynchronous=False) if offsets else ():
            if result.error:
                raise KafkaException(result.error)

    def _send_records(self, records: Sequence[ProducerRecord]) -> None:
        for topic, key, value, partition in records:
            while True:
                try:
                    self._producer.produce(topic, value, key, partition)
                    break
                except BufferError:
                    self._on_wait()
                    self._producer.poll(0.1)
        self._flush_producer()
        if self._failure:
            raise KafkaException(self._failure[0])

    def _flush_producer(self) -> None:
        """Fail if the queue stops shrinking, since the client does not always apply its own message timeout."""
        previous_count, progress_at = None, time.monotonic()
        while queued_count := self._producer.flush(1):
            if queued_count != previous_count:
                previous_count, progress_at = queued_count, time.monotonic()
            elif time.monotonic() - progress_at > STALL_TIMEOUT_SECONDS:
                raise KafkaException(KafkaError(KafkaError._TIMED_OUT, _STALL_MESSAGE))
            self._on_wait()

    def _record_delivery_error(self, error: KafkaError | None, message: Message) -> None:
        # The first error purges the queue, so purge errors are never the cause.
        if error and error.code() not in (KafkaError._PURGE_QUEUE, KafkaError._PURGE_INFLIGHT):
            self._failure = self._failure or (error, f"write {len(message):,} bytes to '{message.topic()}'")

    def _require_membership(self) -> None:
        # A client that was just removed from the group has no member id, and brokers accept its commits unchecked.
        if not self._consumer.memberid():
            raise KafkaException(KafkaError(KafkaError.UNKNOWN_MEMBER_ID, "this worker has left the group"))


class TransactionalPublisher(Publisher):
    """Exactly-once delivery: one transaction, which the group rejects if this worker has lost the partitions."""

    def __init__(self, *arguments: Any, transactional_id: str) -> None:
        super().__init__(*arguments)
        del self._properties["message.timeout.ms"]  # defaults to the transaction timeout
        self._properties |= {"transactional.id": transactional_id, "transaction.timeout.ms": TRANSACTION_TIMEOUT_MS}
        self._was_opened = False

    def open_producer(self) -> None:
        """Also ends any transaction that an earlier producer with this `transactional.id` left open."""
        while True:
            super().open_producer()
            try:
                self._call_with_retries(self._producer.init_transactions)
                self._was_opened = True
                return
            except KafkaException as error:
                cause = error.args[0]
                raise_if_permanent(cause, "start transactions")
                if not (self._was_opened and cause.retriable()):
                    raise BrokerError(f"cannot start transactions ({cause.str()}). {_SMALL_CLUSTER_HINT}") from None

    def _write_commit(self, phases: Sequence[Sequence[ProducerRecord]], offsets: list[TopicPartition]) -> None:
        self._is_commit_requested = False
        self._producer.begin_transaction()
        # The state is in the log before the group accepts the offsets. So a successor, which reads to the high
        # watermark, waits for the outcome of any transaction that can still commit.
        self._send_records([*records for records in phases])
        if offsets:
            group_metadata = self._consumer.consumer_group_metadata()
            self._require_membership()
            send_offsets = self._producer.send_offsets_to_transaction
            self._call_with_retries(partial(self._call_in_thread, send_offsets, offsets, group_metadata))
        self._is_commit_requested = True
        self._call_with_retries(self._producer.commit_transaction)

    def _call_in_thread(self, function: Callable[..., Any], *arguments: Any) -> None:
        """Sending offsets can ignore its timeout when a broker restarts, so it runs in a thread that can be abandoned.

        See https://github.com/confluentinc/librdkafka/issues/5456.
        """
        future: Future[None] = Future()

        def run_function() -> None:
            try:
                future.set_result(function(*arguments))
            except Exception as error:
                future.set_exception(error)

        Thread(target=run_function, daemon=True).start()
        wait_for_futures([future], STALL_TIMEOUT_SECONDS, self._on_wait, _STALL_MESSAGE)
        future.result()

    def _call_with_retries(self, function: Callable[[float], None]) -> None:
        """Call `function` with a timeout, and retry it after a retriable error until the transaction would expire."""
        deadline = time.monotonic() + TRANSACTION_TIMEOUT_MS / 1000
        while True:
            try:
                return function(REQUEST_TIMEOUT_SECONDS / 2)
            except KafkaException as error:
                if not error.args[0].retriable() or error.args[0].txn_requires_abort() or time.monotonic() > deadline:
                    raise
                raise_if_permanent(error.args[0], "use transactions")
                self._on_wait()

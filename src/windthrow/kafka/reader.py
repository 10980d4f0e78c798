"""The one loop that reads from a consumer, and the buffered reads that are built on it."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from itertools import compress, count, groupby
from math import ceil
from typing import Any

from confluent_kafka import Consumer, KafkaError, KafkaException, Message

from windthrow.kafka.clients import POLL_SIZE, ClientFactory
from windthrow.kafka.cluster import Partition
from windthrow.kafka.errors import BrokerError, raise_if_permanent
from windthrow.kafka.messages import EndOfPartition, Messages
from windthrow.kafka.partition_buffer import PartitionBuffer, merge_by_timestamp

log = logging.getLogger(__name__)

# By default a broker answers a fetch at the first message, and a fetch costs as much as scoring 50 records.
FETCH_WAIT_SECONDS = 0.1
# Half of the per-partition fetch size, so that a backlog is never delayed.
FETCH_MIN_BYTES = 512 << 10
# The client enqueues all partitions of one fetch response within this time.
FILL_TIMEOUT_SECONDS = 0.003
# Longer than a leader election takes.
STALL_TIMEOUT_SECONDS = 60


def get_fetch_properties(commit_interval: float = FETCH_WAIT_SECONDS) -> dict[str, int]:
    """Consumer properties that make brokers batch messages, for at most `commit_interval` seconds."""
    wait_ms = round(1000 * min(FETCH_WAIT_SECONDS, commit_interval))
    return {"fetch.min.bytes": FETCH_MIN_BYTES, "fetch.wait.max.ms": wait_ms}


def consume_batch(
    consumer: Consumer, timeout: float, max_count: int = POLL_SIZE, fill_timeout: float = FILL_TIMEOUT_SECONDS
) -> list[Message]:
    """Wait up to `timeout` seconds for the first message, and then up to `fill_timeout` for the rest."""
    # The client truncates a timeout to whole milliseconds, so the caller would busy-wait through the last one.
    first = consumer.consume(1, ceil(1000 * timeout) / 1000)
    return first and first + consumer.consume(max_count - 1, fill_timeout)


def poll_partitions(
    consumer: Consumer,
    timeout: float,
    action: str,
    on_error: Callable[[KafkaError], None] = lambda error: log.warning("Kafka: %s", error.str()),
    is_single_topic: bool = False,
    max_count: int = POLL_SIZE,
    fill_timeout: float = FILL_TIMEOUT_SECONDS,
) -> Iterator[tuple[Partition, Messages | EndOfPartition]]:
    """Poll once, and yield the result in order, split into runs from one partition.

    A permanent error raises `BrokerError`, whose text names `action`. Other errors are passed to `on_error`.
    """
    polled: list[Any] = consume_batch(consumer, timeout, max_count, fill_timeout)
    errors: list[Any] = list(map(Message.error, polled))
    start = 0
    for stop in compress(count(), errors) if any(errors) else ():
        yield from _split_runs(polled[start:stop], is_single_topic)
        event, error, start = polled[stop], errors[stop], stop + 1
        if error.code() == KafkaError._PARTITION_EOF:
            yield Partition(event.topic(), event.partition()), EndOfPartition(event.offset() or 0)
        else:
            raise_if_permanent(error, action)
            on_error(error)
    yield from _split_runs(polled[start:] if start else polled, is_single_topic)


def read_ranges(clients: ClientFactory, group: str, ranges: Mapping[Partition, range]) -> Iterator[Messages]:
    """Read offset `ranges` of one topic, merged by timestamp, without joining `group` or committing."""
    buffers = {key: PartitionBuffer(key, span.start, span.stop, span.stop) for key, span in ranges.items()}
    with clients.create_consumer(group) as consumer:
        positions = [partition.to_topic_partition(span.start) for partition, span in ranges.items()]
        consumer.assign(positions)
        consumer.pause(positions)
        progress_at = time.monotonic()
        while any(buffer.processed_offset < buffer.limit for buffer in buffers.values()):
            for buffer in buffers.values():
                buffer.apply_backpressure(consumer)
            for partition, item in poll_partitions(
                consumer, 0.1, "read the topic", _raise_error, is_single_topic=True, fill_timeout=0.1
            ):
                buffers[partition].add_polled(item)
            messages, counts = merge_by_timestamp(list(buffers.values()))
            for buffer, message_count in zip(buffers.values(), counts, strict=True):
                buffer.remove_messages(message_count)
            if len(messages):
                yield messages
                progress_at = time.monotonic()
            elif time.monotonic() - progress_at > STALL_TIMEOUT_SECONDS:
                raise BrokerError(f"Kafka has sent nothing for {STALL_TIMEOUT_SECONDS} s")


def _split_runs(polled: list[Any], is_single_topic: bool) -> Iterator[tuple[Partition, Messages]]:
    for _, topic_run in [(None, polled)] if is_single_topic else groupby(polled, Message.topic):
        for _, partition_run in groupby(topic_run, Message.partition):
            run = list(partition_run)
            partition = Partition(run[0].topic(), run[0].partition())
            yield partition, Messages.from_polled(partition.number, run)


def _raise_error(error: KafkaError) -> None:
    raise KafkaException(error)

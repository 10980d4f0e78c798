"""Buffers a partition's messages between the poll and their processing, with backpressure."""

import time
from collections.abc import Sequence

import numpy as np
from confluent_kafka import Consumer, KafkaException

from windthrow.kafka.clients import POLL_SIZE
from windthrow.kafka.cluster import Partition
from windthrow.kafka.messages import NO_MESSAGES, EndOfPartition, Messages

NO_LIMIT = 2**63 - 1
# Either limit pauses the partition. A pause discards prefetched messages, so they allow for several polls.
MAX_MESSAGES = 5 * POLL_SIZE
MAX_BYTES = 16 << 20
# The client rejects a seek briefly while an assignment is changing.
SEEK_TIMEOUT_SECONDS = 5


class PartitionBuffer:
    """Accepts offsets from `position` up to, but excluding, `limit`. The partition must be paused at first."""

    def __init__(self, partition: Partition, position: int, end_offset: int, limit: int = NO_LIMIT) -> None:
        self.partition, self.position, self.limit = partition, position, limit
        self.end_offset = end_offset  # as of the last lookup
        self._parts: list[Messages] = []
        self._is_paused = True
        self._seek_failing_since: float | None = None

    @property
    def pending(self) -> Messages:
        if len(self._parts) > 1:
            self._parts = [Messages.concatenate(self._parts)]
        return self._parts[0] if self._parts else NO_MESSAGES

    @property
    def processed_offset(self) -> int:
        """All messages below this offset have been processed."""
        return int(self._parts[0].offsets[0]) if self._parts else self.position

    @property
    def is_lagging(self) -> bool:
        return self.position < min(self.end_offset, self.limit)

    @property
    def is_full(self) -> bool:
        pending = self.pending
        return bool(self._parts) and (len(pending) >= MAX_MESSAGES or int(pending.value_sizes.sum()) >= MAX_BYTES)

    @property
    def has_seek_timed_out(self) -> bool:
        """The client has stopped fetching the partition, and only a new assignment restarts it."""
        failing_since = self._seek_failing_since
        return failing_since is not None and time.monotonic() - failing_since > SEEK_TIMEOUT_SECONDS

    def add_polled(self, item: Messages | EndOfPartition) -> None:
        if self._is_paused:
            return  # fetched before the pause; resuming seeks to `position`
        if isinstance(item, Messages):
            # After a rebalance the client can deliver messages twice.
            start, stop = item.offsets.searchsorted((self.position, self.limit)).tolist()
            if start < stop:
                self._parts.append(item if stop - start == len(item) else item[start:stop])
        # Transaction markers occupy offsets, so a partition can end beyond its last message.
        next_offset = int(item.offsets[-1]) + 1 if isinstance(item, Messages) else item.offset
        self.position = max(self.position, min(next_offset, self.limit))

    def remove_messages(self, count: int) -> None:
        self._parts = [self.pending[count:]] if count < len(self.pending) else []

    def apply_backpressure(self, consumer: Consumer) -> None:
        """Pause the partition if the buffer is full or at its `limit`, and otherwise resume it."""
        should_pause = self.is_full or self.position >= self.limit
        if should_pause and not self._is_paused:
            consumer.pause([self.partition.to_topic_partition()])
        elif self._is_paused and not should_pause:
            try:
                consumer.seek(self.partition.to_topic_partition(self.position))
            except KafkaException:
                self._seek_failing_since = self._seek_failing_since or time.monotonic()
                return
            consumer.resume([self.partition.to_topic_partition()])
        self._is_paused, self._seek_failing_since = should_pause, None


def merge_by_timestamp(buffers: Sequence[PartitionBuffer], cut: Sequence[int] = ()) -> tuple[Messages, list[int]]:
    """The pending messages below the partitions' common watermark, in time order, and each buffer's share of them.

    A backlog arrives in long runs from one partition, which would reorder a series that is spread over several.
    `cut` has an offset per buffer: no returned message is newer than all messages below these offsets.
    """
    # Each partition keeps its order, and a timestamp in the future cannot block it.
    now = int(time.time() * 1000)
    columns = [np.maximum.accumulate(np.minimum(buffer.pending.timestamps, now)) for buffer in buffers]
    watermark = NO_LIMIT
    if cut:
        below = [times[buffer.pending.offsets < end] for buffer, times, end in zip(buffers, columns, cut, strict=True)]
        watermark = max((int(times[-1]) + 1 for times in below if len(times)), default=-NO_LIMIT)
    for buffer, times in zip(buffers, columns, strict=True):
        if buffer.is_lagging:
            # More messages can follow with the last timestamp, unless the buffer is full.
            watermark = min(watermark, int(times[-1]) + buffer.is_full if len(times) else -NO_LIMIT)
    counts = [int(np.searchsorted(times, watermark)) for times in columns]
    merged = Messages.concatenate([buffer.pending[:count] for buffer, count in zip(buffers, counts, strict=True)])
    if np.count_nonzero(counts) > 1:
        sort_keys = np.concatenate([times[:count] for times, count in zip(columns, counts, strict=True)])
        merged = merged.take(np.argsort(sort_keys, kind="stable"))
    return merged, counts

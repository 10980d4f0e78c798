"""Decides which of an input's messages are ready for the re-key topic, so that they reach it in time order.

One worker reads all partitions of the input, because the writes of several could not be merged afterwards. It works in
rounds: it records a cut (an offset in each partition), waits for the skew between partitions, looks up the end offsets,
and then forwards the messages below the cut, merged with any older ones below those end offsets.
"""

import time
from collections.abc import Iterator, Sequence
from concurrent.futures import Future, wait

from confluent_kafka import KafkaException
from confluent_kafka.admin import OffsetSpec

from windthrow.kafka.cluster import Cluster, Partition, collect_offsets
from windthrow.kafka.partition_buffer import PartitionBuffer
from windthrow.kafka.reader import FETCH_WAIT_SECONDS
from windthrow.service.tasks.rekey import bundle_messages
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext

# A producer's batches reach different partitions up to its linger time apart. Under one fetch: a round is one poll.
SKEW_SECONDS = 0.8 * FETCH_WAIT_SECONDS
# A slower lookup of the end offsets is collected after the next poll.
LOOKUP_TIMEOUT_SECONDS = 0.01


class Forwarder:
    def __init__(self, cluster: Cluster, context: TopicContext) -> None:
        self._cluster, self._context = cluster, context
        self._cut: dict[PartitionBuffer, int] = {}
        self._lookup: dict[Partition, Future] = {}
        self._lookup_at, self._has_end_offsets = 0.0, False

    def forward_messages(self, buffers: Sequence[PartitionBuffer]) -> Iterator[TaskOutput]:
        """`buffers` are those of all the input's partitions, or none."""
        if len(buffers) == 1:
            yield bundle_messages(self._context, buffers)
            return
        if self._is_round_open(buffers) and (self._has_end_offsets or self._update_end_offsets(buffers)):
            yield bundle_messages(self._context, buffers, [self._cut[buffer] for buffer in buffers])
        if not self._is_round_open(buffers) and any(len(buffer.pending) for buffer in buffers):
            self._cut = {buffer: max(buffer.position, min(buffer.end_offset, buffer.limit)) for buffer in buffers}
            self._lookup_at, self._lookup, self._has_end_offsets = time.monotonic() + SKEW_SECONDS, {}, False

    def _is_round_open(self, buffers: Sequence[PartitionBuffer]) -> bool:
        # A restore replaces all the buffers, which ends the round.
        return any(buffer.processed_offset < self._cut.get(buffer, 0) for buffer in buffers)

    def _update_end_offsets(self, buffers: Sequence[PartitionBuffer]) -> bool:
        """Returns whether this round's lookup has succeeded."""
        if time.monotonic() < self._lookup_at:
            return False
        if not self._lookup:
            self._lookup = self._cluster.request_offsets([buffer.partition for buffer in buffers], OffsetSpec.latest())
        if wait(self._lookup.values(), LOOKUP_TIMEOUT_SECONDS).not_done:
            return False
        lookup, self._lookup = self._lookup, {}
        try:
            end_offsets = collect_offsets(lookup)
        except KafkaException:
            return False  # `LagMonitor` reports the outage
        for buffer in buffers:
            buffer.end_offset = max(buffer.end_offset, end_offsets[buffer.partition])
        self._has_end_offsets = True
        return True

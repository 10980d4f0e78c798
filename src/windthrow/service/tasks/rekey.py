"""Routes each series to one partition, when its key is in the payload and the input is not partitioned by it.

Messages are forwarded unchanged, many per bundle, so that forwarding makes no call per message.
"""

from collections.abc import Sequence

import numpy as np
from msgspec import Struct, field
from numpy.typing import NDArray

from windthrow.errors import StateError
from windthrow.inputs.decoded import DecodedBatch
from windthrow.kafka.cluster import Partition
from windthrow.kafka.messages import IntArray, Messages
from windthrow.kafka.partition_buffer import PartitionBuffer, merge_by_timestamp
from windthrow.kafka.publisher import ProducerRecord
from windthrow.service.checkpoint.envelope import decode_envelope, encode_envelope
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.stream.batch import NO_TIME, Batch, encode_texts

# Small, since keys are evicted only between bundles, and a broker accepts 1 MB by default.
BUNDLE_BYTES = 128 << 10
# Upper bounds of a bundle's encoding overhead.
OVERHEAD_PER_MESSAGE, OVERHEAD_PER_BUNDLE = 40, 500


class Bundle(Struct):
    """A record of the re-key topic. The stored names are frozen."""

    values: list[bytes | None] = field(name="values")
    keys: list[bytes | None] = field(name="keys")
    partitions: list[int] = field(name="partitions")
    offsets: list[int] = field(name="offsets")
    timestamps: list[int] = field(name="stamps")


def compute_target_partitions(batch: Batch, partition_count: int) -> IntArray:
    """The re-key partition of each row: its key's CRC-32, modulo `partition_count`."""
    return (encode_texts(batch.keys).astype(np.int64) % partition_count)[batch.key_index]


def bundle_messages(context: TopicContext, buffers: Sequence[PartitionBuffer], cut: Sequence[int] = ()) -> TaskOutput:
    """Move the ready messages from `buffers` into bundles. If decoding raises, they all stay in `buffers`."""
    messages, counts = merge_by_timestamp(buffers, cut)
    if not len(messages):
        return TaskOutput()
    topic = context.topics.scored.topic
    sizes = messages.value_sizes + OVERHEAD_PER_MESSAGE
    if any(messages.keys):
        sizes += np.fromiter((len(key or b"") for key in messages.keys), np.int64, len(messages))
    max_bytes = context.topics.size_limits[topic.name] - OVERHEAD_PER_BUNDLE
    reason = f"the message is too large for {topic.name}; raise that topic's max.message.bytes"
    oversized = [(index, reason) for index in np.flatnonzero(sizes > max_bytes).tolist()]
    decoded = context.decode_messages(messages).reject_messages(oversized)

    order, targets = _sort_by_time(messages, decoded), compute_target_partitions(decoded.batch, topic.partition_count)
    output = TaskOutput(dead_letters=context.build_dead_letters(messages, decoded.rejected))
    for target in np.unique(targets).tolist():
        is_selected = np.zeros(len(messages), bool)
        is_selected[decoded.message_index[targets == target]] = True
        indices = order[is_selected[order]]
        while len(indices):
            count = max(1, int(np.searchsorted(np.cumsum(sizes[indices]), min(BUNDLE_BYTES, max_bytes))))
            output.bundles.append(ProducerRecord(topic.name, None, pack_bundle(messages.take(indices[:count])), target))
            indices = indices[count:]

    # The scoring stage increments `messages` for those that are forwarded.
    output.accepted_count = len(messages) - len(decoded.rejected) - decoded.skipped_count
    output.counts = {"rekeyed": output.accepted_count, "skipped": decoded.skipped_count}
    for buffer, count in zip(buffers, counts, strict=True):
        buffer.remove_messages(count)
    return output


def pack_bundle(messages: Messages) -> bytes:
    columns = (column.tolist() for column in (messages.partitions, messages.offsets, messages.timestamps))
    return encode_envelope(b"", Bundle(messages.values, messages.keys, *columns))


def unpack_bundles(partition: Partition, bundles: Messages) -> tuple[Messages, IntArray]:
    """The original messages, and the offset of each one's bundle."""
    parts = []
    for value, offset in zip(bundles.values, bundles.offsets, strict=True):
        try:
            bundle = decode_envelope(b"", value or b"", Bundle)
        except StateError as error:
            raise StateError(f"cannot read offset {offset} of {partition}: {error}") from None
        partitions, offsets, timestamps = np.array([bundle.partitions, bundle.offsets, bundle.timestamps], np.int64)
        # `value_sizes` only limits the size of a step, which the sizes of the bundles have done.
        parts.append(Messages(bundle.values, bundle.keys, partitions, offsets, timestamps, np.zeros_like(offsets)))
    return Messages.concatenate(parts), np.repeat(bundles.offsets, [len(part) for part in parts])


def _sort_by_time(messages: Messages, decoded: DecodedBatch) -> NDArray[np.intp]:
    """The indices of `messages` by Kafka timestamp, and then by event time. Each partition keeps its order."""
    event_times = np.full(len(messages), NO_TIME)
    event_times[decoded.message_index] = decoded.batch.times
    for number in np.unique(messages.partitions):
        in_partition = messages.partitions == number
        event_times[in_partition] = np.maximum.accumulate(event_times[in_partition])
    return np.lexsort((event_times, np.maximum.accumulate(messages.timestamps)))

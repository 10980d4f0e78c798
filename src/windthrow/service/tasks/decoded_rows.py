"""A partition's decoded records, each with its source message."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from windthrow.inputs.decoded import DecodedBatch
from windthrow.kafka.cluster import Partition
from windthrow.kafka.messages import IntArray, Messages
from windthrow.service.tasks.rekey import compute_target_partitions, unpack_bundles
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.stream.batch import Batch


class DecodedRows(NamedTuple):
    """`batch` has the records of `decoded` that belong to this partition. Each array has an element per row of it."""

    messages: Messages
    decoded: DecodedBatch
    batch: Batch
    decoded_indices: NDArray[np.intp]
    message_indices: IntArray
    offsets: IntArray  # in the scored partition, which for a re-keyed record is not its source
    timestamps: IntArray


def decode_rows(context: TopicContext, partition: Partition, messages: Messages) -> DecodedRows:
    offsets, topics = messages.offsets, context.topics
    if topics.forwarded:
        messages, offsets = unpack_bundles(partition, messages)
    decoded = context.decode_messages(messages)
    batch, sources, rows = decoded.batch, decoded.message_index, np.arange(len(decoded.message_index))
    # A message with several keys is forwarded whole to the partition of each.
    if topics.forwarded and (sources[1:] == sources[:-1]).any():
        rows = np.flatnonzero(compute_target_partitions(batch, topics.scored.topic.partition_count) == partition.number)
        batch, sources = batch.take(rows), sources[rows]
    return DecodedRows(messages, decoded, batch, rows, sources, offsets[sources], messages.timestamps[sources])

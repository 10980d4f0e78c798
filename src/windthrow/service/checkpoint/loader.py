"""Reads state partitions incrementally with a separate consumer, so that other partitions are still processed."""

import logging
import time

from confluent_kafka import OFFSET_BEGINNING, Consumer

from windthrow.kafka.cluster import Cluster, Partition
from windthrow.kafka.messages import Messages
from windthrow.kafka.reader import poll_partitions

log = logging.getLogger(__name__)

# Longer than a worker's transaction timeout.
STALL_WARNING_SECONDS = 60
# Snapshots are large, so a poll takes few.
POLL_SIZE = 500


class StateLoader:
    def __init__(self, cluster: Cluster, group: str) -> None:
        self._cluster, self._group = cluster, group
        self._consumer: Consumer | None = None
        self._end_offsets: dict[Partition, int] = {}  # of the partitions that are still being read
        self._records: dict[Partition, dict[bytes, bytes]] = {}
        self._progress_at = 0.0

    def __contains__(self, partition: Partition) -> bool:
        return partition in self._records

    def add_partitions(self, partitions: list[Partition]) -> None:
        # The last stable offset is too low: a committed transaction can follow one that is still open.
        high_watermarks = self._cluster.get_high_watermarks(partitions)
        if self._consumer is None:
            properties = {"auto.offset.reset": "earliest", "max.partition.fetch.bytes": 8 << 20}
            self._consumer = self._cluster.clients.create_consumer(self._group, properties)
        self._consumer.incremental_assign([partition.to_topic_partition(OFFSET_BEGINNING) for partition in partitions])
        self._end_offsets |= high_watermarks
        self._progress_at = time.monotonic()
        self._records |= {partition: {} for partition in partitions}

    def poll_records(self) -> None:
        if self._consumer is None:
            return
        self._warn_if_stalled()
        for partition, item in poll_partitions(self._consumer, 0.02, "read the state", log.debug, max_count=POLL_SIZE):
            self._progress_at = time.monotonic()
            if partition not in self._end_offsets:
                continue
            if isinstance(item, Messages):
                for key, value in zip(item.keys, item.values, strict=True):
                    if value is None:
                        self._records[partition].pop(key or b"", None)
                    else:
                        self._records[partition][key or b""] = value
            elif item.offset >= self._end_offsets[partition]:
                del self._end_offsets[partition]

    def is_loaded(self, partition: Partition) -> bool:
        return partition in self._records and partition not in self._end_offsets

    def remove_partition(self, partition: Partition) -> dict[bytes, bytes]:
        """Stop reading `partition`, and return the latest value of each of its keys."""
        self._end_offsets.pop(partition, None)
        records = self._records.pop(partition, None)
        if records is not None and self._consumer:
            self._consumer.incremental_unassign([partition.to_topic_partition()])
            if not self._records:
                self._consumer.close()
                self._consumer = None
        return records or {}

    def _warn_if_stalled(self) -> None:
        if self._end_offsets and time.monotonic() - self._progress_at > STALL_WARNING_SECONDS:
            self._progress_at = time.monotonic()
            log.warning(
                "cannot read %s to the end. If Kafka is up, it has a hanging transaction; "
                "`kafka-transactions.sh find-hanging` shows it, and `abort` ends it",
                ", ".join(map(str, sorted(self._end_offsets))),
            )

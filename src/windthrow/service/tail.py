"""Reads the committed alerts and incidents for `windthrow tail`, without joining a group or committing."""

import logging
from collections.abc import Iterator, Mapping
from threading import Event

from confluent_kafka import KafkaException
from pydantic import ValidationError

from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import Cluster
from windthrow.kafka.errors import BrokerError
from windthrow.kafka.messages import EndOfPartition
from windthrow.kafka.reader import poll_partitions
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.settings.service import WorkerSettings

log = logging.getLogger(__name__)

Output = Alert | IncidentUpdate
# An output occupies up to two offsets, with its transaction's marker.
_OFFSETS_PER_OUTPUT = 2


def read_outputs(
    settings: WorkerSettings, topics: Mapping[str, type[Output]], last: int, follow: bool, stop: Event
) -> Iterator[Output]:
    """The `last` existing outputs and then, with `follow`, each new one. `topics` maps names to output types."""
    cluster = Cluster(ClientFactory(settings))
    cluster.connect()
    try:
        partitions = [*cluster.require_topic(topic).list_partitions() for topic in topics]
        starts, ends = cluster.get_start_offsets(partitions), cluster.get_end_offsets(partitions)
        starts = {key: max(start, ends[key] - _OFFSETS_PER_OUTPUT * last) for key, start in starts.items()}
        with cluster.clients.create_consumer(settings.group, {"auto.offset.reset": "earliest"}) as consumer:
            consumer.assign([partition.to_topic_partition(offset) for partition, offset in starts.items()])
            lagging = {partition for partition in partitions if starts[partition] < ends[partition]}
            existing: list[Output] = []
            new: list[Output] = []
            while not stop.is_set():
                for partition, item in poll_partitions(consumer, 0.2, "read the outputs", fill_timeout=0.2):
                    if (item.offset if isinstance(item, EndOfPartition) else item.offsets[-1]) >= ends[partition]:
                        lagging.discard(partition)
                    if isinstance(item, EndOfPartition):
                        continue
                    for offset, value in zip(item.offsets, item.values, strict=True):
                        try:
                            output = topics[partition.topic].model_validate_json(value or b"")
                            (existing if offset < ends[partition] else new).append(output)
                        except ValidationError:
                            log.warning("%s offset %s is no output of Windthrow; skipping it", partition.topic, offset)
                if not lagging:
                    yield from sorted(existing, key=_get_sort_key)[-last:]
                    if not follow:
                        return
                    yield from sorted(new, key=_get_sort_key)
                    existing, new = [], []
    except KafkaException as error:
        raise BrokerError(f"cannot read the outputs: {error.args[0].str()}") from None


def _get_sort_key(output: Output) -> tuple[str, int, int]:
    """An incident opens before its first alert, and resolves after its last."""
    rank = 1 if isinstance(output, Alert) else 0 if output.status == "opened" else 2
    return output.logged_at or "", output.source.offset, rank

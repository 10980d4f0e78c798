"""Reads a range of a topic as a scan's input. It joins no group, commits nothing and publishes nothing."""

import logging
from collections.abc import Iterator
from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from confluent_kafka import KafkaException
from confluent_kafka.admin import OffsetSpec

from windthrow.errors import InputError
from windthrow.inputs.decoding import make_decoder
from windthrow.inputs.files.chunk import Chunk
from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import Cluster, Partition, collect_offsets
from windthrow.kafka.errors import BrokerError
from windthrow.kafka.messages import Messages
from windthrow.kafka.reader import read_ranges
from windthrow.settings.loading import Settings
from windthrow.settings.service import WorkerSettings

type Bound = int | datetime | None
"""An offset, which applies to every partition, or a time, which is UTC if it is naive."""

log = logging.getLogger(__name__)


def read_topic_chunks(settings: Settings, topic: str, since: str | None, until: str | None) -> Iterator[Chunk]:
    decoder = make_decoder(settings, topic)

    def decode_messages(messages: Messages) -> Chunk:
        keys, values, partitions, offsets = messages.keys, messages.values, messages.partitions, messages.offsets
        return Chunk(
            decoder.decode(values, keys),
            lambda index: {"topic": topic, "partition": int(partitions[index]), "offset": int(offsets[index])},
            lambda index: (keys[index], values[index]),
        )

    bounds = (None if text is None else _parse_bound(text, settings.timezone) for text in (since, until))
    return map(decode_messages, read_topic(settings, topic, *bounds))


def read_first_topic_messages(settings: Settings, topic: str) -> list[bytes | None]:
    return next((messages.values for messages in read_topic(settings, topic) if any(messages.values)), [])


def read_topic(settings: WorkerSettings, topic: str, since: Bound = None, until: Bound = None) -> Iterator[Messages]:
    """Yield the messages from `since` to `until` (exclusive), with the partitions merged by Kafka timestamp."""
    cluster = Cluster(ClientFactory(settings))
    cluster.connect()
    try:
        partitions = cluster.require_topic(topic).list_partitions()
        earliest, ends = cluster.get_start_offsets(partitions), cluster.get_end_offsets(partitions)
        starts = earliest if since is None else _resolve_bound(cluster, since, ends)
        stops = ends if until is None else _resolve_bound(cluster, until, ends)
        if any(starts[partition] > stops[partition] for partition in partitions):
            raise InputError("the range ends before it starts")
        if expired := [str(partition) for partition in partitions if starts[partition] < earliest[partition]]:
            log.warning("the start of the range has expired from %s", ", ".join(expired))
        ranges = {
            partition: range(max(starts[partition], earliest[partition]), stops[partition]) for partition in stops
        }
        yield from read_ranges(cluster.clients, settings.group, ranges)
    except KafkaException as error:
        raise BrokerError(f"cannot read '{topic}': {error.args[0].str()}") from None


def _parse_bound(text: str, timezone: str) -> Bound:
    if text.isdecimal():
        return int(text)
    try:
        time = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is neither an offset nor a time such as 2024-03-02T15:00") from None
    return time.replace(tzinfo=time.tzinfo or ZoneInfo(timezone))


def _resolve_bound(cluster: Cluster, bound: int | datetime, ends: dict[Partition, int]) -> dict[Partition, int]:
    if isinstance(bound, int):
        offsets = dict.fromkeys(ends, bound)
    else:
        timestamp_ms = max(0, round(bound.replace(tzinfo=bound.tzinfo or UTC).timestamp() * 1000))
        offsets = collect_offsets(cluster.request_offsets(ends, OffsetSpec.for_timestamp(timestamp_ms)))
    # Kafka returns a negative offset for a time after the last message.
    return {partition: offsets[partition] if 0 <= offsets[partition] < end else end for partition, end in ends.items()}

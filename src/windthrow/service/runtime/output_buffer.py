"""One input's encoded outputs and counts since the last commit. Only the `Committer` writes to it."""

import logging
from collections import Counter, defaultdict

from windthrow.kafka.publisher import ProducerRecord
from windthrow.outputs.records import Alert, DeadLetter, IncidentUpdate, Metrics
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topics import InputTopics

log = logging.getLogger(__name__)

# An upper bound of Kafka's overhead per record.
FRAMING_BYTES = 200
# A Kafka key may take this share of the topic's size limit. Under Kafka's default limit, no series key reaches it.
MAX_KEY_SHARE = 1 / 6
# The records that `unnest` makes of one message all repeat its large fields. Beyond this many bytes in one commit,
# alerts omit their `record`, so that the transaction ends within its timeout.
MAX_PENDING_BYTES = 64 << 20


class OutputBuffer:
    def __init__(self, topics: InputTopics) -> None:
        self._topics = topics
        self.records: list[ProducerRecord] = []
        self.counts: Counter[str] = Counter()
        self.size, self.nominal_candidates, self.max_timestamp = 0, 0.0, 0
        self.by_partition: dict[int, TaskOutput] = defaultdict(TaskOutput)  # the alerts and incident updates

    def add_output(self, output: TaskOutput) -> None:
        for record in output.bundles:
            self._append_record(record)
        for alert in output.alerts:
            self.encode_output(self._topics.alerts, alert.key or "", alert)
            self.by_partition[output.partition].alerts.append(alert)
        for update in output.incident_updates:
            self.counts[f"incidents_{update.status}"] += 1
            self.encode_output(self._topics.incidents, update.key or "", update)
            self.by_partition[output.partition].incident_updates.append(update)
        for letter in output.dead_letters:
            self.counts["dead_letters"] += 1
            source = letter.source
            self.encode_output(self._topics.dead_letters, f"{source.topic}:{source.partition}:{source.offset}", letter)
        self.counts.update(output.counts)
        self.nominal_candidates += output.nominal_candidates
        self.max_timestamp = max(self.max_timestamp, output.max_timestamp)

    def encode_output(self, topic: str, key: str, output: Alert | IncidentUpdate | DeadLetter | Metrics) -> None:
        """Append `output`, truncated if it exceeds the size limit of `topic`."""
        limit = self._topics.size_limits[topic]
        encoded_key, value = key.encode(), output.encode()
        if len(encoded_key) > limit * MAX_KEY_SHARE:
            encoded_key = encoded_key[: int(limit * MAX_KEY_SHARE)].decode(errors="ignore").encode()
        max_bytes = limit - len(encoded_key) - FRAMING_BYTES
        is_backlogged = self.size > MAX_PENDING_BYTES and isinstance(output, Alert)
        if (len(value) > max_bytes or is_backlogged) and not isinstance(output, Metrics):
            if len(value) > max_bytes and not self.counts["truncated"]:
                log.warning(
                    "the output for %s[%d] offset %d takes %d bytes, over the size limit of %s, so it is published "
                    "truncated; raise the topic's max.message.bytes to keep such outputs whole",
                    *(*dict(output.source).values(), len(value), topic),
                )
            self.counts["truncated"] += 1
            value = output.truncate_to(max_bytes).encode()
        self._append_record(ProducerRecord(topic, encoded_key, value))

    def _append_record(self, record: ProducerRecord) -> None:
        self.records.append(record)
        self.size += len(record.value or b"")

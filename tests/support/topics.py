"""Writes and reads a test's topics with kafka-python, so that a second client checks what is on the wire."""

import json
import time
import uuid
from contextlib import closing

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition


def wait_until(condition, timeout=90):
    """Poll `condition` for up to `timeout` seconds, and return its first true value."""
    deadline = time.monotonic() + timeout
    while not (value := condition()):
        assert time.monotonic() < deadline, f"the condition was not met in {timeout} s"
        time.sleep(0.05)
    return value


def encode_value(value):
    if value is None or isinstance(value, bytes):
        return value
    return (value if isinstance(value, str) else json.dumps(value)).encode()


class TopicManager:
    """Creates uniquely named topics, and on exit deletes them and those that the service has added."""

    def __init__(self, bootstrap):
        self.bootstrap = bootstrap
        self.admin = KafkaAdminClient(bootstrap_servers=bootstrap)
        self._prefix = f"test-{uuid.uuid4().hex[:8]}-"
        self._topic_count = 0

    def create_topic(self, partition_count=1, replica_count=1, **config):
        self._topic_count += 1
        return self.create_named_topic(f"{self._prefix}{self._topic_count}", partition_count, replica_count, **config)

    def create_named_topic(self, name, partition_count=1, replica_count=1, **config):
        configs = {key.replace("_", "."): str(value) for key, value in config.items()}
        specification = {"num_partitions": partition_count, "replication_factor": replica_count, "configs": configs}
        self.admin.create_topics({name: specification}, wait_for_metadata=True)
        return name

    def delete_topic(self, name):
        self.admin.delete_topics([name])
        wait_until(lambda: name not in self.admin.list_topics())

    def list_derived_topics(self, topic):
        return sorted(name for name in self.admin.list_topics() if name.startswith(f"{topic}."))

    def send_messages(self, topic, messages, **options):
        """Each message is (key, value), optionally followed by a timestamp in milliseconds and a partition."""
        producer = KafkaProducer(bootstrap_servers=self.bootstrap, **{"linger_ms": 20, "batch_size": 1 << 18} | options)
        futures = [
            producer.send(
                topic,
                encode_value(value),
                encode_value(key),
                **dict(zip(("timestamp_ms", "partition"), extras, strict=False)),
            )
            for key, value, *extras in messages
        ]
        producer.flush()
        producer.close()
        return [(result.partition, result.offset) for result in (future.get() for future in futures)]

    def read_messages(self, topic):
        """All that is committed on the topic, partition by partition."""
        consumer = KafkaConsumer(
            bootstrap_servers=self.bootstrap,
            isolation_level="read_committed",
            enable_auto_commit=False,
            fetch_max_wait_ms=50,
        )
        partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
        messages = []
        if partitions:
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends = consumer.end_offsets(partitions)

            def read_to_end():
                messages.extend(message for batch in consumer.poll(100, 100_000).values() for message in batch)
                return all(consumer.position(partition) >= ends[partition] for partition in partitions)

            wait_until(read_to_end)
        consumer.close()
        return sorted(messages, key=lambda message: (message.partition, message.offset))

    def read_json(self, topic):
        return [json.loads(message.value, parse_constant=_reject_constant) for message in self.read_messages(topic)]

    def get_committed_offsets(self, topic, group):
        offsets = self.admin.list_group_offsets(group)[group]
        return {
            key.partition: value.offset for key, value in offsets.items() if key.topic == topic and value.offset >= 0
        }

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.admin.close()
        # A new client, since after a broker's restart the old one may still be backing off.
        with closing(KafkaAdminClient(bootstrap_servers=self.bootstrap)) as admin:
            admin.delete_topics([name for name in admin.list_topics() if name.startswith(self._prefix)])


def _reject_constant(constant):
    raise AssertionError(f"{constant} is not valid JSON")

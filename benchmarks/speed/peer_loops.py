"""Hand-written alternatives to `windthrow run`. Each loop is a separate process, which imports only what it needs.

python -m benchmarks.speed.peer_loops NAME BOOTSTRAP TOPIC COUNTER PROPERTIES

It counts the records that it has read in the file COUNTER, and runs until it is killed. PROPERTIES are librdkafka's,
in JSON.
"""

import gc
import sys
from collections import defaultdict

import numpy as np
import orjson
lazy from confluent_kafka import Consumer, Producer
lazy from kafka import KafkaConsumer, KafkaProducer
lazy from quixstreams import Application
lazy from river import anomaly, preprocessing

# A benchmark suspends a loop while it fills the topic.
SESSION_MS = 120_000
POLL_SIZE = 10_000


def map_counter(file, mode="r+"):
    """Return a memory-mapped integer that two processes share."""
    return memoryview(np.memmap(file, np.int64, mode, shape=1))


def create_river_scorer():
    """Return a function that scores and learns a record with its key's model, and returns whether it alerts."""
    gc.disable()  # each collection would traverse every node of every tree
    models = defaultdict(lambda: (preprocessing.MinMaxScaler(), anomaly.HalfSpaceTrees(seed=0)))

    def score_record(key, record):
        scaler, trees = models[key]
        record.pop("time", None)
        scaler.learn_one(record)
        scaled = scaler.transform_one(record)
        score = trees.score_one(scaled)
        trees.learn_one(scaled)
        return score > 0.995

    return score_record


def poll_messages(bootstrap, topic, read_count, properties):
    consumer = Consumer(
        {"bootstrap.servers": bootstrap, "group.id": topic, "auto.offset.reset": "earliest", **properties}
    )
    consumer.subscribe([topic])
    while True:
        messages = consumer.consume(POLL_SIZE, 0.1)
        yield messages
        read_count[0] += len(messages)


def run_bare(bootstrap, topic, read_count, properties):
    for messages in poll_messages(bootstrap, topic, read_count, properties):
        for message in messages:
            message.key(), orjson.loads(message.value())


def run_confluent(bootstrap, topic, read_count, properties):
    score_record, producer = create_river_scorer(), Producer({"bootstrap.servers": bootstrap})
    for messages in poll_messages(bootstrap, topic, read_count, properties):
        for message in messages:
            if score_record(message.key(), orjson.loads(message.value())):
                producer.produce(f"{topic}.alerts", message.value(), message.key())
                producer.poll(0)


def run_kafka_python(bootstrap, topic, read_count, _):
    score_record, producer = create_river_scorer(), KafkaProducer(bootstrap_servers=bootstrap)
    consumer = KafkaConsumer(
        topic, bootstrap_servers=bootstrap, group_id=topic, auto_offset_reset="earliest", session_timeout_ms=SESSION_MS
    )
    while True:
        for messages in consumer.poll(100, POLL_SIZE).values():
            for message in messages:
                if score_record(message.key, orjson.loads(message.value)):
                    producer.send(f"{topic}.alerts", message.value, message.key)
            read_count[0] += len(messages)


def run_quix(bootstrap, topic, read_count, properties):
    """The models stay in a dict. In a state store, each would be serialised for every record."""
    score_record = create_river_scorer()

    def is_alert(record, key, *_):
        read_count[0] += 1
        return score_record(key, record)

    app = Application(
        bootstrap,
        consumer_group=topic,
        auto_offset_reset="earliest",
        consumer_extra_config=properties,
        loglevel="ERROR",
    )
    app.dataframe(app.topic(topic)).filter(is_alert, metadata=True).to_topic(app.topic(f"{topic}.alerts"))
    app.run()


def main(name, bootstrap, topic, file, properties):
    loops = {loop.__name__.removeprefix("run_"): loop for loop in (run_bare, run_confluent, run_kafka_python, run_quix)}
    default_properties = {"fetch.queue.backoff.ms": 10, "session.timeout.ms": SESSION_MS}
    loops[name](bootstrap, topic, map_counter(file), default_properties | orjson.loads(properties))


if __name__ == "__main__":
    main(*sys.argv[1:])

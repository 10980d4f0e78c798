"""The time from producing a record until a `read_committed` consumer has its alert, with default settings.

python -m benchmarks.speed.service_latency [--quick]
"""

import sys
import time
from concurrent.futures import ProcessPoolExecutor
from datetime import datetime
from multiprocessing import get_context

import numpy as np
import orjson
from confluent_kafka import OFFSET_END, Consumer, Producer, TopicPartition

from benchmarks.speed.service_peers import FIELDS, KEYS, RECORDS
from benchmarks.speed.service_processes import Service
from benchmarks.support.service import encode_messages
from benchmarks.support.streams import Stream
from benchmarks.support.timing import print_table
from tests.support.broker import start_broker
from tests.support.topics import TopicManager

TICK_SECONDS = 0.002
SPIKES_PER_SECOND = 50
# The same records are sent repeatedly, because generating more would take a core from the worker.
DISTINCT_RECORDS = 20_000 * KEYS
# An alert that takes longer than this is missed, which the table would show.
ALERT_TIMEOUT_SECONDS = 5
LOW_RATE = 12_000


def produce_records(bootstrap, topic, rate, duration_seconds):
    """Produce at a constant `rate`, with spikes at random times. Return the achieved rate and the spike count."""
    frame = Stream(FIELDS, KEYS, seed=2).take_records(DISTINCT_RECORDS).to_frame()
    keys, values = encode_messages(frame)
    rng, sent_count, spike_count = np.random.default_rng(0), 0, 0
    # The queue has no limit on messages, so a broker that falls behind shows in the delays.
    producer = Producer({"bootstrap.servers": bootstrap, "acks": 1, "queue.buffering.max.messages": 0})
    producer.list_topics(topic)
    start_time = time.monotonic()
    while (elapsed := time.monotonic() - start_time) < duration_seconds:
        due_count = int(elapsed * rate)
        for number in range(sent_count, due_count):
            producer.produce(topic, values[number % len(values)], keys[number % len(values)])
        for _ in range(rng.poisson((due_count - sent_count) / rate * SPIKES_PER_SECOND)):
            spike_count += 1
            # Spikes grow exponentially, so that no key learns them as normal.
            spike = orjson.loads(values[spike_count]) | {f"x{rng.integers(FIELDS)}": 1000 * 1.02**spike_count}
            producer.produce(topic, orjson.dumps(spike), keys[spike_count])
        sent_count = due_count
        producer.poll(0)
        time.sleep(TICK_SECONDS)
    assert producer.flush(60) == 0
    return sent_count / (time.monotonic() - start_time), spike_count


def measure_delays(bootstrap, topic, rate, duration_seconds):
    """Return the achieved rate, the spike count, and each alert's end-to-end delay in milliseconds."""
    delays_ms = []
    properties = {"bootstrap.servers": bootstrap, "group.id": f"reader-{topic}", "isolation.level": "read_committed"}
    with Consumer(properties) as consumer, ProcessPoolExecutor(1, get_context("spawn")) as pool:
        partitions = consumer.list_topics(f"{topic}.alerts").topics[f"{topic}.alerts"].partitions
        consumer.assign([TopicPartition(f"{topic}.alerts", number, OFFSET_END) for number in partitions])
        producer_future = pool.submit(produce_records, bootstrap, topic, rate, duration_seconds)
        while (message := consumer.poll(ALERT_TIMEOUT_SECONDS)) is not None or not producer_future.done():
            if message is not None:
                produce_time = datetime.fromisoformat(orjson.loads(message.value())["logged_at"])
                delays_ms.append((time.time() - produce_time.timestamp()) * 1000)
    return *producer_future.result(), delays_ms


def measure_latency(is_quick):
    duration_seconds, rows = 5 if is_quick else 20, []
    with (
        start_broker() as bootstrap,
        TopicManager(bootstrap) as topics,
        Service(topics, Stream(FIELDS, KEYS)) as service,
    ):
        max_rate = 1 / min(service.start().measure_backlog(RECORDS))
        for rate in (max_rate / 2,) if is_quick else (max_rate / 2, LOW_RATE):
            achieved_rate, spike_count, delays_ms = measure_delays(bootstrap, service.topic, rate, duration_seconds)
            load = f"{round(achieved_rate, -3):,.0f}", f"{achieved_rate / max_rate:.0%}", spike_count, len(delays_ms)
            rows.append([*load, *(f"{delay:.0f}" for delay in np.percentile(delays_ms, [50, 99, 100]))])
    return ["Records a second", "Of the top load", "Spikes", "Alerts", "Median, ms", "p99, ms", "Slowest, ms"], rows


if __name__ == "__main__":
    print_table(*measure_latency("--quick" in sys.argv))

"""Writes the demo fleet to a broker, one step per second, with an incident every 90 s: feeder.py BROKERS TOPIC"""

import json
import sys
import tempfile
import time
from pathlib import Path

from confluent_kafka import Producer

from windthrow.demo.fleet import HISTORY_STEPS, Fleet
from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import Cluster
from windthrow.settings.service import ConnectionSettings

PARTITIONS = 3
EPISODES = 10_000  # ten days; then the process exits, and is restarted


def produce_readings(brokers, topic):
    cluster = Cluster(ClientFactory(ConnectionSettings(brokers=brokers)))
    cluster.connect()
    partitions = cluster.ensure_topic(topic, PARTITIONS, replica_count=1).list_partitions()
    Path(tempfile.gettempdir(), f"{topic}.ready").touch()
    # Only an empty topic needs the history that warms the models up.
    first_step = HISTORY_STEPS if any(cluster.get_end_offsets(partitions).values()) else 0
    fleet, producer = Fleet(EPISODES), Producer({"bootstrap.servers": brokers})
    start_time = time.time() - HISTORY_STEPS
    for step in range(first_step, fleet.step_count):
        time.sleep(max(0, start_time + step - time.time()))
        for host, reading in fleet.generate_readings(step):
            producer.produce(topic, json.dumps(reading), host, timestamp=round(1000 * (start_time + step)))
        producer.poll(0)
    producer.flush()


if __name__ == "__main__":
    produce_readings(*sys.argv[1:])

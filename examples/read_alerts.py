"""Prints a topic's alerts, and exits after 3 s without a new one."""

import argparse
import json

from kafka import KafkaConsumer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--brokers", default="127.0.0.1:9092")
parser.add_argument("--topic", default="readings")
arguments = parser.parse_args()

consumer = KafkaConsumer(
    f"{arguments.topic}.alerts",
    bootstrap_servers=arguments.brokers,
    auto_offset_reset="earliest",
    consumer_timeout_ms=3000,
    # Without this, a reader also sees the outputs of transactions that a crash aborted, and so sees them twice.
    isolation_level="read_committed",
)
for message in consumer:
    alert = json.loads(message.value)
    evidence = alert["fields"][0]
    print(f"{alert['time']} {alert['key']!r}: {evidence['name']!r} is {evidence['value']!r} ({alert['severity']})")
consumer.close()

"""Creates a topic and fills it with readings from three pumps, one of which overheats for three seconds."""

import argparse
import json
import random
import time

from kafka import KafkaAdminClient, KafkaProducer

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--brokers", default="127.0.0.1:9092")
parser.add_argument("--topic", default="readings")
arguments = parser.parse_args()

admin = KafkaAdminClient(bootstrap_servers=arguments.brokers)
if arguments.topic not in admin.list_topics():
    admin.create_topics({arguments.topic: {"num_partitions": 3}}, wait_for_metadata=True)
admin.close()

random.seed(0)
producer = KafkaProducer(bootstrap_servers=arguments.brokers)
start_time = int(time.time()) - 1000
for second in range(1000):
    for pump in ("pump-1", "pump-2", "pump-3"):
        reading = {"time": start_time + second, "temperature": random.gauss(60, 1), "pressure": random.gauss(4, 0.1)}
        if pump == "pump-2" and 900 <= second < 903:
            reading["temperature"] += 25
        producer.send(arguments.topic, key=pump.encode(), value=json.dumps(reading).encode())
producer.flush()
producer.close()
print(f"Sent 3,000 readings to {arguments.topic}.")

"""Runs the service on an embedded broker, produces the fleet's readings, and matches incidents to injected faults."""

import time
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime
from threading import Event

import msgspec
from confluent_kafka import Producer

from windthrow.demo.fleet import FAULTS, HISTORY_STEPS, STEP_SECONDS, Fleet, Injection
from windthrow.outputs.formatting import format_kafka_timestamp
from windthrow.outputs.records import Alert, IncidentUpdate
from windthrow.service.observer import Observer
from windthrow.service.runtime.serve import run_service
from windthrow.service.status import Status
from windthrow.settings.loading import Settings

TOPIC = "fleet"
TOPIC_SUFFIXES = ["alerts", "incidents", "metrics", "dead-letters", "windthrow.state"]
# Slow enough for the output to be read.
SECONDS_PER_EPISODE = 3


class DemoRunner(Observer):
    def __init__(self, seconds: float) -> None:
        self.fleet = Fleet(max(len(FAULTS), round(seconds / SECONDS_PER_EPISODE)))
        self.status = Status()
        self.detected: dict[Injection, IncidentUpdate] = {}
        self.false_positives: list[IncidentUpdate] = []
        self.sent_step_count = 0
        self._seconds = seconds
        self._start_time = int(time.time()) - self.fleet.step_count * STEP_SECONDS
        # librdkafka's mock cluster runs until the client that started it is closed.
        self._producer = Producer({"test.mock.num.brokers": 1, "log_level": 0})

    def run(self, stop: Event, observers: Sequence[Observer], metrics_port: int) -> None:
        for name in [TOPIC, *(f"{TOPIC}.{suffix}" for suffix in TOPIC_SUFFIXES)]:
            (broker,) = self._producer.list_topics(name, timeout=10).brokers.values()  # the metadata request creates it
        settings = Settings.from_mapping(
            {
                "brokers": f"{broker.host}:{broker.port}",
                "input": TOPIC,
                "worker_id": "demo",
                "metrics_port": metrics_port,
                "commit_interval": 0.1,
                "guarantee": "at_least_once",  # the embedded broker does not implement transaction isolation
                "kafka": {"group.protocol": "consumer"},  # and takes seconds to form a classic group
            }
        )
        with ThreadPoolExecutor(1) as pool:
            producer_future = pool.submit(self._produce_readings, stop)
            try:
                run_service(settings, stop, [self, *observers], self.status)
            finally:
                stop.set()
            producer_future.result()

    def on_commit(
        self, topic: str, partition: int, alerts: Sequence[Alert], incidents: Sequence[IncidentUpdate]
    ) -> None:
        for update in incidents:
            if update.status == "opened" and update.logged_at:
                step = (int(datetime.fromisoformat(update.logged_at).timestamp()) - self._start_time) // STEP_SECONDS
                injection = self.fleet.get_injection(step)
                if injection and injection.host == update.key and injection.steps.start <= step <= injection.steps.stop:
                    self.detected.setdefault(injection, update)
                else:
                    self.false_positives.append(update)

    def _produce_readings(self, stop: Event) -> None:
        sent_count, interval = 0, self._seconds / (self.fleet.step_count - HISTORY_STEPS)
        try:
            for step in range(self.fleet.step_count):
                if step == HISTORY_STEPS:
                    self._wait_for_worker(sent_count, stop)
                    live_at = time.monotonic()
                if step >= HISTORY_STEPS and stop.wait(live_at + (step - HISTORY_STEPS) * interval - time.monotonic()):
                    return
                timestamp = (self._start_time + step * STEP_SECONDS) * 1000
                for host, reading in self.fleet.generate_readings(step):
                    value = msgspec.json.encode({"time": format_kafka_timestamp(timestamp), **reading})
                    self._producer.produce(TOPIC, value, host, timestamp=timestamp)
                    sent_count += 1
                self._producer.poll(0)
                self.sent_step_count = step + 1
            self._wait_for_worker(sent_count, stop)
        finally:
            stop.set()

    def _wait_for_worker(self, sent_count: int, stop: Event) -> None:
        while not stop.wait(0.05):
            if (status := self.status.topics.get(TOPIC)) and status.counts["messages"] >= sent_count:
                return

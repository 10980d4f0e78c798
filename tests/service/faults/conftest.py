"""A scenario produces to a topic while faults are injected, and then compares the outputs with a fault-free run's."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from itertools import islice
from threading import Event

import pytest
from kafka import KafkaProducer

from tests.support.streams import EVENTFUL_SETTINGS, generate_eventful_steps, read_published_outputs
from tests.support.topics import encode_value, wait_until
from tests.support.workers import WorkerProcess, run_until_caught_up

# Short timeouts, and commits so frequent that a fault often occurs during one.
SHORT_TIMEOUTS = {"commit_interval": 0.05, "kafka": {"session.timeout.ms": 6000, "transaction.timeout.ms": 8000}}
STEPS_PER_BURST, MAX_STEPS = 4, 60_000


class FaultScenario(ExitStack):
    def __init__(self, topics, replica_count=1):
        super().__init__()
        self.topics, self.topic = topics, topics.create_topic(partition_count=3, replica_count=replica_count)
        self.step_count = 0
        self._stop = Event()
        self._producer_future = self.enter_context(ThreadPoolExecutor(1)).submit(self._produce_steps)
        self.callback(self._stop.set)

    def start_worker(self, worker_id="a", **settings):
        return self.enter_context(
            WorkerProcess(
                self.topics.bootstrap, self.topic, worker_id=worker_id, **EVENTFUL_SETTINGS | SHORT_TIMEOUTS | settings
            )
        )

    def wait_for_progress(self, *workers):
        """Wait until each worker holds partitions and has committed more records."""
        for worker in workers:
            initial_count = worker.get_metric("windthrow_records_total")
            wait_until(lambda w=worker, b=initial_count: w.get_metric("windthrow_records_total") > b + 200, 180)

    def stop_producer(self):
        wait_until(lambda: self.step_count > 800 or self._producer_future.done())
        self._stop.set()
        self._producer_future.result()

    def collect_outputs(self, worker_id="a", **settings):
        """The outputs under faults, after a last worker has caught up, and those of a fault-free run."""
        self.stop_producer()
        bootstrap, topic, reference = self.topics.bootstrap, self.topic, f"{self.topic}.reference"
        run_until_caught_up(bootstrap, topic, worker_id=worker_id, **EVENTFUL_SETTINGS | SHORT_TIMEOUTS | settings)
        outputs = {
            f"{kind}_topic": f"{reference}.{kind.replace('_', '-')}" for kind in ("alerts", "incidents", "dead_letters")
        }
        counts = run_until_caught_up(
            bootstrap, topic, group=f"reference-{topic}", **EVENTFUL_SETTINGS | outputs | settings
        )
        expected = read_published_outputs(self.topics, reference)
        assert all(expected.values()) and counts["evicted"] and counts["expired"]
        assert {json.loads(update)["kind"] for update in expected["incidents"]} == {"anomaly", "silence"}
        print(f"{counts['records']} records;", {kind: len(records) for kind, records in expected.items()})
        return read_published_outputs(self.topics, topic), expected

    def assert_exactly_once(self, worker_id="a"):
        actual, expected = self.collect_outputs(worker_id)
        for kind in expected:
            extra, missing = (
                Counter(left[kind]) - Counter(right[kind]) for left, right in ((actual, expected), (expected, actual))
            )
            for label, records in (("extra", extra), ("missing", missing)):
                print(f"{records.total()} {kind} {label}", *islice(records.elements(), 10), sep="\n")
        assert actual == expected

    def _produce_steps(self):
        producer = KafkaProducer(bootstrap_servers=self.topics.bootstrap, linger_ms=20, max_block_ms=180_000)
        for messages in islice(generate_eventful_steps(), MAX_STEPS):
            for key, value, timestamp in messages:
                producer.send(self.topic, encode_value(value), encode_value(key), timestamp_ms=timestamp)
            self.step_count += 1
            if self.step_count % STEPS_PER_BURST == 0 and self._stop.wait(0.05):
                break
        producer.flush()
        producer.close()


@pytest.fixture
def scenario(topics):
    with FaultScenario(topics) as created:
        yield created


@pytest.fixture
def scenario_factory():
    """Creates a scenario on the test's own cluster."""
    return FaultScenario

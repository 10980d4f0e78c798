from confluent_kafka import Producer, TopicPartition
from hypothesis import given
from hypothesis import strategies as st

from tests.support.topics import wait_until
from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.reader import (
    FETCH_MIN_BYTES,
    FETCH_WAIT_SECONDS,
    FILL_TIMEOUT_SECONDS,
    POLL_SIZE,
    consume_batch,
    get_fetch_properties,
)
from windthrow.service.runtime.group_consumer import create_group_consumer
from windthrow.settings.service import WorkerSettings


class FakeConsumer:
    """Each message is the time at which it arrives. Only waiting advances the clock, by whole milliseconds."""

    def __init__(self, arrivals):
        self.arrivals, self.now = sorted(arrivals), 0.0

    def consume(self, max_count, timeout):
        deadline = self.now + int(timeout * 1000) / 1000
        batch = [arrival for arrival in self.arrivals[:max_count] if arrival <= deadline]
        del self.arrivals[: len(batch)]
        self.now = max(self.now, batch[-1]) if len(batch) == max_count else deadline
        return batch


def run_polls(arrivals, timeout=2 * FETCH_WAIT_SECONDS):
    """Yield the end time and the messages of each non-empty poll."""
    consumer = FakeConsumer(arrivals)
    while consumer.arrivals:
        started_at, polled = consumer.now, consume_batch(consumer, timeout)
        assert polled or consumer.now > started_at, "the caller would busy-wait"
        if polled:
            yield consumer.now, polled


def test_the_partitions_of_a_fetch_are_polled_together():
    arrivals = [fetch * FETCH_WAIT_SECONDS + partition / 10_000 for fetch in range(5) for partition in range(8)]
    assert [len(polled) for _, polled in run_polls(arrivals)] == [8] * 5


def test_a_backlog_fills_each_poll_without_waiting():
    assert [(ended_at, len(polled)) for ended_at, polled in run_polls([0] * 3 * POLL_SIZE)] == [(0, POLL_SIZE)] * 3


@given(st.lists(st.floats(0, 0.5), max_size=40), st.floats(0.0001, 0.3))
def test_no_message_is_lost_or_delayed(arrivals, timeout):
    results = list(run_polls(arrivals, timeout))
    assert [message for _, polled in results for message in polled] == sorted(arrivals)
    assert all(ended_at <= polled[0] + FILL_TIMEOUT_SECONDS for ended_at, polled in results)


def test_a_short_commit_interval_shortens_the_fetch_wait():
    assert [get_fetch_properties(interval)["fetch.wait.max.ms"] for interval in (0.01, 0.5, 60)] == [10, 100, 100]


def test_the_broker_delays_a_fetch_until_it_has_min_bytes(bootstrap, topics):
    topic, producer = topics.create_topic(partition_count=1), Producer({"bootstrap.servers": bootstrap, "linger.ms": 0})
    settings = WorkerSettings.from_mapping({"brokers": bootstrap, "kafka": {"fetch.wait.max.ms": 50_000}})
    with create_group_consumer(ClientFactory(settings), settings, "a", "roundrobin") as consumer:
        consumer.assign([TopicPartition(topic, 0, 0)])
        for size in (1, 2, 3, FETCH_MIN_BYTES):
            assert not consume_batch(consumer, 0.2)
            producer.produce(topic, bytes(size))
            assert producer.flush(30) == 0
        assert list(map(len, wait_until(lambda: consume_batch(consumer, 1), 30))) == [1, 2, 3, FETCH_MIN_BYTES]

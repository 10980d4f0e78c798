"""The forwarder's order, on simulated partitions that are fetched unevenly."""

import random
from concurrent.futures import Future
from types import SimpleNamespace
from unittest.mock import Mock

import numpy as np
import pytest

from tests.support.streams import START_MS
from windthrow.kafka.cluster import Partition
from windthrow.kafka.messages import Messages
from windthrow.kafka.partition_buffer import PartitionBuffer, merge_by_timestamp
from windthrow.service.tasks import forwarder

POLL_MS = 25


class SimulatedInput:
    """One message a millisecond. Each partition's messages reach the broker after its own delay, below the skew."""

    def __init__(self, rng, partition_count, first_timestamp):
        self.now_ms, self.forwarded, self._first_timestamp = 0, [], first_timestamp
        indices = np.array([rng.randrange(partition_count) for _ in range(2000)])
        self._sent_at = [np.flatnonzero(indices == number) for number in range(partition_count)]
        self._delays = [rng.uniform(0, 1000 * forwarder.SKEW_SECONDS) for _ in range(partition_count)]
        self.buffers = [PartitionBuffer(Partition("in", number), 0, 0) for number in range(partition_count)]
        for buffer in self.buffers:
            buffer.apply_backpressure(Mock())

    def get_end_offset(self, number):
        return int(np.searchsorted(self._sent_at[number], self.now_ms - self._delays[number]))

    def request_offsets(self, partitions, _):
        futures = {partition: Future() for partition in partitions}
        for partition, future in futures.items():
            future.set_result(SimpleNamespace(offset=self.get_end_offset(partition.number)))
        return futures

    def fetch_messages(self, buffer, max_count):
        number = buffer.partition.number
        offsets = np.arange(buffer.position, self.get_end_offset(number))[:max_count]
        if count := len(offsets):
            timestamps = self._first_timestamp + self._sent_at[number][offsets]
            buffer.add_polled(
                Messages([b""] * count, [None] * count, np.full(count, number), offsets, timestamps, 0 * offsets)
            )

    def bundle_messages(self, _, buffers, cut=()):
        messages, counts = merge_by_timestamp(buffers, cut)
        self.forwarded += (messages.timestamps - self._first_timestamp).tolist()
        for buffer, count in zip(buffers, counts, strict=True):
            buffer.remove_messages(count)


def run_simulation(monkeypatch, seed, first_timestamp):
    rng = random.Random(seed)
    simulated = SimulatedInput(rng, rng.randint(1, 6), first_timestamp)
    monkeypatch.setattr(forwarder, "time", SimpleNamespace(monotonic=lambda: simulated.now_ms / 1000))
    monkeypatch.setattr(forwarder, "bundle_messages", simulated.bundle_messages)
    instance = forwarder.Forwarder(simulated, Mock())
    for _ in range(400):
        # An occasional long pause leaves a backlog behind end offsets that are out of date.
        simulated.now_ms += rng.choices((POLL_MS, 20 * POLL_MS), (30, 1))[0]
        for buffer in simulated.buffers:
            simulated.fetch_messages(buffer, rng.choice((0, 5, 200)))
        list(instance.forward_messages(simulated.buffers))
    return simulated.forwarded


@pytest.mark.parametrize("seed", range(20))
def test_messages_are_forwarded_in_time_order(monkeypatch, seed):
    assert run_simulation(monkeypatch, seed, START_MS) == list(range(2000))


def test_future_timestamps_block_no_message(monkeypatch):
    assert sorted(run_simulation(monkeypatch, 0, 10 * START_MS)) == list(range(2000))

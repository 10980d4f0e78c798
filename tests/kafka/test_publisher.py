"""A commit always terminates."""

from itertools import count
from threading import Event
from types import SimpleNamespace
from unittest.mock import Mock

import pytest

from windthrow.kafka import publisher
from windthrow.kafka.cluster import Partition
from windthrow.kafka.publisher import CommitFailedError, ProducerRecord, TransactionalPublisher


def test_a_producer_that_stops_sending_is_replaced_and_a_slow_one_is_not(monkeypatch):
    monkeypatch.setattr(publisher, "time", SimpleNamespace(monotonic=count().__next__))
    stalled, slow = Mock(**{"flush.side_effect": [1] * 100}), Mock(**{"flush.side_effect": range(100, -1, -1)})
    instance = TransactionalPublisher(
        Mock(**{"create_producer.side_effect": [stalled, slow]}), Mock(), 1000, Mock(), transactional_id="id"
    )
    instance.open_producer()
    phases = [[ProducerRecord("alerts", None, b"{}")]]
    with pytest.raises(CommitFailedError, match="stopped sending") as failure:
        instance.commit(phases, {})
    assert failure.type is CommitFailedError
    instance.commit(phases, {})
    assert (stalled.commit_transaction.call_count, slow.commit_transaction.call_count) == (0, 1)


def test_a_producer_that_hangs_on_the_offsets_is_replaced(monkeypatch):
    monkeypatch.setattr(publisher, "STALL_TIMEOUT_SECONDS", 0)
    released, healthy = Event(), Mock(**{"flush.return_value": 0})
    stalled = Mock(**{"flush.return_value": 0, "send_offsets_to_transaction.side_effect": lambda *_: released.wait(30)})
    instance = TransactionalPublisher(
        Mock(**{"create_producer.side_effect": [stalled, healthy]}), Mock(), 1000, Mock(), transactional_id="id"
    )
    instance.open_producer()
    with pytest.raises(CommitFailedError, match="stopped sending") as failure:
        instance.commit([], {Partition("in", 0): 7})
    released.set()
    assert failure.type is CommitFailedError
    instance.commit([], {Partition("in", 0): 7})
    assert (stalled.commit_transaction.call_count, healthy.commit_transaction.call_count) == (0, 1)

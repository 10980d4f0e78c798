"""A worker whose client does not rejoin the group."""

from types import SimpleNamespace
from unittest.mock import Mock

from windthrow.service.runtime import group_consumer
from windthrow.service.status import Status


def test_a_dropped_worker_is_not_ready_and_times_out_only_while_kafka_responds(monkeypatch):
    clock, status, consumer = Mock(return_value=0), Status(), Mock(consume=Mock(return_value=[]))
    monkeypatch.setattr(group_consumer, "time", SimpleNamespace(monotonic=clock))
    assignment = Mock(topics={}, restoring_count=0, list_rekeyed_inputs=Mock(return_value=[]))
    instance = group_consumer.GroupConsumer("a", consumer, "cooperative-sticky", assignment, Mock(), status)

    def poll_after(seconds):
        clock.return_value += seconds
        instance.poll_messages(0)
        return instance.has_join_timed_out

    instance.join_group()
    callbacks = consumer.subscribe.call_args.kwargs
    callbacks["on_assign"](consumer, [])
    assert (poll_after(1000), status.problems) == (False, {})

    callbacks["on_lost"](consumer, [])
    assert status.problems == {"start": "joining the group"}
    status.set_problem("kafka", "Kafka is not responding")
    assert not poll_after(1000)
    status.set_problem("kafka", None)
    assert not poll_after(group_consumer.JOIN_TIMEOUT_SECONDS - 1)
    assert poll_after(2)

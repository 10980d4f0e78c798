"""Several workers share the scored partitions evenly, and together give the output of `scan`."""

import signal
from collections import Counter
from contextlib import ExitStack, contextmanager
from itertools import product

import pytest
from confluent_kafka import Consumer, ConsumerGroupState
from confluent_kafka.admin import AdminClient

from tests.support.streams import assert_same_as_scan, distribute_round_robin, generate_readings
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id, suspend_processes


def get_assignments(bootstrap, group):
    """Each member's partition count by topic, according to the broker. Empty during a rebalance."""
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0})
    description = admin.describe_consumer_groups([group])[group].result()
    members = description.members if description.state == ConsumerGroupState.STABLE else []
    return [Counter(partition.topic for partition in member.assignment.topic_partitions) for member in members]


def wait_for_assignments(bootstrap, group, worker_count, partition_counts):
    """The assignments, once `worker_count` members hold all the partitions in `partition_counts`."""

    def get_complete_assignments():
        assignments = get_assignments(bootstrap, group)
        is_complete = sum(assignments, Counter()) >= Counter(partition_counts)
        return assignments if is_complete and len(assignments) == worker_count else None

    return wait_until(get_complete_assignments, 180)


def get_imbalance(assignments, *topic_names):
    totals = [sum(assignment[name] for name in topic_names) for assignment in assignments]
    return max(totals) - min(totals)


@contextmanager
def run_workers(bootstrap, topic, worker_count, **settings):
    """The first worker starts alone, so that the others must take partitions over from it."""
    with ExitStack() as stack:
        workers = []
        for index in range(worker_count):
            workers.append(stack.enter_context(WorkerProcess(bootstrap, topic, worker_id=f"w{index}", **settings)))
            workers[0].wait_until_ready()
        yield workers


def wait_for_records(workers, record_count):
    wait_until(lambda: sum(worker.get_metric("windthrow_records_total") for worker in workers) >= record_count, 180)


MATRIX = [
    pytest.param(*case, marks=() if case == (2, 6, True) else pytest.mark.slow)
    for case in product((2, 3, 5), (6, 12), (True, False))
]


@pytest.mark.parametrize(("worker_count", "partition_count", "rekeyed"), MATRIX)
def test_workers_share_the_scoring_and_read_a_backlog_in_time_order(
    bootstrap, topics, worker_count, partition_count, rekeyed
):
    topic, messages = (
        topics.create_topic(partition_count),
        generate_readings(key_count=25, step_count=300, step_ms=60_000),
    )
    scored_topic = f"{topic}.{get_group_id(topic)}.rekey" if rekeyed else topic
    # Small fetches deliver the backlog in runs from one partition at a time.
    settings = {"kafka": {"max.partition.fetch.bytes": 10_000}} | ({"key": "host"} if rekeyed else {})
    with run_workers(bootstrap, topic, worker_count, **settings) as workers:
        assignments = wait_for_assignments(
            bootstrap, get_group_id(topic), worker_count, {scored_topic: partition_count}
        )
        for worker in workers:
            worker.wait_until_ready()
        with suspend_processes(worker.process for worker in workers):
            sources = topics.send_messages(
                topic, distribute_round_robin(messages, partition_count) if rekeyed else messages, batch_size=5000
            )
        wait_for_records(workers, len(messages))
        assert sum(worker.get_metric("windthrow_records_total") for worker in workers) == len(messages)
    assert get_imbalance(assignments, scored_topic) <= 1
    assert {update["kind"] for update in topics.read_json(f"{topic}.incidents")} == {"anomaly"}
    assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources)


def test_each_of_several_inputs_is_shared_and_survives_the_loss_of_a_worker(bootstrap, topics):
    plain, rekeyed, messages = (
        topics.create_topic(3),
        topics.create_topic(3),
        generate_readings(key_count=7, spike_rate=0.01),
    )
    scored = {plain: 3, f"{rekeyed}.{get_group_id(plain)}.rekey": 3}
    inputs, sources = {plain: messages, rekeyed: distribute_round_robin(messages, 3)}, {}
    with run_workers(bootstrap, plain, 2, topics={rekeyed: {"key": "host"}}) as workers:
        assignments = wait_for_assignments(bootstrap, get_group_id(plain), 2, scored)
        assert [get_imbalance(assignments, *names) for names in (*zip(scored), scored)] == [1, 1, 0]
        with suspend_processes(worker.process for worker in workers):
            for topic, sent in inputs.items():
                sources[topic] = topics.send_messages(topic, sent[:1400])
        wait_for_records(workers, 2 * 1400)

        forwarder, survivor = sorted(workers, key=lambda worker: -worker.get_metric("windthrow_rekeyed_total"))
        record_count = survivor.get_metric("windthrow_records_total")
        assert forwarder.stop(signal.SIGTERM) == 0
        with suspend_processes([survivor.process]):
            for topic, sent in inputs.items():
                sources[topic] += topics.send_messages(topic, sent[1400:])
        wait_for_records([survivor], record_count + 2 * 1400)
    for topic in inputs:
        assert_same_as_scan(topics.read_json(f"{topic}.alerts"), messages, sources[topic])


@pytest.mark.parametrize("is_replaced", [False, True])
def test_an_input_is_not_rekeyed_while_a_member_subscribes_to_it(bootstrap, topics, is_replaced):
    """Such a member re-keys the input itself. A worker that takes over its id inherits its assignment."""
    topic = topics.create_topic(2)
    topics.send_messages(topic, distribute_round_robin(generate_readings(step_count=10), 2))
    membership = {"group.id": get_group_id(topic), "group.instance.id": "old", "heartbeat.interval.ms": 500}
    membership |= {"partition.assignment.strategy": "cooperative-sticky", "enable.auto.commit": False}
    with Consumer({"bootstrap.servers": bootstrap} | membership) as member:
        member.subscribe([topic])
        wait_until(lambda: member.poll(0.1) or member.assignment())
        if is_replaced:
            member.close()  # a static member stays in the group
        with WorkerProcess(bootstrap, topic, key="host", worker_id="old" if is_replaced else "new") as worker:
            if not is_replaced:
                wait_until(lambda: member.poll(0.1) or "re-keying starts when" in worker.log, 180)
                worker.wait_until_ready()
                assert worker.get_metric("windthrow_rekeyed_total") == 0
                member.unsubscribe()
                wait_until(lambda: member.poll(0.1) or not member.assignment())
            wait_until(lambda: worker.get_metric("windthrow_records_total") == 40)

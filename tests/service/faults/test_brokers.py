"""Brokers that are stopped or suspended, and then recover."""

import signal
import time

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import OffsetSpec

from tests.support.broker import wait_for_brokers
from tests.support.streams import generate_readings
from tests.support.topics import TopicManager, wait_until
from tests.support.workers import run_until_caught_up, suspend_processes
from windthrow.kafka.clients import ClientFactory
from windthrow.kafka.cluster import Cluster, collect_offsets
from windthrow.kafka.errors import BrokerError
from windthrow.settings.service import ConnectionSettings


@pytest.mark.parametrize("min_suspended_seconds", [0, pytest.param(80, marks=pytest.mark.slow)])
def test_exactly_once_with_a_suspended_broker(cluster_factory, scenario_factory, min_suspended_seconds):
    """Its connections stay open, so only a timeout can detect it."""
    with cluster_factory() as cluster, TopicManager(cluster.bootstrap) as topics, scenario_factory(topics) as scenario:
        worker = scenario.start_worker()
        scenario.wait_for_progress(worker)
        client = Cluster(ClientFactory(ConnectionSettings.from_mapping({"brokers": cluster.bootstrap})))
        partitions = client.require_topic(scenario.topic).list_partitions()
        with suspend_processes(cluster.processes.values()):
            resume_at = time.monotonic() + min_suspended_seconds
            lookup = client.request_offsets(partitions, OffsetSpec.latest())
            wait_until(lambda: "Kafka is not responding" in worker.get_page("/readyz")[1], 30)
            # A restore must not take the client's placeholder for the end of a log.
            with pytest.raises(KafkaException):
                collect_offsets(lookup)
            while time.monotonic() < resume_at:
                assert (worker.get_page("/readyz")[0], worker.get_page("/healthz")[0]) == (503, 200)
                time.sleep(1)
        worker.wait_until_ready()
        scenario.wait_for_progress(worker)
        assert worker.stop() == 0
        scenario.assert_exactly_once()


@pytest.mark.slow
def test_exactly_once_with_a_broker_restart(cluster_factory, scenario_factory):
    with cluster_factory() as cluster, TopicManager(cluster.bootstrap) as topics, scenario_factory(topics) as scenario:
        worker = scenario.start_worker()
        for signal_number in (signal.SIGTERM, signal.SIGKILL):
            scenario.wait_for_progress(worker)
            cluster.stop(0, signal_number)
            wait_until(lambda: "Kafka is not responding" in worker.get_page("/readyz")[1])
            assert worker.get_page("/healthz")[0] == 200
            cluster.start(0)
            wait_for_brokers(cluster.bootstrap)
        scenario.wait_for_progress(worker)
        worker.wait_until_ready()

        # Without a broker to accept the last commit, a stop times out and logs the cause.
        cluster.stop(0)
        worker.process.terminate()
        assert worker.wait_for_exit(40) == 1
        assert "without a last commit" in worker.log
        cluster.start(0)
        wait_for_brokers(cluster.bootstrap)
        if cluster.has_lost_transaction_markers():
            pytest.xfail("the broker lost a transaction's markers as it shut down, so it no longer gives exactly-once")
        scenario.assert_exactly_once()


@pytest.mark.slow
def test_exactly_once_with_the_loss_of_one_of_three_brokers(cluster_factory, scenario_factory):
    """Each is lost in turn, so the group's and the transactions' coordinators are among them."""
    with (
        cluster_factory(node_count=3) as cluster,
        TopicManager(cluster.bootstrap) as topics,
        scenario_factory(topics, replica_count=3) as scenario,
    ):
        worker = scenario.start_worker()
        for node in range(3):
            scenario.wait_for_progress(worker)
            cluster.stop(node)
            scenario.wait_for_progress(worker)
            scenario.wait_for_progress(worker)
            cluster.start(node)
            wait_until(cluster.is_in_sync, 180)
        assert worker.stop() == 0
        scenario.assert_exactly_once()


@pytest.mark.slow
def test_a_cluster_without_transaction_support_gives_a_clear_error(cluster_factory):
    kafka_defaults = {"transaction.state.log.replication.factor": 3}
    with cluster_factory(properties=kafka_defaults) as cluster, TopicManager(cluster.bootstrap) as topics:
        topic = topics.create_topic()
        topics.send_messages(topic, generate_readings(step_count=10))
        with pytest.raises(BrokerError, match="fewer than three brokers"):
            run_until_caught_up(cluster.bootstrap, topic)
        assert run_until_caught_up(cluster.bootstrap, topic, guarantee="at_least_once")["records"] == 40

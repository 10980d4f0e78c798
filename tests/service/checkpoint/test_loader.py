from concurrent.futures import ThreadPoolExecutor

import pytest
from confluent_kafka import Producer

from tests.support.streams import generate_readings
from tests.support.topics import wait_until
from tests.support.workers import get_group_id, run_until_caught_up
from windthrow.service.checkpoint import loader

pytestmark = pytest.mark.kafka


def test_a_restore_blocked_by_an_open_transaction_logs_a_warning(bootstrap, topics, monkeypatch, caplog):
    monkeypatch.setattr(loader, "STALL_WARNING_SECONDS", 1)
    topic = topics.create_topic()
    state = f"{topic}.{get_group_id(topic)}.state"
    run_until_caught_up(bootstrap, topic)
    topics.send_messages(topic, generate_readings(step_count=10))
    producer = Producer({"bootstrap.servers": bootstrap, "transactional.id": topic})
    producer.init_transactions(30)
    producer.begin_transaction()
    producer.produce(state, b"never committed", b"manifest", 0)
    producer.flush(30)

    with ThreadPoolExecutor(1) as pool:
        future = pool.submit(run_until_caught_up, bootstrap, topic)
        wait_until(lambda: f"cannot read {state}[0] to the end" in caplog.text)
        assert not future.done()
        producer.abort_transaction(30)
        assert future.result()["records"] == 40

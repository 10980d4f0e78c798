"""A worker between real Kafka, Prometheus and Alertmanager, set up as in deploy/."""

import json
import re
import subprocess
import time
from contextlib import ExitStack

from tests.support.http_receiver import HttpReceiver
from tests.support.live_messages import SPECIAL_KEYS, generate_noise, generate_spikes
from tests.support.monitoring_stack import (
    DEPLOY,
    ROOT,
    query_prometheus,
    require_program,
    run_alertmanager,
    run_prometheus,
)
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, get_group_id
from windthrow.service.checkpoint.state_records import SavedState

KEYS = [*SPECIAL_KEYS, "normal"]


def load_dashboard_queries():
    panels = json.loads((DEPLOY / "grafana/dashboards/windthrow.json").read_text())["panels"]
    expressions = [target["expr"] for panel in panels for target in panel.get("targets", ())]
    return [expression.replace("$topic", ".+").replace("$__rate_interval", "5m") for expression in expressions]


def test_an_incident_notifies_once_and_resolves_and_every_dashboard_panel_has_data(bootstrap, topics, tmp_path):
    topic, key = topics.create_topic(partition_count=2), SPECIAL_KEYS[1]
    with ExitStack() as stack:
        alertmanager_receiver, webhook_receiver = (
            stack.enter_context(HttpReceiver()),
            stack.enter_context(HttpReceiver()),
        )
        alertmanager_address = stack.enter_context(run_alertmanager(tmp_path, alertmanager_receiver.url))
        receivers = {
            "alertmanager": f"http://{alertmanager_address}",
            "webhook": webhook_receiver.url,
            "page_url": "http://127.0.0.1:9464",
        }
        intervals = {"feed_resend_interval": 2, "alertmanager_min_firing": 3, "worker_id": "only"}
        worker = stack.enter_context(WorkerProcess(bootstrap, topic, **receivers, **intervals))
        worker.wait_until_ready()
        prometheus_address = stack.enter_context(
            run_prometheus(tmp_path, worker.wait_for_log(r"http://(127\S+)")[1], alertmanager_address)
        )
        wait_until(lambda: query_prometheus(prometheus_address, "windthrow_ready"))

        topics.send_messages(topic, generate_noise(KEYS, 600) + generate_spikes(key))
        wait_until(lambda: alertmanager_receiver.bodies)
        (alert,) = alertmanager_receiver.bodies[0]["alerts"]
        (opened,) = topics.read_json(f"{topic}.incidents")
        identity = {"group": get_group_id(topic), "topic": topic, "key": key, "incident": opened["incident"]}
        assert (alert["status"], alert["labels"]) == ("firing", {"alertname": "WindthrowAnomaly", **identity})
        assert alert["annotations"]["summary"].startswith(f"{key}: cpu is 950, expected 40")

        wait_until(lambda: len(webhook_receiver.bodies) > 6)  # by now it would have expired without resends
        assert [
            expression
            for expression in load_dashboard_queries()
            if not query_prometheus(prometheus_address, expression)
        ] == []
        assert {item["metric"]["key"] for item in query_prometheus(prometheus_address, "windthrow_key_score")} == set(
            KEYS
        )
        assert query_prometheus(prometheus_address, "topk(1, windthrow_key_score)")[0]["metric"]["key"] == key

        metrics = worker.get_page("/metrics")[1]
        result = subprocess.run(
            [require_program("promtool"), "check", "metrics"], input=metrics.encode(), capture_output=True
        )
        assert (result.returncode, result.stdout + result.stderr) == (0, b"")
        exposed = set(re.findall(r"^# TYPE (windthrow_\w+)", metrics, re.MULTILINE))
        assert exposed == set(re.findall(r"`(windthrow_\w+)`", (ROOT / "docs/metrics.md").read_text()))
        assert set(re.findall(r"windthrow_\w+", (DEPLOY / "prometheus/rules.yml").read_text())) <= exposed

        topics.send_messages(topic, generate_noise(KEYS, 100, seed=1))
        wait_until(lambda: len(alertmanager_receiver.bodies) > 1)
        time.sleep(5)  # the resolution is resent meanwhile
        notified = [(body["status"], body["commonLabels"]["alertname"]) for body in alertmanager_receiver.bodies]
        assert notified == [("firing", "WindthrowAnomaly"), ("resolved", "WindthrowAnomaly")]
        assert webhook_receiver.get_status_changes() == [(key, "firing"), (key, "resolved")]

        assert worker.stop() == 0
        wait_until(lambda: alertmanager_receiver.bodies[-1]["commonLabels"]["alertname"] == "WindthrowDown")


def test_a_backlog_notifies_only_open_incidents_and_a_restart_keeps_them_firing(bootstrap, topics, receiver):
    topic, keys = topics.create_topic(), ["resolved", "open"]
    backlog = (
        generate_noise(keys, 400, age=7200)
        + generate_spikes("resolved", age=7200)
        + generate_noise(keys, 20_000, 1, 3600)
        + generate_spikes("open", age=3600)
    )
    topics.send_messages(topic, backlog)
    with WorkerProcess(bootstrap, topic, webhook=receiver.url, commit_interval=0.01) as worker:
        wait_until(receiver.get_status_changes)
        assert worker.stop() == 0
    assert receiver.get_status_changes() == [("open", "firing")]
    with WorkerProcess(bootstrap, topic, webhook=receiver.url):
        wait_until(lambda: len(receiver.get_incidents()) == 2)
        topics.send_messages(topic, generate_noise(keys, 100, 2))
        wait_until(lambda: len(receiver.get_incidents()) == 3)
    assert [item["status"] for item in receiver.get_incidents()] == ["firing", "firing", "resolved"]
    assert len({item["incident"] for item in receiver.get_incidents()}) == 1


def test_an_outage_without_recent_alerts_keeps_firing_until_it_recovers(bootstrap, topics, receiver):
    topic, now, messages = topics.create_topic(), int(time.time()), []
    for minute, (key, record, _) in enumerate(generate_noise(["a"], 800), -800):
        record |= {"time": now + 60 * minute, "cpu": record["cpu"] + 900 * (-240 <= minute < -60)}
        messages.append((key, record, 1000 * record["time"]))
    topics.send_messages(topic, messages[:-60])
    settings = {"webhook": receiver.url, "feed_resend_interval": 1, "worker_id": "a"}
    with WorkerProcess(bootstrap, topic, **settings) as worker:
        wait_until(lambda: len(receiver.get_incidents()) > 2)
        assert worker.stop() == 0
    alerts, sent_count = topics.read_json(f"{topic}.alerts"), len(receiver.get_incidents())
    assert alerts[-1]["source"]["offset"] < len(messages) - 180
    with WorkerProcess(bootstrap, topic, **settings) as worker:
        wait_until(lambda: len(receiver.get_incidents()) > sent_count + 1)
        assert {item["status"] for item in receiver.get_incidents()} == {"firing"}
        assert worker.get_metric("windthrow_open_incidents") == 1
        assert "cpu is anomalous" in worker.get_page("/")[1]
        topics.send_messages(topic, messages[-60:])
        wait_until(lambda: receiver.get_incidents()[-1]["reason"] == "recovered")
    assert {item["incident"] for item in receiver.get_incidents()} == {alerts[0]["incident"]}


def test_a_resolution_pending_at_a_crash_is_sent_by_the_next_worker(bootstrap, topics, receiver):
    topic = topics.create_topic()
    with WorkerProcess(bootstrap, topic, webhook=receiver.url, worker_id="a"):
        topics.send_messages(topic, generate_noise(["a"], 400) + generate_spikes("a"))
        wait_until(receiver.get_status_changes)
    with (
        HttpReceiver() as blocked_receiver,
        WorkerProcess(bootstrap, topic, webhook=blocked_receiver.url, worker_id="a") as worker,
    ):
        blocked_receiver.responsive.clear()
        topics.send_messages(topic, generate_noise(["a"], 100, 1))
        wait_until(lambda: worker.get_metric("windthrow_incidents_resolved_total"))
        topics.send_messages(topic, generate_noise(["a"], 10, 2))  # later commits must keep it too
        wait_until(lambda: worker.get_metric("windthrow_records_total") == 110)
    with WorkerProcess(bootstrap, topic, webhook=receiver.url, worker_id="a"):
        wait_until(lambda: len(receiver.get_incidents()) == 2)

        def read_manifest():
            state = topics.read_messages(f"{topic}.{get_group_id(topic)}.state")
            return SavedState({message.key: message.value for message in state}).manifest

        wait_until(lambda: not read_manifest().pending_resolutions)
    fired, resolved = receiver.get_incidents()
    assert (resolved["incident"], resolved["status"], resolved["reason"]) == (
        fired["incident"],
        "resolved",
        "recovered",
    )


def test_a_blocked_receiver_delays_neither_scoring_nor_shutdown(bootstrap, topics, receiver):
    topic = topics.create_topic()
    receiver.responsive.clear()
    with WorkerProcess(bootstrap, topic, webhook=f"{receiver.url}/secret-path") as worker:
        topics.send_messages(topic, generate_noise(["a"], 400) + generate_spikes("a"))
        wait_until(lambda: receiver.request_count)
        topics.send_messages(topic, generate_noise(["a"], 599, 1))
        wait_until(lambda: worker.get_metric("windthrow_records_total") == 1000)
        assert worker.get_page("/readyz")[0] == 200
        assert worker.stop() == 0
        assert not receiver.bodies
        assert "secret-path" not in worker.log

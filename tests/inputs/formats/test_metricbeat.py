"""Metricbeat's dimensions identify a series, and its free text is not scored."""

import pytest

from tests.inputs.helpers import create_decoder, decode_messages, get_fields, get_rows, make_text_cell


def build_event(dataset, values):
    """`values` are named by dotted paths."""
    event = {"event": {"dataset": dataset}, "host": {"name": "a"}}
    for path, value in values.items():
        *parents, leaf = path.split(".")
        node = event
        for parent in parents:
            node = node.setdefault(parent, {})
        node[leaf] = value
    return event


def decode_events(*events):
    """Decodes twice, since the second call takes the fast path."""
    decoder = create_decoder(format="metricbeat")
    first, second = (decode_messages(*events, decoder=decoder) for _ in range(2))
    assert get_rows(first) == get_rows(second)
    return second


@pytest.mark.parametrize(
    ("dataset", "values", "expected_labels"),
    [
        (
            "kafka.consumergroup",
            {"kafka.topic.name": "t", "kafka.partition.id": 0, "kafka.consumergroup.id": "g", "kafka.broker.id": 2},
            'host="a",id="g",partition.id="0",topic.name="t"',
        ),
        (
            "kafka.partition",
            {"kafka.topic.name": "t", "kafka.partition.id": 1, "kafka.partition.partition.replica": 2},
            'host="a",id="1",partition.partition.replica="2",topic.name="t"',
        ),
        (
            "aws.cloudwatch",
            {"aws.dimensions.QueueName": "q", "aws.cloudwatch.namespace": "AWS/SQS", "cloud.region": "eu-west-1"},
            'QueueName="q",cloud.region="eu-west-1",cloudwatch.namespace="AWS/SQS",host="a"',
        ),
        ("azure.monitor", {"azure.resource.id": "r", "azure.dimensions.api": "x"}, 'api="x",host="a",resource.id="r"'),
        ("gcp.pubsub", {"gcp.labels.resource.topic_id": "t"}, 'host="a",resource.topic_id="t"'),
        (
            "haproxy.stat",
            {"haproxy.stat.proxy.name": "web", "haproxy.stat.service_name": "s1"},
            'host="a",stat.proxy.name="web",stat.service_name="s1"',
        ),
        (
            "windows.perfmon",
            {"windows.perfmon.object": "Disk", "windows.perfmon.instance": "C:"},
            'host="a",perfmon.instance="C:",perfmon.object="Disk"',
        ),
        ("rabbitmq.queue", {"rabbitmq.vhost": "/", "rabbitmq.queue.name": "q"}, 'host="a",name="q",vhost="/"'),
        ("postgresql.statement", {"postgresql.statement.query.id": 2**60}, f'host="a",statement.query.id="{2**60}"'),
        ("prometheus.collector", {"prometheus.labels.job": "j"}, 'host="a",job="j"'),
        ("kubernetes.state_job", {"kubernetes.job.name": "backup"}, 'host="a",name="backup"'),
        ("statsd", {"labels.route": "r"}, 'host="a",labels.route="r"'),
        ("unlisted.pool", {"unlisted.pool.server.name": "s"}, 'host="a",pool.server.name="s"'),
        ("system.cpu", {"cloud.region": "eu-west-1", "cloud.instance.id": "i-1"}, 'host="a"'),
    ],
)
def test_key_contains_the_dimensions_of_the_data_set(dataset, values, expected_labels):
    decoded = decode_events(build_event(dataset, values | {f"{dataset}.value": 5}))
    assert get_rows(decoded) == [(f"{dataset}{{{expected_labels}}}", None, {f"{dataset}.value": 5})]


@pytest.mark.parametrize(
    ("status", "expected"),
    [
        ("Up 6 hours", "Up"),
        ("Up About an hour", "Up"),
        ("Up Less than a second (health: starting)", "Up (health: starting)"),
        ("Up 2 weeks (unhealthy)", "Up (unhealthy)"),
        ("Restarting (1) About a minute ago", "Restarting (1)"),
        ("Exited (137) 1 second ago", "Exited (137)"),
    ],
)
def test_docker_status_is_read_without_its_duration(status, expected):
    decoded = decode_events(build_event("docker.container", {"docker.container.status": status}))
    assert get_fields(decoded) == [{"docker.container.status": make_text_cell(expected)}]
    assert decoded.get_record(0)["docker"]["container"]["status"] == status


def test_free_text_is_not_scored():
    values = {"etcd.self.leaderinfo.uptime": "10m59.3s", "etcd.self.check.message": "took 3 ms", "etcd.self.count": 1}
    assert get_fields(decode_events(build_event("etcd.self", values))) == [{"etcd.self.count": 1}]

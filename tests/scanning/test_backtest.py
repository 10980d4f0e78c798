from datetime import UTC, datetime

import pytest

from tests.support.streams import START_MS
from tests.support.topics import TopicManager
from windthrow.errors import InputError
from windthrow.scanning.backtest import read_topic
from windthrow.settings.service import ServiceSettings


def get_time(second):
    return datetime.fromtimestamp(START_MS / 1000 + second, UTC)


@pytest.fixture(scope="module")
def read_range(bootstrap):
    """Reads from a topic of the numbers below 3,000, one per second, round-robin over three of four partitions."""
    with TopicManager(bootstrap) as topics:
        topic = topics.create_topic(partition_count=4)
        topics.send_messages(
            topic, [(None, str(number), START_MS + 1000 * number, number % 3) for number in range(3000)], batch_size=500
        )
        settings = ServiceSettings(brokers=bootstrap, group=topic, kafka={"max.partition.fetch.bytes": 2000})
        yield lambda *bounds: [
            int(value) for messages in read_topic(settings, topic, *bounds) for value in messages.values
        ]
        assert topics.list_derived_topics(topic) == []
        assert topic not in {group["group_id"] for group in topics.admin.list_groups()}


@pytest.mark.parametrize(
    ("bounds", "expected"),
    [
        ((), range(3000)),
        ((100, 200), range(300, 600)),
        ((990, 5000), range(2970, 3000)),
        ((get_time(10), get_time(500)), range(10, 500)),
        ((get_time(2990).replace(tzinfo=None), None), range(2990, 3000)),
        ((get_time(9000), None), range(0)),
    ],
)
def test_a_range_is_read_in_time_order(read_range, bounds, expected):
    assert read_range(*bounds) == list(expected)


def test_a_reversed_range_is_rejected(read_range):
    with pytest.raises(InputError, match="ends before it starts"):
        read_range(get_time(20), get_time(10))

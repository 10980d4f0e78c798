"""An input that is deleted and created again under two workers."""

import json
from itertools import islice

import pytest

from tests.support.streams import generate_eventful_steps
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess, run_until_caught_up

# Offsets start again in the new topic, and a silence's id is derived from its offset.
IGNORED_FIELDS = {"alerts": {"group", "source"}, "incidents": {"group", "source", "incident"}}


def read_outputs(topics, topic):
    return {
        kind: sorted(
            json.dumps({name: value for name, value in output.items() if name not in ignored})
            for output in topics.read_json(f"{topic}.{kind}")
        )
        for kind, ignored in IGNORED_FIELDS.items()
    }


@pytest.mark.slow
def test_a_recreated_input_gives_the_outputs_of_one_that_was_kept(bootstrap, topics):
    messages = [*step for step in islice(generate_eventful_steps(), 1200)]
    recreated, kept = topics.create_topic(partition_count=3), topics.create_topic(partition_count=3)
    with (
        WorkerProcess(bootstrap, recreated, worker_id="a") as first,
        WorkerProcess(bootstrap, recreated, worker_id="b") as second,
    ):
        workers = first, second
        # The second part is longer than the first, so the old offsets exist in the new topic.
        for start, stop in ((0, 2000), (2000, 7000), (7000, len(messages))):
            if start:
                topics.delete_topic(recreated)
                wait_until(lambda: all("was deleted" in worker.get_page("/readyz")[1] for worker in workers))
                topics.create_named_topic(recreated, partition_count=3)
            topics.send_messages(recreated, messages[start:stop])
            wait_until(lambda count=stop: sum(w.get_metric("windthrow_messages_total") for w in workers) == count, 180)
            wait_until(
                lambda: all(w.get_metric("windthrow_partitions") and w.get_page("/readyz")[0] == 200 for w in workers)
            )
        assert (first.stop(), second.stop()) == (0, 0)
    topics.send_messages(kept, messages)
    run_until_caught_up(bootstrap, kept)
    expected = read_outputs(topics, kept)
    assert all(expected.values())
    assert read_outputs(topics, recreated) == expected

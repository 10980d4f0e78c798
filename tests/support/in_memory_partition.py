"""One partition's task with a dictionary as its state topic, so that tests can simulate thousands of crashes."""

import json
from unittest.mock import Mock

import numpy as np

from tests.support.topics import encode_value
from windthrow.kafka.cluster import Partition, Topic
from windthrow.kafka.messages import Messages
from windthrow.service.checkpoint.resume import PartitionOffsets
from windthrow.service.checkpoint.state_records import SavedState
from windthrow.service.runtime.output_buffer import OutputBuffer
from windthrow.service.tasks.scoring_task import ScoringTask
from windthrow.service.tasks.task import LoadedPartition
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.settings.loading import Settings


class FakeCluster:
    def require_topic(self, name, *_):
        return Topic(name, "id", 1, 1)

    ensure_topic = require_topic

    def find_topic(self, name):
        return None

    def get_topic_config(self, name):
        return {}


def create_context(**settings):
    """The context of the one-partition input `in`."""
    context = TopicContext("in", Settings.from_mapping(settings), FakeCluster())
    context.topics.create_topics()
    return context


class InMemoryPartition:
    def __init__(self, messages, state=None, observers=(), **settings):
        keys, values, timestamps = zip(*messages, strict=True)
        values, offsets = list(map(encode_value, values)), np.arange(len(messages))
        sizes = np.array([len(value or b"") for value in values])
        self.log = Messages(values, list(map(encode_value, keys)), 0 * offsets, offsets, np.array(timestamps), sizes)
        self.state, self._observers = dict(state or {}), observers
        self.outputs = {"in.alerts": [], "in.incidents": [], "in.dead-letters": []}
        self.restart_task(**settings)

    def restart_task(self, **settings):
        context, saved = create_context(**settings), SavedState(self.state)
        offsets = PartitionOffsets("id", 0, len(self.log), saved.manifest and saved.manifest.next_offset, True)
        loaded = LoadedPartition(Partition("in", 0), Partition(context.topics.state, 0), saved, offsets, 0)
        self.task, self.output_buffer = ScoringTask(context, loaded, self._observers), OutputBuffer(context.topics)
        self.task.buffer.apply_backpressure(Mock())

    @property
    def is_caught_up(self):
        return self.task.buffer.processed_offset == len(self.log)

    def process_messages(self, count):
        if len(messages := self.log[self.task.buffer.position : self.task.buffer.position + count]):
            self.task.buffer.add_polled(messages)
        for output in self.task.process_messages(with_bands=False):
            self.output_buffer.add_output(output)

    def commit(self, max_bytes=1 << 30, save_all=False, record_limit=None):
        """With `record_limit`, only that many state records are written, as in a crash without transactions."""
        checkpoint = self.task.plan_checkpoint(max_bytes, save_all, [])
        for record in self.output_buffer.records:
            self.outputs[record.topic].append(json.loads(record.value))
        self.output_buffer = OutputBuffer(self.task.context.topics)
        if checkpoint:
            for key, value in [*records for records in checkpoint.phases][:record_limit]:
                if value is None:
                    self.state.pop(key, None)
                else:
                    self.state[key] = value
            checkpoint.on_commit()

    def run(self, save_all=False):
        self.process_messages(len(self.log))
        self.commit(save_all=save_all)
        return self.outputs

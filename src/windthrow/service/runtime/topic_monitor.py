"""Detects that a consumed topic or a state topic was deleted or recreated.

The Kafka client addresses topics by name. It would fetch from a recreated topic at the old topic's offsets.
"""

import logging
import time
from collections.abc import Callable

from windthrow.service.runtime.environment import Environment

log = logging.getLogger(__name__)

# An idle worker has no commit to trigger the check.
CHECK_INTERVAL_SECONDS = 1


class TopicMonitor:
    def __init__(self, environment: Environment, on_wait: Callable[[], None]) -> None:
        """`on_wait` is called about once a second while a request is pending, and can raise to abort."""
        self._cluster, self._on_wait = environment.cluster, on_wait
        active = environment.list_active_contexts()
        consumed = [*context.topics.consumed for context in active]
        self._expected = {topic.name: topic for item in consumed for topic in (item.topic, item.state)}
        self._missing_inputs = [context.name for context in environment.contexts if context not in active]
        # The group does not subscribe to these, so no rebalance follows when they gain partitions.
        self._rekeyed_inputs = [context.name for context in active if context.topics.forwarded]
        self._checked_at = time.monotonic()
        self.deleted: set[str] = set()
        self.recreated: set[str] = set()
        self.requires_restart = False  # the worker must be replaced by one with new clients and the current topics

    @property
    def is_due(self) -> bool:
        return time.monotonic() - self._checked_at >= CHECK_INTERVAL_SECONDS

    def check_topics(self) -> None:
        """Raises `KafkaException` if the cluster does not respond."""
        current = self._cluster.describe_topics([*self._expected, *self._missing_inputs], self._on_wait)
        self._checked_at = time.monotonic()
        for name, topic in current.items():
            if (expected := self._expected.get(name)) is None:
                self.requires_restart |= topic is not None
            elif topic is None or topic.id != expected.id:
                if name not in self.deleted | self.recreated:
                    log.warning("the topic %s was deleted; rejoining the group", name)
                (self.recreated if topic else self.deleted).add(name)
                self.requires_restart = True
            elif name in self._rekeyed_inputs:
                self.requires_restart |= topic.partition_count > expected.partition_count

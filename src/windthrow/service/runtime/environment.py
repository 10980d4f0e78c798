"""The objects that last for the whole process, while workers are replaced."""

from collections.abc import Sequence
from typing import NamedTuple

from windthrow.kafka.cluster import Cluster
from windthrow.service.observer import Observer, WorkerInputs
from windthrow.service.status import Status
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.settings.service import WorkerSettings


class Environment(NamedTuple):
    settings: WorkerSettings
    cluster: Cluster
    contexts: Sequence[TopicContext]
    status: Status
    observers: Sequence[Observer]
    inputs: WorkerInputs

    def list_active_contexts(self) -> list[TopicContext]:
        """Those whose input topic exists."""
        return [context for context in self.contexts if not context.topics.is_input_missing]

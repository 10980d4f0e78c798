"""Fails readiness while nearly all messages of an input are dead-lettered, which shows that its settings are wrong."""

import logging

from windthrow.service.status import Status
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext

log = logging.getLogger(__name__)

MAX_DEAD_LETTER_SHARE = 0.9
HALF_LIFE_MESSAGES = 100
# Fewer dead letters than this are not significant.
MIN_DEAD_LETTERS = 10


class DeadLetterMonitor:
    def __init__(self, status: Status) -> None:
        self._status = status
        self._decayed_counts: dict[str, tuple[float, float]] = {}  # of messages and dead letters, by input

    def add_output(self, context: TopicContext, output: TaskOutput) -> None:
        if not (count := output.accepted_count + len(output.dead_letters)):
            return
        total, rejected = self._decayed_counts.get(context.name, (0, 0))
        decay = 0.5 ** (count / HALF_LIFE_MESSAGES)
        total, rejected = total * decay + count, rejected * decay + len(output.dead_letters)
        self._decayed_counts[context.name], kind = (total, rejected), f"input {context.name}"
        if reason := output.dead_letters and output.dead_letters[-1].reason:  # redacted, so it can be logged
            text = f"some messages cannot be scored and go to {context.topics.dead_letters}: {reason}"
            context.warn_once("dead letter", text)
        if rejected < max(MIN_DEAD_LETTERS, MAX_DEAD_LETTER_SHARE * total):
            self._status.set_problem(kind, None)
        elif reason:
            text = f"nearly every message of {context.name} is dead-lettered: {reason}"
            if self._status.set_problem(kind, text):
                log.error("%s", text)

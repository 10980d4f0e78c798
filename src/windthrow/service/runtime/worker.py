"""The poll loop. Data flows one way: consumer, partition buffers, tasks, committer, observers."""

import logging
import time
from collections.abc import Iterator
from threading import Event

from windthrow.inputs.formats.base import RetryableDecodeError
from windthrow.kafka.cluster import Partition
from windthrow.kafka.errors import BrokerError, unwrap_system_errors
from windthrow.kafka.publisher import Publisher, TransactionalPublisher
from windthrow.kafka.reader import FETCH_WAIT_SECONDS
from windthrow.outputs.formatting import format_count
from windthrow.service.runtime.assignment import Assignment
from windthrow.service.runtime.committer import Committer
from windthrow.service.runtime.dead_letter_monitor import DeadLetterMonitor
from windthrow.service.runtime.end_offset_tracker import EndOffsetTracker
from windthrow.service.runtime.environment import Environment
from windthrow.service.runtime.group_consumer import GroupConsumer, create_group_consumer, get_assignment_strategy
from windthrow.service.runtime.lag_monitor import LagMonitor
from windthrow.service.runtime.topic_monitor import TopicMonitor
from windthrow.service.status import Gauges
from windthrow.service.tasks.forwarder import Forwarder
from windthrow.service.tasks.scoring_task import ScoringTask
from windthrow.service.tasks.task_output import TaskOutput
from windthrow.service.tasks.topic_context import TopicContext

log = logging.getLogger(__name__)

# Longer than a broker delays a fetch, so that each poll gets one. A page request waits this long for an idle worker.
POLL_TIMEOUT_SECONDS = 1.2 * FETCH_WAIT_SECONDS
# Kubernetes and systemd allow 30 s or more between SIGTERM and SIGKILL.
STOP_SAVE_TIMEOUT_SECONDS, STOP_TIMEOUT_SECONDS = 12, 20
DECODE_RETRY_SECONDS = 1
# A broker's default limit on a batch, less its framing.
MAX_BATCH_BYTES = 1_000_000
_SUMMARY_NOUNS = {"records": "record", "alerts": "alert", "incidents_opened": "incident", "dead_letters": "dead letter"}


class IntervalTimer:
    def __init__(self, interval: float) -> None:
        self._interval, self._started_at = interval, time.monotonic()

    def restart_if_due(self) -> bool:
        if is_due := (now := time.monotonic()) >= self._started_at + self._interval:
            self._started_at = now
        return is_due


class Worker:
    def __init__(self, environment: Environment, worker_id: str, dead_letters: DeadLetterMonitor, stop: Event) -> None:
        settings, cluster, self._status = environment.settings, environment.cluster, environment.status
        self._environment, self._worker_id, self._dead_letters, self._stop = environment, worker_id, dead_letters, stop
        self._contexts = contexts = environment.list_active_contexts()
        self._topic_monitor = TopicMonitor(environment, self._on_wait)
        strategy = get_assignment_strategy(cluster.clients, len(environment.contexts))
        consumer = create_group_consumer(cluster.clients, settings, worker_id, strategy)
        batch_size = min(MAX_BATCH_BYTES, *(min(context.topics.size_limits.values()) for context in contexts))
        arguments = cluster.clients, consumer, batch_size, self._on_wait
        self._publisher = (
            TransactionalPublisher(*arguments, transactional_id=f"{settings.group}.{worker_id}")
            if settings.guarantee == "exactly_once"
            else Publisher(*arguments)
        )
        self._assignment = Assignment(environment, consumer, self._publisher)
        self._committer = Committer(environment, self._publisher, self._assignment, self._topic_monitor)
        self._consumer = GroupConsumer(worker_id, consumer, strategy, self._assignment, self._committer, self._status)
        self._forwarders = {context: Forwarder(cluster, context) for context in contexts if context.topics.forwarded}
        self._end_tracker = EndOffsetTracker(cluster, consumer, contexts) if settings.until_caught_up else None
        self._lag_monitor = LagMonitor(cluster, self._status, self._assignment.tasks, Partition(contexts[0].name, 0))
        self._stopping_since: float | None = None
        self._decode_retry_at: dict[str, float] = {}

    @property
    def requires_restart(self) -> bool:
        return self._topic_monitor.requires_restart or self._consumer.has_join_timed_out

    def run(self) -> None:
        """Run until stopped, caught up or `requires_restart`; then commit, save the keys and leave the group."""
        try:
            with unwrap_system_errors(), self._lag_monitor.run_in_background():
                self._publisher.open_producer()
                self._consumer.join_group()
                self._run_poll_loop()
                self._drain_partitions()
        finally:
            self._consumer.leave_group()

    def _run_poll_loop(self) -> None:
        assignment, committer, end_tracker = self._assignment, self._committer, self._end_tracker
        metrics_timer, refresh_timer = IntervalTimer(self._environment.settings.metrics_interval), IntervalTimer(1)
        while not (self._stop.is_set() or self.requires_restart):
            self._status.record_heartbeat()
            assignment.admit_inputs()
            if assignment.loading:
                self._load_state()
            timeout = 0 if assignment.loading else min(POLL_TIMEOUT_SECONDS, committer.get_seconds_until_due())
            self._consumer.poll_messages(timeout)
            # While commits fail, nothing is processed, so the buffers fill and pause their partitions.
            if not (committer.failing_since or self.requires_restart):
                for context in self._contexts:
                    self._process_input(context)
            self._consumer.apply_backpressure()
            self._status.set_restoring(assignment.restoring_count)
            for observer in self._environment.observers:
                observer.on_poll_end()
            if refresh_timer.restart_if_due():
                self._publisher.serve_callbacks()
                self._environment.cluster.serve_callbacks()
                self._lag_monitor.update_buffers()
                self._refresh_gauges()
            if end_tracker and self._consumer.has_joined and end_tracker.is_worker_done(assignment):
                if committer.commit() and end_tracker.is_group_done():
                    return
            elif not committer.get_seconds_until_due():
                if not committer.failing_since and metrics_timer.restart_if_due():
                    self._refresh_gauges()
                    committer.add_metrics(self._worker_id)
                committer.commit()

    def _load_state(self) -> None:
        for task in self._assignment.poll_state():
            self._committer.add_output(task.context.name, TaskOutput(counts={"lost": task.lost_count}))
            if self._end_tracker:
                self._end_tracker.limit_task(task)
        self._consumer.apply_backpressure()

    def _process_input(self, context: TopicContext) -> None:
        name = context.name
        if time.monotonic() < self._decode_retry_at.get(name, 0):
            return
        try:
            for output in self._run_tasks(context):
                self._committer.add_output(name, output)
                self._dead_letters.add_output(context, output)
                if output.restore_seconds is not None:
                    self._status.restore_count += 1
                    self._status.last_restore_seconds = output.restore_seconds
        except RetryableDecodeError as error:
            self._decode_retry_at[name] = time.monotonic() + DECODE_RETRY_SECONDS
            if self._status.set_problem(f"decoding {name}", f"decoding of {name} is blocked: {error}"):
                log.warning("decoding of %s is blocked, and will be retried: %s", name, error)
        else:
            if self._decode_retry_at.pop(name, None):
                self._status.set_problem(f"decoding {name}", None)
                log.info("decoding of %s has resumed", name)

    def _run_tasks(self, context: TopicContext) -> Iterator[TaskOutput]:
        tasks = [task for task in self._assignment.tasks.values() if task.context is context]
        for task in tasks:
            if isinstance(task, ScoringTask):
                yield from task.process_messages(self._environment.inputs.needs_bands())
        # Partitions are merged by time, so all must be loaded before any is forwarded.
        if context.topics.forwarded and not any(item.topic == context.name for item in self._assignment.loading):
            buffers = [task.buffer for task in tasks if not isinstance(task, ScoringTask)]
            yield from self._forwarders[context].forward_messages(buffers)

    def _refresh_gauges(self) -> None:
        for context in self._contexts:
            gauges = [task.get_gauges() for task in self._assignment.tasks.values() if task.context is context]
            self._status.topics[context.name].gauges = Gauges(*map(sum, zip(*gauges, strict=True)))

    def _drain_partitions(self) -> None:
        self._status.set_problem("start", "restarting" if self.requires_restart else "stopping")
        self._refresh_gauges()
        self._committer.add_metrics(self._worker_id)
        while not self._committer.save_partitions(list(self._assignment.tasks), STOP_SAVE_TIMEOUT_SECONDS):
            self._on_wait()
            # Commits fail until a poll has served the pending rebalance.
            self._consumer.poll_messages(POLL_TIMEOUT_SECONDS)
        for context in self._contexts:
            counts = self._status.topics[context.name].counts
            totals = [format_count(counts[name], noun) for name, noun in _SUMMARY_NOUNS.items()]
            log.info("%s: committed %s, %s, %s and %s", context.name, *totals)

    def _on_wait(self) -> None:
        """Keeps the heartbeat current during a slow request, and raises once a stop has timed out."""
        self._status.record_heartbeat()
        self._environment.cluster.serve_callbacks()
        if self._stop.is_set():
            self._stopping_since = self._stopping_since or time.monotonic()
            if time.monotonic() - self._stopping_since > STOP_TIMEOUT_SECONDS:
                raise BrokerError("stopped without a last commit, which Kafka did not accept; the next start redoes it")

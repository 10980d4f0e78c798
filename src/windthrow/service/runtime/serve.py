"""Starts the service: connects, prepares each input, and runs a worker."""

import gc
import logging
import time
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from functools import partial
from threading import Event

from confluent_kafka import KafkaException

from windthrow.errors import SettingsError
from windthrow.kafka.clients import POLL_SIZE, ClientFactory
from windthrow.kafka.cluster import Cluster
from windthrow.kafka.errors import BrokerError, FencedError
from windthrow.service.checkpoint.key_registry import warm_up_clock_kernel
from windthrow.service.observer import Observer
from windthrow.service.operations import Operations
from windthrow.service.runtime.dead_letter_monitor import DeadLetterMonitor
from windthrow.service.runtime.environment import Environment
from windthrow.service.runtime.group_consumer import require_classic_protocol
from windthrow.service.runtime.topic_monitor import CHECK_INTERVAL_SECONDS
from windthrow.service.runtime.worker import Worker
from windthrow.service.runtime.worker_id import acquire_worker_id
from windthrow.service.status import Gauges, Status, TopicStatus
from windthrow.service.tasks.topic_context import TopicContext
from windthrow.settings.loading import Settings
from windthrow.stream.detector import Detector

log = logging.getLogger(__name__)

# A worker that is fenced twice within this time shares its id with another running worker, and exits.
FENCING_WINDOW_SECONDS = 60


def run_service(
    settings: Settings, stop: Event, observers: Sequence[Observer] = (), status: Status | None = None
) -> Status:
    """Run until `stop` is set or, with `until_caught_up`, the inputs are processed. Updates and returns `status`."""
    status = status or Status()
    operations = Operations(settings, status)
    cluster = Cluster(ClientFactory(settings))
    try:
        contexts = _create_contexts(settings, cluster)
        status.topics = {context.name: TopicStatus() for context in contexts}
        observers = [*operations.observers, *observers]
        environment = Environment(settings, cluster, contexts, status, observers, operations.worker_inputs)
        id_manager = nullcontext(settings.worker_id) if settings.worker_id else acquire_worker_id(settings.group)
        with operations.run_in_background(), id_manager as worker_id:
            for context in contexts:
                context.topics.create_topics()
            create_worker = partial(Worker, environment, worker_id, DeadLetterMonitor(status), stop)
            worker = create_worker()  # records the end offsets, so it precedes the slow compilation
            prepare_kernels()
            log.info("worker %s of the group %s is reading %s", worker_id, settings.group, ", ".join(status.topics))
            _tune_garbage_collector()
            _run_with_restarts(worker, create_worker, environment, stop)
    except KafkaException as error:
        raise BrokerError(f"Kafka failed: {error.args[0].str()}") from None
    return status


def prepare_kernels() -> None:
    if not Detector.are_kernels_cached():
        log.info("compiling the detector's kernels; this happens once for each installation")
    Detector.warm_up_kernels()
    warm_up_clock_kernel()


def _run_with_restarts(worker: Worker, create_worker: Callable, environment: Environment, stop: Event) -> None:
    """Replace the worker when its topics change or its join times out, and once when it is fenced.

    When the group's coordinator moves, a retried join request can fence the worker that sent it.
    """
    fenced_at = float("-inf")
    while True:
        try:
            worker.run()
            if not worker.requires_restart:
                return
        except FencedError:
            if time.monotonic() - fenced_at < FENCING_WINDOW_SECONDS:
                raise
            fenced_at = time.monotonic()
            log.warning("the group has assigned this worker's id to another member; rejoining")
        if not _wait_for_inputs(environment, stop):
            return
        worker = create_worker()


def _wait_for_inputs(environment: Environment, stop: Event) -> bool:
    """Refresh the topics until at least one input exists. Returns False if `stop` is set first."""
    status = environment.status
    while not stop.is_set():
        status.record_heartbeat()
        try:
            for context in environment.contexts:
                context.topics.refresh_topics(environment.settings.until_caught_up)
                status.topics[context.name].gauges = Gauges()
                text = f"the input topic '{context.name}' was deleted; waiting until it is recreated"
                if status.set_problem(f"missing {context.name}", text if context.topics.is_input_missing else None):
                    log.warning("%s", text)
            if environment.list_active_contexts():
                return True
        except KafkaException as error:
            log.warning("cannot look up the topics yet: %s", error.args[0].str())
        stop.wait(CHECK_INTERVAL_SECONDS)
    return False


def _create_contexts(settings: Settings, cluster: Cluster) -> list[TopicContext]:
    by_topic = {name: settings.get_topic_settings(name) for name in settings.input_topics}
    if not by_topic:
        raise SettingsError("no input topic is set; use --input TOPIC")
    cluster.connect()
    require_classic_protocol(cluster)
    contexts = [TopicContext(name, topic_settings, cluster) for name, topic_settings in by_topic.items()]
    if cyclic := by_topic.keys() & {*context.topics.outputs for context in contexts}:
        raise SettingsError(f"the topic '{min(cyclic)}' is both an input and an output")
    return contexts


def _tune_garbage_collector() -> None:
    """A poll allocates thousands of short-lived objects without cycles, which would trigger needless collections."""
    gc.collect()
    gc.freeze()
    gc.set_threshold(10 * POLL_SIZE)

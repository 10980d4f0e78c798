"""Runs the service: in this process for speed, or as users do, as a process that can be signalled."""

import json
import re
import signal
import subprocess
import sys
import tempfile
from contextlib import contextmanager
from pathlib import Path
from threading import Event, Timer
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

from prometheus_client.parser import text_string_to_metric_families

from tests.support.topics import wait_until
from windthrow.service.runtime.serve import run_service
from windthrow.settings.loading import Settings


def get_group_id(topic):
    """A unique consumer group for each test's topic."""
    return f"g-{topic}"


def build_settings(bootstrap, topic, **settings):
    return {"brokers": bootstrap, "input": topic, "group": get_group_id(topic), "metrics_port": 0} | settings


def run_until_caught_up(bootstrap, topic, observers=(), **settings):
    """Process all that the topic holds. Returns its committed counts."""
    stop = Event()
    watchdog = Timer(300, stop.set)
    watchdog.start()
    try:
        status = run_service(
            Settings.from_mapping(build_settings(bootstrap, topic, until_caught_up=True, **settings)), stop, observers
        )
    finally:
        watchdog.cancel()
    assert not stop.is_set(), "the worker did not catch up"
    return status.topics[topic].counts


@contextmanager
def suspend_processes(processes):
    """SIGSTOP for the length of the block. Connections stay open, and nothing is read from them."""
    processes = list(processes)
    for process in processes:
        process.send_signal(signal.SIGSTOP)
    try:
        yield
    finally:
        for process in processes:
            process.send_signal(signal.SIGCONT)


class WorkerProcess:
    def __init__(self, bootstrap, topic, environment=None, **settings):
        self._directory = tempfile.TemporaryDirectory()
        self._log = Path(self._directory.name, "log")
        command = [sys.executable, "-m", "windthrow", "run"]
        for name, value in build_settings(bootstrap, topic, **settings).items():
            command += ["--set", f"{name}={value if isinstance(value, str | Path) else json.dumps(value)}"]
        with self._log.open("w") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, env=environment)

    @property
    def log(self):
        return self._log.read_text()

    def wait_for_log(self, pattern, timeout=180):
        def search_log():
            has_exited = self.process.poll() is not None
            match = re.search(pattern, self.log)
            assert match or not has_exited, f"the worker exited before logging {pattern!r}"
            return match

        return wait_until(search_log, timeout)

    def get_page(self, path):
        """The HTTP status and body of `path`."""
        address = self.wait_for_log(r"http://127\.0\.0\.1:\d+")[0]
        try:
            with build_opener(ProxyHandler({})).open(address + path, timeout=30) as response:
                return response.status, response.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()

    def get_metric(self, name, **labels):
        """The sum of the samples of `name` that have `labels`."""
        families = text_string_to_metric_families(self.get_page("/metrics")[1])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())

    def wait_until_ready(self):
        wait_until(lambda: self.get_page("/readyz")[0] == 200, 180)

    def wait_for_exit(self, timeout=180):
        return self.process.wait(timeout)

    def stop(self, signal_number=signal.SIGTERM):
        self.process.send_signal(signal_number)
        return self.wait_for_exit()

    def __enter__(self):
        return self

    def __exit__(self, _, error, __):
        self.stop(signal.SIGKILL)
        if error:
            error.add_note(f"The worker's log:\n{self.log[-5000:]}")
        self._directory.cleanup()

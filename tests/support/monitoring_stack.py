"""Runs real Prometheus and Alertmanager on loopback, with the configuration in deploy/ and shorter intervals."""

import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

import httpx
import pytest
import yaml

from tests.support.broker import find_free_ports
from tests.support.topics import wait_until

ROOT = Path(__file__).parents[2]
DEPLOY = ROOT / "deploy"


def require_program(*names):
    return next(filter(None, map(shutil.which, names)), None) or pytest.skip(f"{names[0]} is not installed")


def fetch_json(url, **parameters):
    return httpx.get(url, params=parameters, timeout=30, trust_env=False).raise_for_status().json()


def query_prometheus(address, expression):
    return fetch_json(f"http://{address}/api/v1/query", query=expression)["data"]["result"]


def run_alertmanager(directory, receiver_url, **route):
    config = yaml.safe_load((DEPLOY / "prometheus/alertmanager.yml").read_text())
    config["route"] |= {"group_wait": "1s", "group_interval": "1s"} | route
    config["receivers"][0]["webhook_configs"] = [{"url": receiver_url}]
    command = [require_program("alertmanager", "prometheus-alertmanager"), "--cluster.listen-address="]
    return _run_server([*command, f"--storage.path={directory / 'alertmanager'}"], config, directory)


def run_prometheus(directory, worker_address, alertmanager_address):
    config = yaml.safe_load((DEPLOY / "prometheus/prometheus.yml").read_text())
    config["global"] = {"scrape_interval": "1s", "evaluation_interval": "1s"}
    rules = (DEPLOY / "prometheus/rules.yml").read_text().replace("for: 1m", "for: 2s")
    # The series is absent before the first scrape.
    rules = rules.replace(' or absent(up{job="windthrow"})\n        for: 2m', "\n        for: 5s")
    (directory / "rules.yml").write_text(rules)
    config["scrape_configs"][0]["static_configs"] = [{"targets": [worker_address]}]
    config["alerting"]["alertmanagers"][0]["static_configs"] = [{"targets": [alertmanager_address]}]
    command = [require_program("prometheus"), f"--storage.tsdb.path={directory / 'prometheus'}"]
    return _run_server(command, config, directory)


@contextmanager
def _run_server(command, config, directory):
    (port,) = find_free_ports(1)
    address, config_path = f"127.0.0.1:{port}", directory / f"{port}.yml"
    config_path.write_text(yaml.safe_dump(config))
    with subprocess.Popen([*command, f"--config.file={config_path}", f"--web.listen-address={address}"]) as process:
        try:
            wait_until(lambda: _is_ready(address))
            yield address
        finally:
            process.kill()


def _is_ready(address):
    try:
        return httpx.get(f"http://{address}/-/ready", trust_env=False).is_success
    except httpx.TransportError:
        return False

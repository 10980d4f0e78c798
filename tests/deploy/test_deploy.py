"""deploy/ and the compose file, as far as they can be checked without Docker."""

import os
import re
import shutil
import subprocess
import sys
import tomllib

import kubernetes_validate
import pytest
import yaml

from tests.support.monitoring_stack import DEPLOY, ROOT, require_program
from tests.support.topics import wait_until
from tests.support.workers import WorkerProcess
from windthrow.settings.loading import Settings, load_settings

COMPOSE = yaml.safe_load((ROOT / "docker-compose.yml").read_text())
MANIFESTS = [
    manifest for file in sorted(DEPLOY.glob("kubernetes/*.yaml")) for manifest in yaml.safe_load_all(file.read_text())
]


def run_checked(*command, **options):
    result = subprocess.run(command, capture_output=True, text=True, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def test_prometheus_and_alertmanager_accept_their_files_and_the_rules_pass_their_tests():
    run_checked(require_program("promtool"), "check", "config", "prometheus.yml", cwd=DEPLOY / "prometheus")
    run_checked(require_program("promtool"), "test", "rules", "rules.test.yml", cwd=DEPLOY / "prometheus")
    run_checked(require_program("amtool"), "check-config", "alertmanager.yml", cwd=DEPLOY / "prometheus")


def test_every_rule_has_a_test_and_a_runbook_entry():
    rules = set(re.findall(r"alert: (\w+)", (DEPLOY / "prometheus/rules.yml").read_text()))
    assert rules == set(re.findall(r"alertname: (\w+)", (DEPLOY / "prometheus/rules.test.yml").read_text()))
    assert rules <= set(re.findall(r"^\| `(\w+)`", (ROOT / "docs/operations.md").read_text(), re.MULTILINE))


def test_the_compose_file_is_valid():
    has_plugin = (
        shutil.which("docker") and not subprocess.run(["docker", "compose", "version"], capture_output=True).returncode
    )
    run_checked(
        *(["docker", "compose"] if has_plugin else [require_program("docker-compose")]), "config", "--quiet", cwd=ROOT
    )


def test_compose_binds_only_loopback_and_mounts_existing_paths():
    for service in COMPOSE["services"].values():
        assert all(port.startswith("127.0.0.1:") for port in service.get("ports", ()))
        sources = [volume.split(":")[0] for volume in service.get("volumes", ())]
        assert all(source in COMPOSE["volumes"] or (ROOT / source).exists() for source in sources)


def test_the_deployed_settings_load(monkeypatch):
    (config,) = (manifest for manifest in MANIFESTS if manifest["kind"] == "ConfigMap")
    assert Settings.from_mapping(tomllib.loads(config["data"]["windthrow.toml"])).input == ["metrics"]
    environment = COMPOSE["services"]["windthrow"]["environment"]
    for name, value in environment.items():
        monkeypatch.setenv(name, str(value))
    assert {f"WINDTHROW_{name.upper()}" for name in load_settings().model_fields_set} == environment.keys()


@pytest.mark.parametrize("manifest", MANIFESTS, ids=lambda manifest: manifest["kind"])
def test_the_manifests_match_the_schemas_of_kubernetes(manifest):
    assert kubernetes_validate.validate(manifest, "1.37", strict=True)


def test_the_feeder_creates_its_topic_and_warms_up_the_models(bootstrap, topics, tmp_path):
    topic, environment = topics.create_topic() + "-fleet", os.environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, DEPLOY / "compose/feeder.py", bootstrap, topic], env=environment) as feeder:
        try:
            wait_until((tmp_path / f"{topic}.ready").exists)
            with WorkerProcess(bootstrap, topic) as worker:
                wait_until(lambda: worker.get_metric("windthrow_records_total") > 24 * 601)
                assert worker.get_metric("windthrow_partitions") == 3
        finally:
            feeder.kill()


@pytest.mark.slow
def test_the_image_steps_give_an_installation_that_compiles_nothing(tmp_path):
    prefix, temporary_directory = tmp_path / "windthrow", tmp_path / "temporary_directory"
    temporary_directory.mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("PYTHON", "NUMBA"))}
    run_checked("sh", DEPLOY / "image/install.sh", prefix, env=environment | {"PYTHON": sys.executable})
    environment |= {"TMPDIR": str(temporary_directory), "NUMBA_DEBUG_CACHE": "1"}
    output = run_checked(
        prefix / "bin/with-kernels", prefix / "bin/windthrow", "demo", "--seconds", "1", env=environment
    )
    assert "planted incidents" in output
    assert f"data loaded from '{temporary_directory}" in output
    assert "data saved" not in output
    run_checked(
        prefix / "bin/python", "-c", "from windthrow.web import rendering; rendering.read_asset('plotly.min.js')"
    )

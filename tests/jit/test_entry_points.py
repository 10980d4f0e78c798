"""numba compiles a kernel on its first call, so a rarely used one could otherwise first fail in production."""

import json
import subprocess
import sys

import pytest


def run_entry_points(*arguments):
    command = [sys.executable, "-m", "tests.jit.entry_points", *arguments]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


@pytest.fixture(scope="module")
def default_report():
    return run_entry_points()


def test_every_entry_point_compiles(default_report):
    assert default_report["uncompiled"] == []
    assert default_report["compiled_count"] > 25


def test_another_numba_release_uses_plain_njit_with_equal_results(default_report):
    report = run_entry_points("99.0.0")

    assert report["dispatchers"] == ["numba.core.registry"]
    assert report["uncompiled"] == []
    assert report["results"] == default_report["results"]

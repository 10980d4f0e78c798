"""Runs the command line in a subprocess."""

import json
import os
import subprocess
import sys
from contextlib import suppress

import pytest

COMMAND = [sys.executable, "-m", "windthrow"]


def run_command(*arguments, directory, stdin=b""):
    process = subprocess.run(
        [*COMMAND, *map(str, arguments)], cwd=directory, input=stdin, capture_output=True, timeout=300
    )
    process.stderr = process.stderr.decode()
    assert "Traceback" not in process.stderr, process.stderr
    return process


def run_in_terminal(*arguments, directory):
    """Return all that the command writes to a pseudo-terminal."""
    primary_fd, secondary_fd = pytest.importorskip("pty").openpty()
    options, output = {"stdout": secondary_fd, "stderr": secondary_fd, "env": os.environ | {"TERM": "xterm"}}, b""
    with subprocess.Popen([*COMMAND, *arguments], cwd=directory, **options):
        os.close(secondary_fd)
        with suppress(OSError):  # Linux raises EIO once the child has exited
            while block := os.read(primary_fd, 4096):
                output += block
    os.close(primary_fd)
    return output


def parse_json_lines(data):
    """Unlike `json.loads`, rejects NaN and Infinity."""

    def reject_constant(constant):
        raise AssertionError(f"{constant} is not JSON")

    return [json.loads(line, parse_constant=reject_constant) for line in data.splitlines()]

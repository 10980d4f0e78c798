"""The demo runs where the package is installed as users install it: `make install-check`."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.slow
@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_demo_runs_outside_the_checkout(source, tmp_path):
    def run_command(*command):
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        return subprocess.run(command, cwd=tmp_path, env=environment, check=True, stdout=subprocess.PIPE, text=True)

    run_command(sys.executable, "-m", "venv", "venv")
    if source == "wheel":
        run_command("venv/bin/pip", "wheel", "--quiet", "--no-deps", ROOT)
    run_command("venv/bin/pip", "install", "--quiet", next(tmp_path.glob("*.whl"), f"git+{ROOT.as_uri()}"))
    output = run_command("venv/bin/windthrow", "demo", "--seconds", "1").stdout
    assert "compiling" in output
    assert "Found 6 of 6 planted incidents" in output

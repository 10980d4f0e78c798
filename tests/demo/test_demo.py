import subprocess
import sys


def test_the_demo_detects_and_resolves_every_injected_fault_and_nothing_else():
    result = subprocess.run(
        [sys.executable, "-m", "windthrow", "demo", "--seconds", "1"], capture_output=True, text=True, timeout=600
    )
    assert (result.returncode, result.stderr) == (0, "")
    assert "ALERT" in result.stdout
    assert "Found 6 of 6 planted incidents, and 0 others" in result.stdout
    assert result.stdout.count(" resolved ") == 6

from importlib.metadata import version

from tests.cli.runner import run_command


def test_version_and_help_print_in_full(tmp_path):
    assert run_command("--version", directory=tmp_path).stdout.decode().split() == ["windthrow", version("windthrow")]
    assert b"or in a range of a topic." in b" ".join(run_command("--help", directory=tmp_path).stdout.split())

"""The kernel cache and compile errors, on a copy of the package with small kernels of its own."""

import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numba
import pytest

import windthrow

KERNEL = """
from windthrow.jit.decorators import is_cached, no_alloc_kernel
{statement}

@no_alloc_kernel
def get_value():
    return {expression}
"""
PROGRAM = "from windthrow.example.caller import *; print(is_cached(get_value), get_value())"


@pytest.fixture
def package(tmp_path):
    source, package = Path(windthrow.__file__).parent, tmp_path / "windthrow"
    shutil.copytree(source / "jit", package / "jit", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(source / "errors.py", package)
    (package / "__init__.py").touch()
    (package / "example").mkdir()
    (package / "example/__init__.py").write_text("from .constants import VALUE")
    (package / "example/constants.py").write_text("VALUE = 1")
    return package


def run_kernel(package, statement, expression="VALUE"):
    (package / "example/caller.py").write_text(KERNEL.format(statement=statement, expression=expression))
    environment = os.environ | {"NUMBA_CACHE_DIR": "", "XDG_CACHE_HOME": str(package.parent / "user-cache")}
    command = [sys.executable, "-B", "-c", PROGRAM]
    return subprocess.run(command, cwd=package.parent, env=environment, capture_output=True, text=True)


def make_unwritable(directory):
    """A file takes the directory's path, because permissions do not restrict root."""
    directory.touch()


@pytest.mark.parametrize(
    ("statement", "expression"),
    [
        ("from .constants import VALUE", "VALUE"),
        ("from windthrow.example import (\n    VALUE,\n)", "VALUE"),
        ("import windthrow.example.constants as constants", "constants.VALUE"),
    ],
    ids=["relative", "re-export", "module"],
)
def test_a_changed_dependency_is_compiled_again_in_a_read_only_install(package, statement, expression):
    make_unwritable(package / "__pycache__")
    outputs = [run_kernel(package, statement, expression).stdout for _ in range(2)]
    (package / "example/constants.py").write_text("VALUE = 2")
    outputs.append(run_kernel(package, statement, expression).stdout)

    assert outputs == ["False 1\n", "True 1\n", "False 2\n"]


def test_without_a_writable_directory_it_runs_uncached_and_names_the_variable(package):
    make_unwritable(package / "__pycache__")
    make_unwritable(package.parent / "user-cache")

    process = run_kernel(package, "from .constants import VALUE")

    assert process.stdout == "False 1\n"
    assert len(process.stderr.splitlines()) == 1
    assert "NUMBA_CACHE_DIR" in process.stderr


def test_a_compile_error_names_the_callee_and_both_versions(package):
    process = run_kernel(package, "@no_alloc_kernel\ndef open_file():\n    return open('a')", "open_file()")

    assert process.stderr.splitlines()[-1].startswith(
        f"windthrow.errors.CompileError: numba {numba.__version__} on Python {platform.python_version()} "
        "cannot compile the kernel windthrow.example.caller.open_file"
    )

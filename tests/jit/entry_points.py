"""Calls every kernel that Python code calls. Prints a digest of each result, and the kernels that were not reached.

With a version as its argument, it first sets `numba.__version__`, which selects the dispatcher.
"""

import ast
import hashlib
import inspect
import json
import pkgutil
import sys
import tempfile
from importlib import import_module
from pathlib import Path

import numba
import numpy as np
from numba.extending import is_jitted

import windthrow
from windthrow import methods
lazy from windthrow.service.runtime.serve import prepare_kernels

ROWS = np.random.default_rng(0).normal(size=(700, 3)) + 9 * (np.arange(700) % 50 == 49)[:, None]


def find_entry_points():
    """The kernels that are named anywhere outside a kernel."""
    entry_points = set()
    for module_info in pkgutil.walk_packages(windthrow.__path__, "windthrow."):
        if module_info.name.endswith("__main__"):
            continue
        module = import_module(module_info.name)
        for statement in ast.parse(Path(module.__file__).read_text()).body:
            if isinstance(statement, ast.FunctionDef) and _get_kernel(module, statement.name):
                continue
            for node in ast.walk(statement):
                if isinstance(node, ast.Name):
                    entry_points.add(_get_kernel(module, node.id))
                elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
                    entry_points.add(_get_kernel(vars(module).get(node.value.id), node.attr))
    return entry_points - {None}


def _get_kernel(module, name):
    value = getattr(module, name, None) if isinstance(module, type(sys)) else None
    value = inspect.unwrap(value, stop=is_jitted) if callable(value) else None
    return value if is_jitted(value) else None


def run_detector():
    prepare_kernels()
    detector = windthrow.Detector()
    yield "detector", detector.process(ROWS).score
    with tempfile.TemporaryDirectory() as directory:
        detector.save(Path(directory, "model"))
        yield "reshaped detector", windthrow.Detector.load(Path(directory, "model"), trees=8).process(ROWS).score


def run_methods():
    incomplete = np.where(ROWS > 2, np.nan, ROWS)
    for extension_level in (0, 1):
        forest = windthrow.IsolationForest(extension_level=extension_level, random_state=0).fit(ROWS)
        for name, rows in {"sweep": ROWS, "walk": ROWS[:5], "incomplete": incomplete}.items():
            yield f"forest {extension_level} {name}", forest.anomaly_score(rows)
    for name in methods.__all__:
        estimator_class = getattr(methods, name)
        if hasattr(estimator_class, "anomaly_score"):
            estimator = estimator_class()
            if "random_state" in estimator.get_params():
                estimator.set_params(random_state=0)
            yield name, estimator.fit(ROWS[:200]).anomaly_score(ROWS[:200])
    p_values = methods.p_values(ROWS[:600, 0], ROWS[600:, 0], risk=0.1)
    yield "conditional p-values", p_values
    for rule in ("benjamini_hochberg", "storey", "lord"):
        yield rule, methods.discoveries(p_values, 0.5, rule)


if __name__ == "__main__":
    numba.__version__ = sys.argv[1] if sys.argv[1:] else numba.__version__
    results = {name: hashlib.sha256(result.tobytes()).hexdigest() for name, result in (*run_detector(), *run_methods())}
    kernels = find_entry_points()
    report = {
        "results": results,
        "dispatchers": sorted({type(kernel).__module__ for kernel in kernels}),
        "compiled_count": sum(bool(kernel.signatures) for kernel in kernels),
        "uncompiled": sorted(f"{kernel.__module__}.{kernel.__name__}" for kernel in kernels if not kernel.signatures),
    }
    print(json.dumps(report))

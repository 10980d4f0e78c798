"""The decorators of every compiled function, which this package calls a kernel."""

from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numba
from numba import extending

from windthrow.jit.cache import select_cache_directory
from windthrow.jit.pipeline import Pipeline
lazy from windthrow.jit.single_pass import create_dispatcher

# Typed as `Any`, because callers omit an intrinsic's first argument.
intrinsic: Any = extending.intrinsic(prefer_literal=True)

# The numba release that `single_pass` is tested with. Any other release uses plain `njit`, with equal results.
_SINGLE_PASS_RELEASE = "0.68."
# No `fastmath`: reordered sums would make results depend on the batch size.
_OPTIONS: dict[str, Any] = {"nogil": True, "error_model": "numpy"}


def _create_kernel[Function: Callable[..., Any]](function: Function, allocates: bool) -> Function:
    with select_cache_directory(Path(function.__code__.co_filename)) as cache:
        if numba.__version__.startswith(_SINGLE_PASS_RELEASE):
            return cast(Function, create_dispatcher(function, cache, _nrt=allocates, **_OPTIONS))
        return cast(Function, numba.njit(cache=cache, pipeline_class=Pipeline, **_OPTIONS)(function))


def kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """Compile `function` on its first call, and cache the machine code on disk."""
    return _create_kernel(function, allocates=True)


def no_alloc_kernel[Function: Callable[..., Any]](function: Function) -> Function:
    """A `kernel` that allocates no memory, and is compiled without reference counting of its arrays."""
    return _create_kernel(function, allocates=False)


def is_cached(function: Callable[..., Any]) -> bool:
    """Whether the disk cache holds machine code for the kernel `function`."""
    directory = cast(Any, function).stats.cache_path
    return directory is not None and any(Path(directory).glob(f"*.{function.__name__}-*.nbc"))

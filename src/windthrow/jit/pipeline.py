"""numba's default compiler pipeline, with one message for any failure."""

import platform
from collections.abc import Callable
from typing import Any

import numba
from numba.core.compiler import Compiler

from windthrow.errors import CompileError


class Pipeline(Compiler):
    def compile_extra(self, function: Callable[..., Any]) -> Any:
        try:
            return super().compile_extra(function)
        except CompileError:
            raise  # of a callee, which is the kernel to name
        except Exception as error:
            raise CompileError(
                f"numba {numba.__version__} on Python {platform.python_version()} cannot compile the kernel "
                f"{function.__module__}.{function.__name__} ({type(error).__name__}); "
                "this release of Windthrow is tested with numba 0.68 on Python 3.15"
            ) from error

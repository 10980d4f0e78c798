"""A numba dispatcher that optimises an entry point once, together with all its callees.

Plain `njit` optimises each function, and then again inside each of its callers, which doubles the time of the first
run. The classes here extend numba's private ones, so `decorators` imports them only for the numba release they match.
"""

from collections.abc import Callable
from copy import copy
from functools import cached_property
from typing import Any

from llvmlite.binding import Linkage
from numba.core import types
from numba.core.caching import FunctionCache
from numba.core.codegen import JITCodeLibrary
from numba.core.registry import CPUDispatcher
from numba.core.runtime import rtsys

from windthrow.jit.pipeline import Pipeline


class _FastLoadingCache(FunctionCache):
    def load_overload(self, signature: Any, context: Any) -> Any:
        # Cached code needs only the runtime. The base class first imports numba's whole compiler, and SciPy with it.
        rtsys.initialize(context)
        with self._guard_against_spurious_io_errors():
            return self._load_overload(signature, context)


class _CalleeLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalize_dynamic_globals()
        self._finalized = True


class _CalleePipeline(Pipeline):
    def define_pipelines(self) -> Any:
        context = self.state.targetctx = copy(self.state.targetctx)
        self.state.library = _CalleeLibrary(context.codegen(), self.state.func_id.func_qualname)
        context.get_executable = lambda *_: object()  # used only as the key under which callers look the callee up
        return super().define_pipelines()


class _CalleeDispatcher(CPUDispatcher):
    """A kernel that another kernel calls. It is linked into its caller, and needs no cache or Python wrapper."""

    def get_call_template(self, args: Any, kws: Any) -> Any:
        # numba would compile one specialisation per literal argument, although LLVM folds constants by itself.
        return super().get_call_template(tuple(map(types.unliteral, args)), kws)

    def add_overload(self, result: Any) -> None:
        self.overloads[tuple(result.signature.args)] = result


class _EntryPointLibrary(JITCodeLibrary):
    def _optimize_final_module(self) -> None:
        # LLVM inlines a function with internal linkage more readily, and removes its unused arguments.
        for function in self._final_module.functions:
            if function.linkage == Linkage.linkonce_odr and not function.name.startswith("NRT_"):
                function.linkage = Linkage.internal
        super()._optimize_final_module()


class _EntryPointPipeline(Pipeline):
    def define_pipelines(self) -> Any:
        self.state.library = _EntryPointLibrary(self.state.targetctx.codegen(), self.state.func_id.func_qualname)
        self.state.library.enable_object_caching()
        return super().define_pipelines()


class _EntryPointDispatcher(CPUDispatcher):
    @cached_property
    def _numba_type_(self) -> Any:
        options = self.targetoptions | {"no_cpython_wrapper": True}
        # An attribute, because the type holds only a weak reference.
        self._callee = _CalleeDispatcher(self.py_func, targetoptions=options, pipeline_class=_CalleePipeline)
        return types.Dispatcher(self._callee)


def create_dispatcher(function: Callable[..., Any], cache: bool, **options: Any) -> Any:
    """The equivalent of `numba.njit(function, cache=cache, **options)`."""
    options |= {"nopython": True, "no_cfunc_wrapper": True}
    dispatcher: Any = _EntryPointDispatcher(function, targetoptions=options, pipeline_class=_EntryPointPipeline)
    if cache:
        dispatcher._cache = _FastLoadingCache(function)
    return dispatcher

"""Numba's way to compile, less the work that it repeats.

Numba optimises each function with all that it calls, and makes machine code and a wrapper for
Python. Its caller then does all that again. Here a function that a kernel calls is only translated,
and is optimised once, with that kernel. This saves about a third of the time to compile.
"""

import gc
from collections.abc import Callable
from typing import Any

import numba
from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.core.registry import CPUDispatcher

from ..once import once


class _LinkedLibrary(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        module.data_layout = self._codegen._data_layout

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


class KernelPipeline(Compiler):
    """For a function that Python calls."""

    library = JITCodeLibrary

    def compile_extra(self, function: Callable[..., Any]) -> Any:
        self.state.library = self.library(self.state.targetctx.codegen(), function.__qualname__)
        self.state.library.enable_object_caching()
        collecting = gc.isenabled()
        gc.disable()  # It would search the compiler's many objects again and again, in vain.
        try:
            return super().compile_extra(function)
        finally:
            if collecting:
                gc.enable()


def _key(library: Any, described: Any, environment: Any) -> Any:
    """A Python function that is never called. Numba needs one as the key of each compiled one."""
    return _dynfunc.make_function(described.lookup_module(), "step", "", 0, environment, (library,))


class _LinkedPipeline(KernelPipeline):
    library = _LinkedLibrary

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self.state.targetctx = self.state.targetctx.subtarget(get_executable=_key)


#: Options for a function that only kernels call.
LINKED = {"pipeline_class": _LinkedPipeline, "no_cpython_wrapper": True, "no_cfunc_wrapper": True}


class _Dispatcher(CPUDispatcher):
    """Other kernels see, and call, a twin that is only linked."""

    @once
    def _twin(self) -> Any:
        return numba.jit(**(self.targetoptions | LINKED))(self.py_func)

    @property
    def _numba_type_(self) -> Any:
        return self._twin._numba_type_


def compiled_lazily(function: Callable[..., Any], **options: Any) -> Any:
    """As ``numba.njit``."""
    return _Dispatcher(function, {}, {"nopython": True, **options}, KernelPipeline)

"""Steps: functions that only kernels call.

Numba would optimise each one and make machine code of it, and then do both again for every caller
that takes it in. A step is only translated, and its kernel does the rest once. This uses
Numba's insides, and its test fails if that stops working.
"""

from typing import Any

from numba import _dynfunc
from numba.core.codegen import JITCodeLibrary
from numba.core.compiler import Compiler
from numba.extending import register_jitable


class _ToBeLinked(JITCodeLibrary):
    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


def _key(library: Any, described: Any, environment: Any) -> Any:
    """Numba files a function under Python's way into it, even where that leads nowhere."""
    return _dynfunc.make_function(described.lookup_module(), "step", "", 0, environment, (library,))


class _Translator(Compiler):
    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        context = self.state.targetctx
        self.state.library = _ToBeLinked(context.codegen(), "step")
        self.state.targetctx = context.subtarget(get_executable=_key)


#: Numba's options for a step, which cannot allocate.
STEP = {"pipeline_class": _Translator, "error_model": "numpy", "_nrt": False}

#: A step that is inlined, with exact arithmetic.
inlined_step = register_jitable(forceinline=True, **STEP)

"""Steps: functions that only kernels call, and that cannot allocate."""

from numba.extending import register_jitable

from .pipeline import LINKED

#: Numba's options for a step.
STEP = {**LINKED, "error_model": "numpy", "_nrt": False}

#: A step that is inlined, with exact arithmetic.
inlined_step = register_jitable(forceinline=True, **STEP)

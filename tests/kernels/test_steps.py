import numba
import numpy as np
import pytest

from hama_dask.kernels.steps import STEP, inlined_step


@inlined_step
def _checked(x):
    if x < 0:
        raise ValueError("negative")
    return x


@numba.njit(**STEP)
def _sum(values):
    total = 0.0
    for k in range(len(values)):
        total += _checked(values[k])
    return total


def test_a_step_has_machine_code_only_inside_its_kernel():
    twice = numba.njit(lambda values: 2 * _sum(values))
    assert twice(np.arange(5.0)) == 20
    with pytest.raises(ValueError, match="negative"):
        twice(-np.ones(2))
    (compiled,) = _sum.overloads.values()
    assert "alloca" in compiled.library.get_llvm_str()  # Any optimisation would remove these.

"""How every kernel is compiled: without the GIL, and cached on disk."""

from collections.abc import Callable
from typing import Any

import numba

Kernel = Callable[..., Any]


def _compiler(**options: Any) -> Callable[[Kernel], Kernel]:
    return numba.njit(nogil=True, cache=True, error_model="numpy", no_cfunc_wrapper=True, **options)


#: Exact IEEE arithmetic, in the order written.
kernel = _compiler()

#: Sums may be regrouped and fused, so that they vectorise. NaN and inf still spread, which full
#: ``fastmath`` would not promise.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})

"""Kernels that are built from small ones, called once for each row."""

from .jit import _compiler

#: As ``kernel``, but inlined into callers and unable to allocate. That spares Numba's counting of
#: references to arrays, which otherwise costs more than a short row does.
inlined_kernel = _compiler(_nrt=False, forceinline=True)

"""How every kernel is compiled: without the GIL, and cached on disk."""

import hashlib
import os
import pickle
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

Kernel = Callable[..., Any]


class _SignatureFiles:
    """Numba's cache store, with a file named after each signature and no index.

    Numba numbers a function's files through an index that it does not lock. Two workers that
    compile different signatures at once can take one number, and later load each other's code.
    """

    def __init__(self, function: Kernel, folder: str) -> None:
        self.function = function
        self.folder = Path(folder)

    def _path(self, key: Any) -> Path:
        # A kernel holds the code of those that it calls, so their sources count too.
        called: list[Any] = [
            getattr(v, "py_func", None) for v in self.function.__globals__.values()
        ]
        functions = [self.function, *(f for f in called if hasattr(f, "__code__"))]
        digest = hashlib.sha256(repr((key, numba.__version__, sys.version)).encode())
        for source in sorted({__file__, *(f.__code__.co_filename for f in functions)}):
            digest.update(Path(source).read_bytes())
        module = self.function.__module__.rpartition(".")[2]
        return self.folder / f"{module}.{self.function.__name__}.{digest.hexdigest()[:24]}.nbc"

    def load(self, key: Any) -> Any:
        try:
            return pickle.loads(self._path(key).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            _announce()
            return None

    def save(self, key: Any, code: Any) -> None:
        draft = self.folder / f"{uuid.uuid4().hex}.tmp"
        try:
            draft.write_bytes(dumps(code))
            os.replace(draft, self._path(key))
        except OSError:  # A full disk only costs the next process a compilation.
            draft.unlink(missing_ok=True)


@cache
def _announce() -> None:
    if sys.stderr is not None and sys.stderr.isatty():
        print("hama_dask: compiling kernels for this machine, once.", file=sys.stderr, flush=True)


def _compiler(**options: Any) -> Callable[[Kernel], Kernel]:
    def compile_lazily(function: Kernel) -> Kernel:
        compiled = numba.njit(nogil=True, error_model="numpy", no_cfunc_wrapper=True, **options)(
            function
        )
        with suppress(RuntimeError):  # No folder is writable.
            compiled.enable_caching()
            compiled._cache._cache_file = _SignatureFiles(function, compiled._cache.cache_path)
        return compiled

    return compile_lazily


#: Exact IEEE arithmetic, in the order written.
kernel = _compiler()

#: As ``kernel``, but inlined into callers and unable to allocate. That spares Numba's counting of
#: references to arrays, which otherwise costs more than a short row does.
inlined_kernel = _compiler(_nrt=False, forceinline=True)

#: Products and sums may be fused, but keep their order: for short or scattered loops, which
#: vectorising only slows.
fusing_kernel = _compiler(fastmath={"contract"})

#: Sums may be regrouped and fused, so that they vectorise. NaN and inf still spread, which full
#: ``fastmath`` would not promise.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})

"""How every kernel is compiled: without the GIL, and cached on disk.

Numba's insides are used here, and in ``pipeline``, ``launcher``, ``team``, ``rowwise`` and
``words``. The tests of those fail if one stops working.
"""

import hashlib
import os
import pickle
import re
import sys
import uuid
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.serialize import dumps

from ..errors import HamaError
from .pipeline import compiled_lazily

Kernel = Callable[..., Any]

_RELATIVE_IMPORT = re.compile(r"^from (\.+)([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)


class _SignatureFiles:
    """Numba's cache store, with a file named after each signature and no index.

    Numba numbers a function's files through an index that it does not lock. Two workers that
    compile different signatures at once can take one number, and later load each other's code.
    """

    def __init__(self, function: Kernel, folder: str) -> None:
        self.function = function
        self.folder = Path(folder)

    def _path(self, key: Any) -> Path:
        digest = hashlib.sha256(repr((key, numba.__version__, sys.version)).encode())
        digest.update(fingerprint(Path(self.function.__code__.co_filename)))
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
def fingerprint(source: Path) -> bytes:
    """A hash of a file and of all that it imports from this package, whose code and constants its
    kernels may hold."""
    text = source.read_text("utf-8")
    digest = hashlib.sha256(text.encode())
    for dots, module, names in _RELATIVE_IMPORT.findall(text):
        start = source.parents[len(dots) - 1].joinpath(*module.split("."))
        for stem in (
            [start / name for name in re.findall(r"\w+", names)] if start.is_dir() else [start]
        ):
            if (file := stem.with_suffix(".py")).exists():
                digest.update(fingerprint(file))
    return digest.digest()


@cache
def _announce() -> None:
    if "ipykernel" in type(sys.stderr).__module__ or (sys.stderr and sys.stderr.isatty()):
        print("hama_dask: compiling kernels for this machine, once.", file=sys.stderr, flush=True)


def _replace_store(cache: Any, function: Kernel) -> None:
    if not hasattr(cache, "_cache_file"):  # Setting it would then do nothing, silently.
        raise HamaError(
            f"hama_dask does not work with Numba {numba.__version__}, whose cache has changed; "
            "install a later hama_dask, or an earlier Numba"
        )
    cache._cache_file = _SignatureFiles(function, cache.cache_path)


def cached(compiled: Any) -> Kernel:
    """Have a function of Numba's keep its code on disk."""
    with suppress(RuntimeError):  # No folder is writable.
        compiled.enable_caching()
        _replace_store(compiled._cache, compiled.py_func)
    return compiled


def _compiler(**options: Any) -> Callable[[Kernel], Kernel]:
    def compile_lazily(function: Kernel) -> Kernel:
        common = {"nogil": True, "error_model": "numpy", "no_cfunc_wrapper": True}
        return cached(compiled_lazily(function, **common, **options))

    return compile_lazily


#: Exact IEEE arithmetic, in the order written.
kernel = _compiler()

#: As ``kernel``, but inlined into callers and unable to allocate. That spares Numba's counting of
#: references to arrays, which otherwise costs more than a short row does.
inlined_kernel = _compiler(_nrt=False, forceinline=True)

#: Products and sums may be fused, but keep their order: for short or scattered loops, which
#: vectorising only slows.
fusing_kernel = _compiler(fastmath={"contract"})

#: Both ``inlined_kernel`` and ``fusing_kernel``.
inlined_fusing_kernel = _compiler(_nrt=False, forceinline=True, fastmath={"contract"})

#: Sums may be regrouped and fused, so that they vectorise. NaN and inf still spread, which full
#: ``fastmath`` would not promise.
summing_kernel = _compiler(fastmath={"reassoc", "contract"})

"""Telling one step function from another, from one process to the next.

A function is its bytecode, and the values that it reads: defaults, closures and globals. Its file,
name and line numbers do not count, since a notebook changes those with each run of a cell.
"""

import dis
import hashlib
import site
import sys
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from types import CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import scipy.sparse as sp


def function_facts(step: Any) -> dict[str, str]:
    """Checksums of the step's code, and of each value that it reads, by what errors call them."""
    if not isinstance(step, FunctionType):
        return {"step function": checksum(step)}
    reads = {f"step function's {name}": checksum(value, step) for name, value in _reads(step)}
    return {"step function": checksum(step.__code__), **reads}


def checksum(value: Any, step: Any = None) -> str:
    digest = hashlib.sha256()
    for token in _Walk(step).tokens(value):
        digest.update(token if isinstance(token, memoryview) else f"{token!r},".encode())
    return digest.hexdigest()[:16]


class _Walk:
    def __init__(self, step: Any) -> None:
        #: The objects that are being walked, which a cycle would meet again.
        self.open = {id(step)} if step else set()
        #: Installed code counts by name alone, unless it is in the step's own module.
        self.home = getattr(step, "__module__", None)

    def tokens(self, value: Any) -> Iterator[Any]:
        if value is None or isinstance(value, int | float | complex | str | bytes | np.generic):
            yield value
        elif id(value) in self.open:
            yield "again"
        else:
            self.open.add(id(value))
            yield type(value).__name__
            for part in self._parts(value):
                yield from [part.bytes] if isinstance(part, _Raw) else self.tokens(part)
            yield "end"
            self.open.remove(id(value))

    def _parts(self, value: Any) -> Any:
        if isinstance(value, np.ndarray) and not value.dtype.hasobject:
            return str(value.dtype), value.shape, _Raw(value)
        if isinstance(value, list | tuple):
            return tuple(value)
        if isinstance(value, dict):
            return tuple(value.items())
        if isinstance(value, set | frozenset):  # Their order differs from process to process.
            return sorted(map(checksum, tuple(value)))
        if sp.issparse(value):  # Its attributes include flags that SciPy sets on first use.
            entries = value.tocoo()
            return value.shape, entries.coords, entries.data
        if isinstance(value, CodeType):
            arguments = value.co_varnames[: value.co_argcount + value.co_kwonlyargcount]
            return value.co_code, value.co_consts, value.co_names, arguments
        if isinstance(value, ModuleType):
            return (value.__name__,)
        if isinstance(value, FunctionType | type):
            return self._definition(value)
        if hasattr(value, "__wrapped__"):  # As Numba's and functools' decorators have.
            return (value.__wrapped__,)
        with suppress(Exception):  # What cannot be pickled, such as a lock, counts by its type.
            reduced = value.__reduce_ex__(4)
            return [tuple(p) if isinstance(p, Iterator) else p for p in reduced]
        return ()

    def _definition(self, value: FunctionType | type) -> Any:
        self.home = self.home or (getattr(value, "__code__", None) and value.__module__)
        if value.__module__ != self.home and _is_installed(sys.modules.get(value.__module__)):
            return (value.__qualname__,)
        if isinstance(value, FunctionType):
            return value.__code__, *_reads(value)
        own = {n: v for n, v in vars(value).items() if n == "__call__" or not n.startswith("__")}
        return value.__bases__, {n: getattr(v, "fget", v) for n, v in own.items()}


class _Raw:
    def __init__(self, array: np.ndarray) -> None:
        self.bytes = np.ascontiguousarray(array).reshape(-1).view(np.uint8).data


def _reads(function: FunctionType) -> Iterator[tuple[str, Any]]:
    """The name and value of all that the function takes from outside."""
    code = function.__code__
    yield "defaults", (function.__defaults__, function.__kwdefaults__)
    found = {}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):  # It is not yet assigned.
            found[name] = cell.cell_contents
    loads = list(_loads(code))
    named = (name for operation, name in loads if operation == "LOAD_GLOBAL")
    found |= {name: function.__globals__[name] for name in named if name in function.__globals__}
    for name, value in found.items():
        yield name, value
        if isinstance(value, ModuleType) and not _is_installed(value):
            settings = dict.fromkeys(
                attribute for _, attribute in loads if attribute in vars(value)
            )
            yield from ((f"{name}.{attribute}", vars(value)[attribute]) for attribute in settings)


def _loads(code: CodeType) -> Iterator[tuple[str, str]]:
    """The globals and attributes that the code, or a function inside it, reads."""
    for instruction in dis.get_instructions(code):
        if instruction.opname in ("LOAD_GLOBAL", "LOAD_ATTR", "LOAD_METHOD"):
            yield instruction.opname, instruction.argval
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _loads(constant)


def _is_installed(module: ModuleType | None) -> bool:
    name = getattr(module, "__name__", "__main__")
    if name == "__main__":
        return False
    file = getattr(module, "__file__", None) or ""
    known = name.partition(".")[0] in {"hama_dask", *sys.stdlib_module_names}
    return known or file.startswith(_library_folders())


@cache
def _library_folders() -> tuple[str, ...]:
    return sysconfig.get_path("purelib"), *site.getsitepackages(), site.getusersitepackages()

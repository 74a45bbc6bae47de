"""What a case of the sweep is, and how it is run on threads or on workers."""

import importlib
import tempfile
import time
from collections.abc import Callable
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from pathlib import Path

import dask
import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.system import CPU_COUNT
from distributed import futures_of, get_client, wait

import hama_dask as hd
from benchmarks.sweep import inputs

TOPICS = ("algebra", "files", "products", "methods", "commands")
SIZES = {"tiny": 2_000, "medium": 2_000_000, "large": 20_000_000}

_made = lru_cache(4)(inputs.matrix)


@dataclass
class Input:
    """One awkward matrix, as each side holds it before the clock starts."""

    kind: str
    size: int
    folder: Path  #: Empty, and removed afterwards.
    on_workers: bool
    seed: int = 0

    @property
    def a(self):
        """As NumPy or SciPy holds it. Other cases share it, so do not change it."""
        return _made(self.kind, self.size, self.seed)

    @cached_property
    def A(self):
        return self.place(self.a)

    @cached_property
    def lazy(self):
        """As dask.array holds it: if sparse, as a ``csr_array`` row block for each core."""
        chunks = inputs.chunks(self.kind, self.a.shape)
        if not sp.issparse(self.a):
            return self.hold(da.from_array(self.a, chunks or "auto", name=False))
        chunks = chunks or (-(-self.a.shape[0] // CPU_COUNT), -1)
        return self.hold(da.from_array(self.a, chunks, name=False, asarray=False))

    @cached_property
    def other(self):
        """The same kind and shape, with other entries."""
        return Input(self.kind, self.size, self.folder, self.on_workers, self.seed + 1)

    def place(self, array):
        """An array as our Matrix, in this kind's chunks."""
        return self.hold(hd.asmatrix(array, inputs.chunks(self.kind, array.shape)))

    def hold(self, collection):
        """A Dask collection, on the workers if there are any."""
        return self.finish(collection) if self.on_workers else collection

    def random(self, *shape):
        """Dense random values of the matrix's dtype."""
        return np.random.default_rng(7).random(shape).astype(self.a.dtype)

    def finish(self, result):
        """Do what a call left lazy. On a cluster, the result stays on the workers."""
        if not self.on_workers:
            if dask.is_dask_collection(result):
                return result.compute()
            return dask.compute(result)[0] if _is_lazy(result) else result
        if _is_lazy(result):
            [result] = dask.persist(result)
            wait(result)
        return result

    def release(self, held):
        """Empty a list of results, and let a cluster forget them: it would not work them again."""
        keys = [f.key for f in futures_of(held)] if self.on_workers and _is_lazy(held[0]) else []
        held.clear()
        # Some are an input's own blocks, which stay.
        for _ in range(10 if keys else 0):
            time.sleep(0.01)
            if not get_client().run_on_scheduler(_knows_any, keys):
                break


def _knows_any(keys, dask_scheduler):
    return any(key in dask_scheduler.tasks for key in keys)


def _is_lazy(result):
    items = result if isinstance(result, tuple | list) else [result]
    return any(map(dask.is_dask_collection, items))


def close(ours, theirs):
    """Whether two numbers, arrays, sparse matrices or tuples of them agree."""
    if isinstance(ours, tuple | list):
        return all(close(*pair) for pair in zip(ours, theirs, strict=True))
    ours, theirs = (x if sp.issparse(x) else np.asarray(x) for x in (ours, theirs))
    if ours.shape != theirs.shape:
        return False
    if ours.dtype == bool:
        return not (ours != theirs).sum()
    single = {ours.dtype.char, theirs.dtype.char} & {"f", "F"}
    scale = abs(theirs).max() if theirs.size else 0
    return not ours.size or abs(ours - theirs).max() <= (2e-3 if single else 1e-7) * scale


@dataclass
class Sides:
    """Calls that do the same work. What they give may be lazy: finishing it is timed too."""

    ours: Callable
    baselines: dict[str, Callable] = field(default_factory=dict)
    #: Takes our computed result and the first baseline's, or None if there is no baseline.
    agree: Callable = close


@dataclass(frozen=True)
class Case:
    name: str
    topic: str
    kinds: tuple[str, ...]
    scale: float
    prepare: Callable[[Input], Sides]

    def size(self, label):
        return max(SIZES["tiny"], int(SIZES[label] * self.scale))

    @contextmanager
    def input(self, kind, label, on_workers):
        with tempfile.TemporaryDirectory() as folder:
            yield Input(kind, self.size(label), Path(folder), on_workers)

    @contextmanager
    def call(self, on_workers):
        """Our side alone, on a typical input."""
        with self.input(self.kinds[0], "medium", on_workers) as x:
            ours = self.prepare(x).ours
            yield lambda: x.finish(ours())


_cases = []


def case(name, kinds, scale=1.0):
    """Register a function from an Input to its Sides. ``scale`` shrinks inputs to heavy work."""

    def register(prepare):
        topic = getattr(prepare, "func", prepare).__module__.rpartition(".")[2]
        _cases.append(Case(name, topic, tuple(kinds), scale, prepare))
        return prepare

    return register


def all_cases():
    for topic in TOPICS:
        importlib.import_module(f"benchmarks.sweep.{topic}")
    return sorted(_cases, key=lambda found: TOPICS.index(found.topic))

"""Telling one step function from another."""

import pytest

from hama_dask.bsp.checkpoint.function import function_facts

SOURCE = """
import functools, threading, types, numba, numpy as np, scipy.sparse as sp
from dataclasses import dataclass
dt, table, options, lock, unused = 0.1, np.arange(3), {"order": 2}, threading.Lock(), 1
B, settings = sp.eye_array(2, format="csr") * 5, types.ModuleType("settings")
settings.rate = 7

@numba.njit
def compiled(u):
    return u * 11

def recursive(u, depth=3):
    return recursive(u, depth - 1) if depth else np.sin(u)

@dataclass
class Model:
    gain: float

    @property
    def twice(self):
        return 2.0 * self.gain

    def __call__(self, peer, A, u, shift):
        with lock:
            return [dt * compiled(x) for x in recursive(u)], table, options, B, settings.rate

step = functools.partial(Model(13), shift=17)
"""


def facts(source):
    exec(source, namespace := {"__name__": "__main__"})
    return function_facts(namespace["step"])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("0.1", "0.2"),
        ("arange(3)", "arange(3.0)"),
        ('"order": 2', '"order": 3'),
        ("* 5", "* 6"),
        ("= 7", "= 8"),
        ("* 11", "+ 11"),
        ("depth=3", "depth=4"),
        ("np.sin", "np.cos"),
        ("2.0 *", "3.0 *"),
        ("(13)", "(14)"),
        ("=17", "=18"),
        ("dt * compiled", "dt / compiled"),
    ],
)
def test_all_that_a_step_reads_counts(old, new):
    assert facts(SOURCE) != facts(SOURCE.replace(old, new))


def test_lines_comments_and_other_globals_do_not():
    assert facts(SOURCE) == facts("# A comment.\n" + SOURCE.replace("Lock(), 1", "Lock(), 2"))

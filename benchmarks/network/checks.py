"""What must hold across hosts. Each check raises, or says what it saw."""

import os
import tempfile
import threading
import time
from functools import partial
from itertools import combinations
from pathlib import Path

import dask
import numpy as np
from scipy.sparse.linalg import eigsh, spsolve

import hama_dask as hd
from tests.bsp.chaos import on_disk, sparse_algebra
from tests.bsp.systems import assert_solves, run, smoothed, smoothing, system

from .hosts import WORKERS

PARTS = len(WORKERS)
#: A budget in which four workers cannot hold the matrix of ``on_disk``.
_TIGHT = "2MB"


def answers(hosts, rng):
    A, b = system(rng, 150)
    op, exact = hd.partition(A, PARTS), spsolve(A.tocsc(), b)
    for preconditioner in "amg", "jacobi":
        x = hd.solve(op, b, "cg", preconditioner).x.compute()
        np.testing.assert_allclose(x, exact, atol=1e-5 * abs(exact).max())
    with dask.config.set(scheduler="threads", num_workers=PARTS):
        here = hd.solve(hd.partition(A, PARTS), b, "cg", "jacobi").x.compute()
    np.testing.assert_array_equal(x, here)
    np.testing.assert_allclose((op @ b).compute(), A @ b, atol=1e-12)
    A.setdiag(4 + 30 * 0.9 ** np.arange(len(b)))
    values = hd.eigsh(hd.partition(A, PARTS, "cartesian"), 3, "LA")[0]
    np.testing.assert_allclose(values, eigsh(A, 3, which="LA")[0])
    return "solves, a product and eigenvalues agree with SciPy, and CG's bits with those of threads"


def scratch_is_private(hosts, rng):
    client, folder = hosts.client, hosts.folder
    Path(folder, "mark").touch()
    assert not any(client.run(Path(folder, "mark").exists).values())
    assert len(set(client.run(lambda: os.stat(folder).st_dev).values())) == len(WORKERS)
    with dask.config.set({"hama.memory": _TIGHT}):
        on_disk(rng)()
        sparse_algebra(rng)()
    return "a streamed solve, product, transpose and sparse product are right"


def checkpoints_need_no_shared_folder(hosts, rng):
    (A, b), folder, heard = system(rng), tempfile.mkdtemp(dir=hosts.folder), []
    hd.solve(hd.partition(A, PARTS), b, "cg", "jacobi", maxiter=20, check=False, checkpoint=folder)
    r = hd.solve(A, b, "cg", "jacobi", checkpoint=folder, callback=lambda i, _: heard.append(i))
    assert_solves(A, b, r.x)
    assert heard[0] == 21
    return "a solve goes on from a folder that only the client sees"


def output_is_whole_or_refused(hosts, rng):
    A, said, folder = system(rng, 60)[0], [], tempfile.mkdtemp(dir=hosts.folder)
    for suffix in "mtx", "npz", "npy", "zarr":
        path, matrix = Path(folder, f"matrix.{suffix}"), hd.asmatrix(A, chunks=(900, -1))
        try:
            hd.write((matrix.to_dense() if suffix == "npy" else matrix).persist(), path)
        except hd.HamaError as error:
            assert not path.exists()
            said.append(f".{suffix} is refused ({error})")
        else:
            with dask.config.set(scheduler="threads"):
                assert abs(hd.read(path).compute() - A).max() == 0
            said.append(f".{suffix} is whole")
    return "; ".join(said)


def _survives(harm, rng):
    """A slow iteration that ``harm`` befalls after its first checkpoint."""
    (A, x), start = system(rng), time.monotonic()
    op = hd.partition(A, PARTS)
    found = run(op, partial(smoothing, 500, 0.01), x, lambda step, _: step == 400 and harm())
    np.testing.assert_allclose(found["x"], smoothed(A, x, 500))
    return (
        f"the run went on from step {found['began']} on {found['peers']} workers, "
        f"and was right after {time.monotonic() - start:.0f} s"
    )


def a_link_cut_for_a_while(hosts, rng):
    def cut():
        hosts.switch.set_cuts([WORKERS[1:3]])
        threading.Timer(14, hosts.switch.set_cuts, [()]).start()  # Longer than Dask's timeout.

    return _survives(cut, rng)


def links_cut_for_good(hosts, rng):
    A, x = system(rng)
    op, said = hd.partition(A, PARTS), []
    # In blocks on all hosts, so that laying it out moves entries between them.
    spread = hd.random((4000, 4000), 0.01, 0, chunks=(500, -1)).persist()
    endless = partial(smoothing, 10**9, 0.005)
    cut = partial(hosts.switch.set_cuts, list(combinations(WORKERS, 2)))
    for work in (
        lambda: run(op, endless, x, lambda step, _: step == 1 and cut()),
        lambda: hd.partition(spread, PARTS, "columns"),
    ):
        start = time.monotonic()
        try:
            work()
        except hd.ClusterError as error:
            said.append(f"after {time.monotonic() - start:.0f} s: {error}")
        else:
            raise AssertionError("it ran over a cut link")
    hosts.switch.set_cuts(())
    return "; ".join(said)


def a_dead_host(hosts, rng):
    return _survives(partial(hosts.pull_plug, WORKERS[2]), rng)


#: In the order in which they can run: the last leaves three hosts.
CHECKS = (
    answers,
    scratch_is_private,
    checkpoints_need_no_shared_folder,
    output_is_whole_or_refused,
    a_link_cut_for_a_while,
    links_cut_for_good,
    a_dead_host,
)

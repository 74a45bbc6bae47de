"""Ways to give a small problem several peers."""

from contextlib import contextmanager

import dask
import numpy as np

import hama_dask as hd

#: Threads, and the arguments of ``partition``. "crew" shares one part among three threads, and
#: "crews" two parts among four.
LAYOUTS = {
    "one": (1, None),
    "crew": (3, None),
    "crews": (4, {"parts": 2, "scheme": "columns"}),
    "rows": (2, {"parts": 5, "scheme": "rows"}),
    "cartesian": (3, {"grid": (2, 2), "block_size": 3}),
}
PEERS = {"one": 1, "crew": 3, "crews": 4, "rows": 2, "cartesian": 3, "cluster": 2}


@contextmanager
def runner(request, layout):
    """Gives a function like ``hd.run``. Crews need a matrix of 16,384 entries."""
    if layout == "cluster":
        request.getfixturevalue("cluster")
        yield hd.run
        return
    threads, options = LAYOUTS[layout]

    def run(step, A, vectors=None, **more):
        A = A if options is None else hd.partition(A, **options)
        if not layout.startswith("crew"):
            return hd.run(step, A, vectors, **more)
        # Only long vectors are worth several threads.
        ballast = np.zeros((A.shape[0], 260_000 // A.shape[0]), bool)
        vectors = {**(vectors or {}), "ballast": ballast}
        return hd.run(lambda peer, A, ballast, **own: step(peer, A, **own), A, vectors, **more)

    with dask.config.set(num_workers=threads):
        yield run

"""The resident runner's own costs, on threads and on two worker processes."""

from contextlib import ExitStack

import numpy as np

import hama_dask as hd
from benchmarks.harness import loopback_cluster


class Overheads:
    params = ["threads", "workers"]
    param_names = ["runner"]

    def setup(self, runner):
        self.stack = ExitStack()
        if runner == "workers":
            self.stack.enter_context(loopback_cluster(2))
        # So small that meeting is all the work, and a line, so that CG takes long.
        self.op = hd.partition(hd.gallery.poisson((4000,)), 2)
        self.b = np.random.default_rng(0).random(4000)
        self.time_a_call(runner)

    def teardown(self, runner):
        self.stack.close()

    def time_a_call(self, runner):
        hd.solve(self.op, self.b, "cg", None, maxiter=1, check=False)

    def time_2000_steps(self, runner):
        hd.solve(self.op, self.b, "cg", None, rtol=0, maxiter=2000, check=False)

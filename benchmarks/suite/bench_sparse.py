"""Partitioning, products and solver steps, on a fifth of each workload."""

from contextlib import ExitStack

import numpy as np

import hama_dask as hd
from benchmarks import workloads
from benchmarks.harness import loopback_cluster

NAMES = ["stencil", "mesh", "shuffled", "power-law", "non-symmetric"]


class Partition:
    params = [NAMES]
    param_names = ["workload"]
    timeout = 300

    def setup(self, name):
        self.matrix = workloads.load(name, 0.2)
        hd.partition(self.matrix)  # compiles

    def time_partition(self, name):
        hd.partition(self.matrix)

    def peakmem_partition(self, name):
        hd.partition(self.matrix)

    def track_volume_on_64_parts(self, name):
        return hd.partition(self.matrix, 64).cost.volume

    track_volume_on_64_parts.unit = "words"

    def track_bytes_an_entry(self, name):
        return hd.partition(self.matrix).nbytes / self.matrix.nnz

    track_bytes_an_entry.unit = "bytes"


class Steps:
    params = [NAMES, ["threads", "workers"]]
    param_names = ["workload", "on"]
    timeout = 300

    def setup(self, name, on):
        self.stack = ExitStack()
        if on == "workers":
            self.stack.enter_context(loopback_cluster())
        self.op = hd.partition(workloads.load(name, 0.2))
        self.b = np.random.default_rng(0).random(self.op.shape[0])
        self.time_product(name, on)
        self.time_100_steps(name, on)

    def teardown(self, name, on):
        self.stack.close()

    def time_product(self, name, on):
        (self.op @ self.b).compute()

    def time_100_steps(self, name, on):
        if name in workloads.DEFINITE:
            hd.solve(self.op, self.b, "cg", None, rtol=0, maxiter=100, check=False)
        else:
            hd.iterate(self.op, self.b, rtol=0, maxiter=100, check=False)

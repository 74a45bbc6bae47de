"""Solvers, eigensolvers and graph methods, on small versions of the workloads."""

import numpy as np

import hama_dask as hd
from benchmarks import methods


class Solve:
    params = [["cg", "minres", "bicgstab", "gmres"], ["jacobi", "ilu", "chebyshev"]]
    param_names = ["method", "preconditioner"]
    timeout = 300

    def setup(self, method, preconditioner):
        symmetric = method in ("cg", "minres")
        self.op = hd.partition(methods.diffusion(0.2) if symmetric else methods.convection(0.5))
        self.b = np.random.default_rng(0).standard_normal(self.op.shape[0])
        self.result = hd.solve(self.op, self.b, method, preconditioner)

    def time_solve(self, method, preconditioner):
        hd.solve(self.op, self.b, method, preconditioner)

    def track_iterations(self, method, preconditioner):
        return self.result.iterations

    track_iterations.unit = "iterations"


class Spectra:
    timeout = 300

    def setup(self):
        self.box, self.counts = hd.gallery.poisson((30, 35, 40)).compute(), methods.counts(0.2)
        for compiling in (self.time_eigsh, self.time_pca, self.time_lstsq):
            compiling()

    def time_eigsh(self):
        hd.eigsh(self.box, 6, "SA")

    def time_svds(self):
        hd.svds(self.counts, 20)

    def time_pca(self):
        hd.pca(self.counts, 50)

    def peakmem_pca(self):
        hd.pca(self.counts, 50)

    def time_lstsq(self):
        hd.lstsq(self.counts, np.ones(self.counts.shape[0]), damp=10)


class Graph:
    params = [["pagerank", "bfs", "shortest_paths", "components", "triangles"]]
    param_names = ["function"]
    timeout = 300

    def setup(self, function):
        matrix = methods.web(0.06)
        hub = int(np.argmax(np.diff(matrix.indptr)))
        self.arguments = (matrix, hub) if function in ("bfs", "shortest_paths") else (matrix,)
        self.time_call(function)  # compiles

    def time_call(self, function):
        getattr(hd.graph, function)(*self.arguments)

import numpy as np

import hama_dask as hd
from benchmarks.algebra_inputs import documents, sparse_input


class Dense:
    params = [250, 2000]
    param_names = ["chunks"]

    def setup(self, chunks):
        self.A, self.B = (hd.random((3000, 3000), seed=s, chunks=chunks).persist() for s in (0, 1))

    def time_product(self, chunks):
        (self.A @ self.B).compute()

    def peakmem_product(self, chunks):
        (self.A @ self.B).compute()

    def time_gram(self, chunks):
        (self.A.T @ self.A).compute()

    def time_sum_of_eight(self, chunks):
        hd.add(*[self.A, self.B] * 4).compute()

    def time_transposed_copy(self, chunks):
        self.A.T.compute()


class Norms:
    params = [1, np.inf, "fro", "max"], [None, 0.01]
    param_names = ["ord", "density"]

    def setup(self, kind, density):
        self.A = hd.random(
            (6000, 6000) if density is None else (40_000, 40_000), density, 0
        ).persist()

    def time_norm(self, kind, density):
        hd.norm(self.A, kind).compute()


class Sparse:
    params = ["stencil", "triangles", "power-law", "scattered"]
    param_names = ["matrix"]

    def setup(self, name):
        self.A = hd.asmatrix(sparse_input(name))
        self.X = np.random.default_rng(0).random((self.A.shape[1], 16))

    def time_square(self, name):
        (self.A @ self.A).compute()

    def time_by_16_columns(self, name):
        (self.A @ self.X).compute()

    def time_plus_transpose(self, name):
        (self.A + self.A.T).compute()

    def time_transposed_copy(self, name):
        self.A.T.compute()


class Similarity:
    def setup(self):
        self.A, self.B = (hd.asmatrix(documents(10_000, 1.0, seed)) for seed in (0, 1))

    def time_top_10(self):
        hd.matmul(self.A, self.B.T, top_k=10).compute()


class Small:
    def setup(self):
        self.a = np.random.default_rng(0).random((100, 100))

    def time_product(self):
        (hd.asmatrix(self.a) @ self.a).compute()

    def time_norm(self):
        hd.norm(self.a, 1).compute()

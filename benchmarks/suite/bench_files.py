"""Reading and writing files."""

import tempfile
from pathlib import Path

import dask

import hama_dask as hd
from benchmarks.files import CASES, operand


class Files:
    params = list(CASES)
    param_names = ["case"]

    def setup(self, case):
        self.folder = tempfile.TemporaryDirectory()
        self.work, _, _ = CASES[case](3_000_000, Path(self.folder.name))
        self.work()

    def teardown(self, case):
        self.folder.cleanup()

    def time_files(self, case):
        self.work()


class ThroughScratch:
    """A matrix of 2.4 times the budget, from a file to the store of its transpose."""

    params = ["mtx", "zarr"]
    param_names = ["format"]
    timeout = 300

    def setup_cache(self):
        matrix = operand(10_000_000)
        for suffix in self.params:
            hd.write(matrix, f"a.{suffix}")

    def time_transpose(self, suffix):
        with dask.config.set({"hama.memory": "50MB"}):
            hd.write(hd.read(f"a.{suffix}").T, "t.zarr", overwrite=True)

    def peakmem_transpose(self, suffix):
        self.time_transpose(suffix)

"""Files that are larger than the budget."""

import dask

import hama_dask as hd


class ThroughScratch:
    """A matrix of 2.4 times the budget, from a file to the store of its transpose."""

    params = ["mtx", "zarr"]
    param_names = ["format"]
    timeout = 300

    def setup_cache(self):
        matrix = hd.random((500_000, 500_000), 4e-5, seed=0)
        for suffix in self.params:
            hd.write(matrix, f"a.{suffix}")

    def time_transpose(self, suffix):
        with dask.config.set({"hama.memory": "50MB"}):
            hd.write(hd.read(f"a.{suffix}").T, "t.zarr", overwrite=True)

    def peakmem_transpose(self, suffix):
        self.time_transpose(suffix)

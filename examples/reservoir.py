"""The pressure around a well in a million cells of layered rock."""

import numpy as np

import hama_dask as hd

cells = 25, 200, 200
A = hd.gallery.reservoir(cells)
inflow = np.zeros(cells)
inflow[:, 100, 100] = 1

result = hd.solve(A, inflow.ravel())
print(f"{result.method} with {result.preconditioner} took {result.iterations} steps.")
print(f"The error is about {result.error_estimate:.0e} of the largest pressure.")
print(f"That pressure is {result.x.max().compute():.4g}.")

from concurrent.futures import ThreadPoolExecutor

import dask
import numpy as np

import hama_dask as hd


def test_reading_in_several_threads_leaves_the_choice_of_scheduler_alone(rng, tmp_path):
    a = rng.random((40, 30))
    np.savetxt(tmp_path / "a.csv", a, delimiter=",")
    with dask.config.set(scheduler="threads"), ThreadPoolExecutor(4) as pool:
        reads = [pool.submit(hd.read, tmp_path / "a.csv") for _ in range(40)]
        for read in reads:
            np.testing.assert_array_equal(read.result().compute(), a)
            assert dask.config.get("scheduler") == "threads"

from concurrent.futures import ThreadPoolExecutor

from threadpoolctl import threadpool_info

from hama_dask.kernels import blas


def counts():
    return {info["num_threads"] for info in threadpool_info() if info["user_api"] == "blas"}


def test_the_last_thread_to_leave_restores_the_count_whichever_came_first():
    before = [library.num_threads for library in blas._libraries().lib_controllers]
    blas._set([3] * len(before))
    first, second = blas.single_threaded_blas(), blas.single_threaded_blas()
    try:
        with ThreadPoolExecutor(1) as one, ThreadPoolExecutor(1) as other:
            one.submit(first.__enter__).result()
            other.submit(second.__enter__).result()
            one.submit(first.__exit__, None, None, None).result()
            assert counts() == {1}
            other.submit(second.__exit__, None, None, None).result()
        assert counts() == {3}
    finally:
        blas._set(before)

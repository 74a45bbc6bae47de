import errno
import os
import pickle

import dask
import numpy as np
import psutil
import pytest

from hama_dask.shuffle.scratch import Scratch
from tests.io.limits import file_size_limit


def open_in(folder):
    links = (f"/proc/self/fd/{fd}" for fd in os.listdir("/proc/self/fd"))
    return [link for link in links if os.path.realpath(link).startswith(str(folder))]


def test_records_come_back_also_after_pickling(rng):
    records = [
        (rng.random(1001), rng.integers(0, 9, 7).astype("u2")),
        (rng.random((5, 8)).T[::2], np.empty((0, 3), complex), np.array(True)),
        (),
    ]
    scratch = Scratch()
    assert [scratch.append(*record) for record in records] == [0, 1, 2]
    for copy in (scratch, pickle.loads(pickle.dumps(scratch))):
        for got, want in zip(copy, records, strict=True):
            for a, b in zip(got, want, strict=True):
                np.testing.assert_array_equal(a, b, strict=True)


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
def test_the_file_is_in_the_local_directory_until_released(tmp_path):
    with dask.config.set({"temporary-directory": tmp_path}):
        scratch = Scratch()
    assert len(open_in(tmp_path)) == 1
    del scratch
    assert not open_in(tmp_path) and not os.listdir(tmp_path)


def test_a_full_disk_names_the_folder(tmp_path):
    with dask.config.set({"temporary-directory": tmp_path}), file_size_limit(10_000):
        scratch = Scratch()
        for _ in range(2):
            with pytest.raises(OSError, match=f"scratch data in {tmp_path}") as caught:
                scratch.append(np.ones(9000))
            assert caught.value.errno == errno.EFBIG
    assert scratch.closed

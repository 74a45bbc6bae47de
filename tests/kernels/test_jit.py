import os
import subprocess
import sys
from pathlib import Path

import pytest

import hama_dask
from hama_dask.kernels import jit

FILES = {
    "__init__.py": "",
    "scaling.py": "from . import (\n    constants,\n)\nFACTOR = constants.FACTOR\n",
    "main.py": "from hama_dask.kernels.jit import kernel\nfrom .scaling import FACTOR\n"
    "@kernel\ndef scaled(x):\n    return FACTOR * x\n",
}
PROGRAM = "from demo.main import scaled; print(scaled(10), sum(scaled.stats.cache_hits.values()))"


def test_a_kernel_is_cached_until_anything_that_it_imports_changes(tmp_path):
    (package := tmp_path / "demo").mkdir()
    for name, text in FILES.items():
        (package / name).write_text(text)
    settings = {
        "NUMBA_CACHE_DIR": str(tmp_path / "cache"),
        "PYTHONPATH": str(Path(hama_dask.__file__).parents[1]),
    }

    def run(factor):
        (package / "constants.py").write_text(f"FACTOR = {factor}\n")
        command = [sys.executable, "-B", "-c", PROGRAM]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | settings).split()

    assert [run(2), run(2), run(3)] == [[b"20", b"0"], [b"20", b"1"], [b"30", b"0"]]


def test_a_numba_whose_cache_has_changed_is_refused():
    with pytest.raises(hama_dask.HamaError, match="does not work with Numba"):
        jit._replace_store(object(), print)

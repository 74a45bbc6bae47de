"""The block algebra from disk to disk, within a budget far below the operands' size.

    python -m benchmarks.algebra_disk FOLDER [--cluster] [--memory 500MB] [--times 4] [WORK ...]

Operands are written to FOLDER, where they stay for later runs; results are checked and removed.
Each piece of work runs in a new process, so that its peak memory is its own.
"""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import dask
import numpy as np
from dask.utils import parse_bytes

import hama_dask as hd
from benchmarks.harness import best_time, loopback_cluster, peak_memory, print_header, print_row


def operands(nbytes):
    """Generated matrices of about ``nbytes`` each."""
    order, entries = int((nbytes / 8) ** 0.5), int(nbytes / 12)
    rows, thin = entries // 100, entries // 3
    return {
        "dense": hd.random((order, order), seed=1),
        "dense-2": hd.random((order, order), seed=2),
        "narrow": hd.random((order, order // 8), seed=3),
        "sparse": hd.random((rows, rows), 100 / rows, seed=4),
        "sparse-2": hd.random((rows, rows), 100 / rows, seed=5),
        "tenth": hd.random((rows, rows), 10 / rows, seed=6),
        "columns": hd.random((rows, 16), seed=7),
        "thin": hd.random((thin, thin), 2 / thin, seed=8),
        "stencil": hd.gallery.poisson((int((entries / 7.3) ** (1 / 3)),) * 3),
    }


# Each is its operands, what to make of them, and that applied to a vector by plain products.
WORKS = {
    "dense-sum": (("dense", "dense-2"), lambda A, B: A + B.T, lambda x, A, B: A @ x + x @ B),
    "dense-transpose": (("dense",), lambda A: A.T, lambda x, A: x @ A),
    "dense-product": (("dense", "dense-2"), lambda A, B: A @ B, lambda x, A, B: A @ (B @ x)),
    "narrow-product": (("dense", "narrow"), lambda A, B: A @ B, lambda x, A, B: A @ (B @ x)),
    "sparse-sum": (("sparse", "sparse-2"), lambda A, B: A - B, lambda x, A, B: A @ x - B @ x),
    "sparse-transpose": (("sparse",), lambda A: A.T, lambda x, A: x @ A),
    "tenth-transpose": (("tenth",), lambda A: A.T, lambda x, A: x @ A),
    "sparse-by-dense": (("sparse", "columns"), lambda A, B: A @ B, lambda x, A, B: A @ (B @ x)),
    "stencil-square": (("stencil",), lambda A: A @ A, lambda x, A: A @ (A @ x)),
    "thin-square": (("thin",), lambda A: A @ A, lambda x, A: A @ (A @ x)),
}
NORMS = {"dense-norms": "dense", "sparse-norms": "sparse", "thin-norms": "thin"}
RANDOM = {"dense-random": "dense", "sparse-random": "sparse"}


def stored(folder, name, nbytes):
    path = folder / f"{name}-{nbytes}.zarr"
    if not path.exists():
        hd.write(operands(nbytes)[name], path)
    return path


def task(name, folder, nbytes, out):
    """A function that does the work."""
    if name in RANDOM:
        return lambda: hd.write(operands(nbytes)[RANDOM[name]], out)
    if name in NORMS:
        path = stored(folder, NORMS[name], nbytes)
        return lambda: [hd.norm(hd.read(path), kind).compute() for kind in (1, np.inf, "fro")]
    paths = [stored(folder, operand, nbytes) for operand in WORKS[name][0]]
    return lambda: hd.write(WORKS[name][1](*map(hd.read, paths)), out)


def cubed_product(folder, nbytes, budget, out):
    """Cubed's budget is for each task, and its chunks are the largest that it accepts."""
    import cubed
    import cubed.array_api as xp
    import zarr

    spec = cubed.Spec(work_dir=str(out / "work"), allowed_mem=budget // os.cpu_count())
    paths = [str(stored(folder, name, nbytes)) for name in WORKS["narrow-product"][0]]
    for chunks in 2048, 1536, 1024, 512:
        try:
            product = xp.matmul(
                *(cubed.from_array(zarr.open(p, mode="r"), chunks, spec=spec) for p in paths)
            )
            product.plan().validate()
            return lambda: cubed.to_zarr(product, str(out / "c.zarr"))
        except ValueError:
            continue
    raise SystemExit("Cubed found no plan within the budget")


def measure(name, options):
    budget, folder = parse_bytes(options.memory), options.folder
    nbytes, out = int(options.times * budget), folder / f"result-{os.getpid()}.zarr"
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, out, ignore_errors=True)
        if name == "cubed":
            work = cubed_product(folder, nbytes, budget, out)
        else:
            with dask.config.set({"hama.memory": budget}):
                work = task(name, folder, nbytes, out)
        pids = None
        if options.cluster:
            client = stack.enter_context(loopback_cluster(memory_limit=2 * budget))
            pids = list(client.run(os.getpid).values())
        if name != "cubed":  # An idle process has loaded the code that it runs.
            small = stack.enter_context(tempfile.TemporaryDirectory(dir=folder))
            with dask.config.set({"hama.memory": "8MB"}):
                task(name, Path(small), 10**7, Path(small) / "c.zarr")()
        with dask.config.set({"hama.memory": budget}):
            start = time.perf_counter()
            peak = max(peak_memory(work, pids))
            seconds = time.perf_counter() - start
        remark = check(name, folder, nbytes, out, seconds) if name in WORKS else ""
    print_row(name, f"{seconds:.1f}", f"{peak / budget:.2f}", remark)


def check(name, folder, nbytes, out, seconds):
    """Compare the result with its operands on a random vector, and a dense product with BLAS."""
    names, _, apply = WORKS[name]
    inputs, C = [hd.read(stored(folder, operand, nbytes)) for operand in names], hd.read(out)
    x = np.random.default_rng(0).random(C.shape[1])
    np.testing.assert_allclose((C @ x).compute(), apply(x, *inputs).compute(), 1e-9, 1e-9)
    if not name.endswith("product"):
        return f"{C.blocks.nbytes / 1e9:.1f} GB written"
    a = np.ones((3000, 3000))
    rate = len(a) ** 3 / best_time(lambda: a @ a, 2)
    return f"{np.prod(C.shape) * inputs[0].shape[1] / seconds / rate:.2f}× the rate of BLAS"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("work", nargs="*", help=", ".join([*RANDOM, *NORMS, *WORKS, "cubed"]))
    parser.add_argument("--memory", default="500MB")
    parser.add_argument("--times", type=float, default=4, help="each operand's size in budgets")
    parser.add_argument("--cluster", action="store_true", help="on two worker processes")
    options = parser.parse_intermixed_args()
    options.folder.mkdir(parents=True, exist_ok=True)
    if len(options.work) == 1:
        return measure(options.work[0], options)
    print_header("Work", "Seconds", "Peak / budget", "")
    flags = [
        f"--memory={options.memory}",
        f"--times={options.times}",
        *["--cluster"] * options.cluster,
    ]
    for name in options.work or [*RANDOM, *NORMS, *WORKS, "cubed"]:
        subprocess.run(
            [sys.executable, "-m", __spec__.name, options.folder, name, *flags], check=False
        )
    return None


if __name__ == "__main__":
    main()

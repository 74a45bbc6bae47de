"""Workers on separate hosts: network and mount namespaces of this machine. Needs root on Linux.

    python -m tests.bsp.hosts [CHECK ...]

Each worker has an address and a scratch folder that no other can see, and none sees the client's
folder. The scheduler has a namespace too, so nothing listens on this machine's own interfaces.
"""

import os
import shlex
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import dask
import numpy as np
from distributed import Client, LocalCluster

import hama_dask as hd
from tests.bsp.chaos import TIGHT, on_disk, sparse_algebra
from tests.bsp.systems import assert_solves, run, smoothed, smoothing, system

HUB, WORKERS = "10.213.0.1", ["10.213.0.2", "10.213.0.3"]
# The least that Dask allows, so that the check of a cut link is short.
TIMEOUTS = {"distributed.comm.timeouts.tcp": "11s", "distributed.comm.timeouts.connect": "3s"}


def ip(command):
    subprocess.run(["ip", *command.split()], check=True)


def namespace(prefix, address):
    return f"{prefix}-{address.rpartition('.')[2]}"


@contextmanager
def network(prefix):
    """A namespace for the scheduler, with a bridge, and one for each worker."""
    hub = namespace(prefix, HUB)
    with ExitStack() as stack:
        for address in HUB, *WORKERS:
            name = namespace(prefix, address)
            ip(f"netns add {name}")
            stack.callback(ip, f"netns delete {name}")
            ip(f"-n {name} link set lo up")
            if address == HUB:
                ip(f"-n {hub} link add wire type bridge")
            else:
                port = namespace("port", address)
                ip(f"-n {hub} link add {port} type veth peer name wire netns {name}")
                ip(f"-n {hub} link set {port} master wire up")
            ip(f"-n {name} address add {address}/24 dev wire")
            ip(f"-n {name} link set wire up")
        yield hub


def link(prefix, working):
    """Let packets pass between the workers, or drop them silently. Both keep the scheduler."""
    for address in WORKERS:
        port, isolated = namespace("port", address), "off" if working else "on"
        hub = namespace(prefix, HUB)
        ip(f"-n {hub} link set {port} type bridge_slave isolated {isolated}")


@contextmanager
def worker(prefix, address, scheduler, folder):
    """A worker that has an empty file system of its own in place of ``folder``."""
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--no-nanny"]
    command += ["--host", address, "--nthreads", "1", "--local-directory", folder]
    command += ["--dashboard-address", f"{address}:0"]
    script = f"mount -t tmpfs none {shlex.quote(folder)} && exec {shlex.join(command)}"
    settings = {"DASK_" + k.upper().replace(".", "__"): value for k, value in TIMEOUTS.items()}
    process = subprocess.Popen(
        ["ip", "netns", "exec", namespace(prefix, address), "unshare", "-m", "sh", "-c", script],
        env={**os.environ, **settings},
        stderr=subprocess.DEVNULL,
    )
    try:
        yield
    finally:
        process.kill()
        process.wait()


def scratch_is_private(client, folder, rng):
    Path(folder, "mark").touch()
    assert not any(client.run(Path(folder, "mark").exists).values())
    assert len(set(client.run(lambda: os.stat(folder).st_dev).values())) == len(WORKERS)
    with dask.config.set(TIGHT):
        on_disk(rng)()
        sparse_algebra(rng)()
    return "a streamed solve, product, transpose and sparse product are right"


def checkpoints_need_no_shared_folder(client, folder, rng):
    A, b = system(rng)
    hd.solve(hd.partition(A, 2), b, "cg", maxiter=20, check=False, checkpoint=f"{folder}/state")
    heard = []
    r = hd.solve(A, b, "cg", checkpoint=f"{folder}/state", callback=lambda i, _: heard.append(i))
    assert_solves(A, b, r.x)
    assert heard[0] == 21
    return "a solve goes on from a folder that only the client sees"


def output_is_whole_or_refused(client, folder, rng):
    A, said = system(rng, 60)[0], []
    for suffix in "mtx", "npz", "npy", "zarr":
        path = Path(folder, f"matrix.{suffix}")
        try:
            hd.write(hd.asmatrix(A, chunks=(900, -1)).persist(), path)
        except hd.HamaError as error:
            assert not path.exists()
            said.append(f".{suffix} is refused ({error})")
        else:
            with dask.config.set(scheduler="threads"):
                assert abs(hd.read(path).compute() - A).max() == 0
            said.append(f".{suffix} is whole")
    return "; ".join(said)


def a_link_cut_for_a_while(prefix, client, folder, rng):
    A, x = system(rng)
    op = hd.partition(A, 2)

    def cut(iteration, _):
        if iteration == 300:
            link(prefix, working=False)
            client.loop.add_callback(client.loop.call_later, 14, link, prefix, True)

    start = time.monotonic()
    found = run(op, partial(smoothing, 500, 0.005), x, cut)
    np.testing.assert_allclose(found["x"], smoothed(A, x, 500))
    return f"the run went on from step {found['began']}, and took {time.monotonic() - start:.0f} s"


def a_link_cut_for_good(prefix, client, folder, rng):
    A, x = system(rng)
    op, said = hd.partition(A, 2), []
    endless = partial(smoothing, 10**9, 0.005)
    for work in (
        lambda: run(op, endless, x, lambda i, _: i == 1 and link(prefix, working=False)),
        lambda: hd.partition(A, 2, "columns"),
    ):
        start = time.monotonic()
        try:
            work()
        except hd.ClusterError as error:
            said.append(f"after {time.monotonic() - start:.0f} s: {error}")
        else:
            raise AssertionError("it ran over a cut link")
    return "; ".join(said)


def check(prefix, *names):
    checks = {
        f.__name__: f
        for f in (scratch_is_private, checkpoints_need_no_shared_folder, output_is_whole_or_refused)
    }
    checks |= {
        f.__name__: partial(f, prefix) for f in (a_link_cut_for_a_while, a_link_cut_for_good)
    }
    with ExitStack() as stack:
        stack.enter_context(dask.config.set(TIMEOUTS))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        cluster = LocalCluster(n_workers=0, host=HUB, dashboard_address="127.0.0.1:0")
        client = stack.enter_context(Client(stack.enter_context(cluster)))
        for address in WORKERS:
            stack.enter_context(worker(prefix, address, cluster.scheduler_address, folder))
        client.wait_for_workers(len(WORKERS), timeout=60)
        for name in names or checks:
            print(f"{name}: {checks[name](client, folder, np.random.default_rng(0))}", flush=True)


def main():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(1))  # so that namespaces are removed
    if sys.argv[1:2] == ["--inside"]:
        check(*sys.argv[2:])
        return 0
    prefix = f"hama{os.getpid()}"
    with network(prefix) as hub:
        inside = ["ip", "netns", "exec", hub, sys.executable, "-m", "tests.bsp.hosts"]
        return subprocess.run([*inside, "--inside", prefix, *sys.argv[1:]]).returncode


if __name__ == "__main__":
    sys.exit(main())

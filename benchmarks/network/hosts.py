"""Test hosts: workers in network and mount namespaces of this machine.

Each has an address and a scratch folder that no other can see. The client and the scheduler have a
network namespace too, so nothing listens on this machine's own interfaces. The namespaces have no
names, and so end with their processes.
"""

import ctypes
import os
import shlex
import subprocess
import sys
import tempfile
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass

import dask
from distributed import Client, LocalCluster

from .switch import MTU, Switch, device_name

HUB, *WORKERS = (f"10.213.0.{k}" for k in range(1, 6))
#: The least that Dask allows, so that a cut link or a dead host is soon noticed.
TIMEOUTS = {"distributed.comm.timeouts.tcp": "11s", "distributed.comm.timeouts.connect": "3s"}
_CLONE_NEWNET = 0x40000000


@dataclass
class Hosts:
    client: Client
    switch: Switch
    #: At this path each worker has an empty file system of its own.
    folder: str
    processes: dict[str, subprocess.Popen]

    def pull_plug(self, address):
        """End a host as a power cut would: no packet tells the others."""
        self.switch.set_cuts((address, other) for other in (HUB, *WORKERS))
        self.processes[address].kill()


@contextmanager
def four_hosts():
    """The calling thread leaves this machine's network for good."""
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWNET):
        raise OSError(ctypes.get_errno(), "making a network namespace needs root")
    with ExitStack() as stack:
        switch = stack.enter_context(closing(Switch([HUB, *WORKERS])))
        subprocess.run(_bring_up(HUB), shell=True, check=True)
        stack.enter_context(dask.config.set(TIMEOUTS))
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        cluster = LocalCluster(
            n_workers=0, host=HUB, dashboard_address="127.0.0.1:0", silence_logs=50
        )
        stack.enter_context(cluster)
        processes = {
            address: stack.enter_context(_worker(address, cluster.scheduler_address, folder))
            for address in WORKERS
        }
        client = stack.enter_context(Client(cluster))
        client.wait_for_workers(len(WORKERS), timeout=120)
        yield Hosts(client, switch, folder, processes)


def _bring_up(address):
    device = device_name(address)
    return (
        f"ip link set lo up && ip address add {address}/24 dev {device} && "
        f"ip link set {device} mtu {MTU} up"
    )


@contextmanager
def _worker(address, scheduler, folder):
    command = [sys.executable, "-m", "distributed.cli.dask_worker", scheduler, "--no-nanny"]
    command += ["--host", address, "--nthreads", "1", "--local-directory", folder]
    command += ["--dashboard-address", f"{address}:0"]
    # The shell says when its namespaces exist, and waits to be given its device.
    steps = "echo", "read _", _bring_up(address), f"mount -t tmpfs none {shlex.quote(folder)}"
    script = " && ".join([*steps, f"exec {shlex.join(command)}"])
    settings = {"DASK_" + k.upper().replace(".", "__"): value for k, value in TIMEOUTS.items()}
    with subprocess.Popen(
        ["unshare", "--net", "--mount", "sh", "-c", script],
        env=os.environ | settings,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
    ) as process:
        try:
            process.stdout.readline()
            move = "ip", "link", "set", device_name(address), "netns", str(process.pid)
            subprocess.run(move, check=True)
            process.stdin.write(b"\n")
            process.stdin.close()
            yield process
        finally:
            process.kill()

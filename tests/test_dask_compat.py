"""Each use of Dask's insides, with a test that fails if it stops working."""

import multiprocessing
import subprocess
import sys
import time

import dask
import dask.array as da
import numpy as np
import pytest
from dask.callbacks import Callback
from dask.task_spec import Task, TaskRef
from distributed import Client, Event, get_worker, wait
from distributed.scheduler import TaskState

import hama_dask as hd
from hama_dask import dask_compat
from hama_dask.blocks.graphs import dask_array, extend
from tests.bsp.systems import eventually


def test_a_missing_name_fails_loudly(monkeypatch):
    monkeypatch.delattr(dask.threaded, "default_pool")
    with pytest.raises(hd.HamaError, match=r"dask\.threaded has no default_pool"):
        dask_compat.check_library()


def test_a_name_that_the_scheduler_lacks_reaches_the_caller(cluster, monkeypatch):
    monkeypatch.delattr(TaskState, "loose_restrictions")  # The scheduler is in this process.
    with (
        Client(cluster.scheduler.address, set_as_default=False) as new,  # Each is checked once.
        dask.config.set(scheduler=new),
        pytest.raises(hd.HamaError, match="TaskState has no loose_restrictions"),
    ):
        hd.partition(np.eye(2))


def test_our_tasks_are_not_fused_though_others_are():
    def chain():
        first, second = Task(("a", 0), np.ones, 2), Task(("b", 0), np.negative, TaskRef(("a", 0)))
        return {"a": {("a", 0): first}, "b": {("b", 0): second}}

    def optimized(graph):
        array = dask_array(graph, "b", ((2,),), np.dtype(float))
        return set(array.__dask_optimize__(graph, array.__dask_keys__()))

    assert optimized(extend([], chain())) == {("a", 0), ("b", 0)}
    plain = dask.highlevelgraph.HighLevelGraph(chain(), {"a": set(), "b": {"a"}})
    assert ("a", 0) not in optimized(plain)


def test_one_array_can_have_its_own_optimizer_and_finalizer():
    array, calls = da.ones(4, chunks=2) + 1, []
    dask_compat.set_optimizer(array, lambda graph, *_, **__: calls.append(1) or graph)
    dask_compat.set_finalizer(array, lambda: (len, ()))
    assert array.compute() == 2
    assert calls
    assert type(dask_compat.chunk_like(array)) is np.ndarray


def test_tasks_that_run_anywhere_leave_the_worker_with_their_input(cluster):
    def busy(_):
        time.sleep(0.2)
        return get_worker().address

    tasks = [Task(("anywhere", n), busy, TaskRef("its-input")) for n in range(2)]
    dask_compat.run_anywhere(tasks)
    graph = {"its-input": Task("its-input", int), **{task.key: task for task in tasks}}
    assert len(set(cluster.get(graph, [task.key for task in tasks]))) == 2


def test_a_client_is_sought_wherever_there_may_be_one(cluster):
    assert dask_compat.may_have_client()
    assert cluster.submit(dask_compat.may_have_client).result()
    script = "import distributed, hama_dask.dask_compat as c; assert not c.may_have_client()"
    subprocess.run([sys.executable, "-c", script], check=True)


def test_a_callers_callback_is_seen():
    with Callback():
        assert dask_compat.has_callbacks()
    assert not dask_compat.has_callbacks()


def _solve_and_exit():
    r = hd.solve(hd.partition(hd.gallery.poisson((9, 9)), 2), np.ones(81), "cg")
    sys.exit(0 if r.x.compute().min() > 0 else 1)


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_computes():
    with pytest.raises(SystemExit):
        _solve_and_exit()
    child = multiprocessing.get_context("fork").Process(target=_solve_and_exit)
    child.start()
    child.join(60)
    code = child.exitcode
    child.kill()
    assert code == 0


def test_a_future_knows_its_client(cluster):
    assert dask_compat.client_of(cluster.submit(int)) is cluster
    assert dask_compat.client_of(3) is None


def test_a_submission_can_skip_the_clients_batching(cluster, monkeypatch):
    monkeypatch.setattr(cluster.scheduler_comm, "interval", 600)
    try:
        for number in range(2):  # The first starts the interval, and the second would wait it out.
            future = cluster.submit(int, number, pure=False)
            dask_compat.send_now(cluster)
            assert future.result(30) == number
    finally:
        monkeypatch.undo()
        dask_compat.send_now(cluster)


def _until_cancelled():
    Event("started").set()
    deadline = time.monotonic() + 60
    while dask_compat.still_wanted() and time.monotonic() < deadline:
        time.sleep(0.01)
    get_worker().heard_of_cancelling = not dask_compat.still_wanted()


def test_a_task_knows_its_worker_and_hears_that_it_was_cancelled(cluster):
    assert dask_compat.task_worker() is None
    assert cluster.submit(lambda: dask_compat.task_worker().address).result() in cluster.nthreads()
    assert cluster.submit(dask_compat.still_wanted).result()
    future = cluster.submit(_until_cancelled)
    Event("started", cluster).wait(60)
    future.release()

    def heard(dask_worker):
        return vars(dask_worker).pop("heard_of_cancelling", False)

    eventually(lambda: any(cluster.run(heard).values()))


def test_a_task_that_uses_a_part_is_kept_on_its_worker(cluster):
    op = hd.partition(hd.gallery.poisson((9, 9)), 2).operator
    for ref, [home] in zip(op.parts, op.staged.holders(op.parts), strict=True):
        gate = Event(f"gate-{ref.key}", cluster)
        future = cluster.submit(lambda _, gate: gate.wait(60), op.staged.futures[ref.key], gate)

        def facts(dask_scheduler, key=future.key):
            task = dask_scheduler.tasks.get(key)
            if task is not None and task.state == "processing":
                stealable = task in dask_scheduler.extensions["stealing"].key_stealable
                return task.worker_restrictions, task.loose_restrictions, stealable
            return None

        eventually(lambda facts=facts: cluster.run_on_scheduler(facts))
        assert cluster.run_on_scheduler(facts) == ({home}, True, False)
        assert cluster.run_on_scheduler(dask_compat.count_pending, cluster.id) >= 1
        gate.set()
        wait(future)


def test_a_worker_finds_a_value_elsewhere_and_can_report_it_lost(cluster):
    first, second = cluster.nthreads()
    future = cluster.submit(time.monotonic_ns, workers=[first], pure=False)
    made, keys = future.result(), [future.key.encode()]  # Dask must not take it for a dependency.

    async def find(dask_worker):
        return await dask_compat.find_value(dask_worker, keys[0].decode())

    async def report(dask_worker):
        await dask_compat.report_lost(dask_worker, [keys[0].decode()])

    assert cluster.run(find, workers=[second]) == {second: made}
    cluster.run(report, workers=[second])
    eventually(lambda: future.result() > made)


SCHEDULER = """
import asyncio, sys
from distributed import Scheduler
sys.modules["hama_dask"] = None
async def serve():
    async with Scheduler(host="127.0.0.1", port=0, dashboard_address="127.0.0.1:0") as scheduler:
        print(scheduler.address, flush=True)
        await scheduler.finished()
asyncio.run(serve())
"""


def test_a_scheduler_without_the_package_is_named():
    command = [sys.executable, "-c", SCHEDULER]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        try:
            with Client(process.stdout.readline().decode().strip()):
                for work in lambda: hd.partition(np.eye(2)), lambda: hd.eye(9).sum().compute():
                    with pytest.raises(hd.ClusterError, match="cannot import hama_dask"):
                        work()
        finally:
            process.kill()

import dask
import numpy as np
import pytest
from dask.delayed import Delayed
from dask.task_spec import Task

from hama_dask.blocks.graphs import extend, new_name
from hama_dask.shuffle.route import NOTE, exchange, route
from tests.shuffle.watching import assert_scratch_goes, scratch_bytes, total_scratch
from tests.support import loopback_client

SOURCES, TARGETS = 7, 5


def sent(source):
    rng = np.random.default_rng(source)
    for _ in range(2):
        yield {
            t: (rng.random(3000), np.array([source])) for t in range(TARGETS) if rng.random() < 0.7
        }
    yield {NOTE: source}


def expected(target):
    return [batch[target][0] for s in range(SOURCES) for batch in sent(s) if target in batch]


def taken(parcels, scale):
    return [scale * values for values, _ in parcels], scratch_bytes()


def routed(**options):
    name = new_name("take")
    targets = {(name, t): Task(None, taken, 2) for t in range(TARGETS)}
    graph = extend([], route([Task(None, sent, s) for s in range(SOURCES)], targets, **options))
    return [Delayed(key, graph, layer=name) for key in targets]


@pytest.mark.parametrize(("memory", "spills"), [("100MB", False), ("300kB", True)])
def test_parcels_arrive_in_order_and_spill_only_if_they_must(anywhere, memory, spills):
    assert_scratch_goes(anywhere)
    with dask.config.set({"hama.memory": memory}):
        results = dask.compute(*routed())
    for target, (parcels, _) in enumerate(results):
        np.testing.assert_array_equal(parcels, 2 * np.array(expected(target)))
    assert any(scratch for _, scratch in results) == spills
    assert_scratch_goes(anywhere)


def test_the_graph_has_a_task_for_each_source_and_target():
    assert len(routed()[0].dask) == SOURCES + TARGETS + 1


def refuse(notes):
    raise ValueError(f"notes {notes}")


def test_an_error_releases_scratch(anywhere):
    with dask.config.set({"hama.memory": "1kB"}), pytest.raises(ValueError, match=r"\[0, 1, 2, "):
        dask.compute(*routed(audit=refuse))
    assert_scratch_goes(anywhere)


def test_parcels_of_a_lost_worker_are_made_again():
    with loopback_client() as client, dask.config.set({"hama.memory": "1kB"}, scheduler=client):
        stages, key = exchange("take", [Task(None, sent, s) for s in range(SOURCES)])
        closed = client.compute(
            Delayed(key, extend([], stages), layer=key[0]), optimize_graph=False
        )
        closed.result()
        assert total_scratch(client)
        [[holder]] = client.who_has([closed]).values()
        [other] = {bag.address for bag in closed.result()[0].bags} - {holder}
        client.retire_workers([other], close_workers=True)
        parcels = client.submit(lambda done: [p[0] for p in done[0].parcels(1)], closed)
        np.testing.assert_array_equal(parcels.result(timeout=60), expected(1))

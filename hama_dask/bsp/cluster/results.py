"""Leaving a run's vectors on the cluster, as dask arrays that outlive any one worker."""

import dask.array as da
from dask.highlevelgraph import HighLevelGraph

from ...blocks.graphs import dask_array
from ...errors import ClusterError
from ..flow import Flow, HeldLayer
from .copies import Copies
from .watch import Setback, Watch


def secure(
    watch: Watch, flow: Flow, arrays: dict[str, da.Array], workers: list[str]
) -> dict[str, da.Array]:
    """The arrays of ``flow``, computed, with each chunk on two workers and no tie to the matrix."""
    chunks = {name: watch.own(flow.submit(flow.refs(a.name))) for name, a in arrays.items()}
    futures = [future for group in chunks.values() for future in group]
    watch.wait(futures)
    holders = watch.client.who_has(futures) if futures else {}
    pairs: dict[str, Copies] = {}
    try:
        for name, group in chunks.items():
            keys = [future.key for future in group]
            homes = [min(holders[key] or workers) for key in keys]
            pairs[name] = Copies(watch.client, "solution", keys, homes, required=True)
        watch.wait([copy for pair in pairs.values() for copy in pair.originals])
        watch.wait([backup for pair in pairs.values() for backup in pair.double(workers)])
    except BaseException as error:
        for pair in pairs.values():
            pair.release()
        if isinstance(error, ClusterError):
            raise Setback(f"the result could not be copied: {error}") from None
        raise
    return {name: _array(pairs[name], like) for name, like in arrays.items()}


def _array(pair: Copies, like: da.Array) -> da.Array:
    groups = pair.backups, pair.originals
    layers = {group[0].key[0]: HeldLayer({f.key: f for f in group}) for group in groups}
    graph = HighLevelGraph(layers, {name: set() for name in layers})
    return dask_array(graph, pair.name, like.chunks, like.dtype)

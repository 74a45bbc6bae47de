"""Reading and writing files. They are in the page cache, and a read ends with the whole matrix."""

import gzip
import warnings
from functools import partial
from itertools import count

import anndata
import dask
import dask.array as da
import h5py
import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv
import pyarrow.parquet as pq
import scipy.io
import scipy.sparse as sp
import zarr

import hama_dask as hd
from benchmarks.sweep.case import Sides, case, close
from benchmarks.sweep.inputs import DENSE, SPARSE

warnings.filterwarnings("ignore", "zarr v3 autosharding")

# How a matrix was chunked leaves no trace in a file, and some formats have no complex values.
FILED, DENSE_FILED = SPARSE[:-1], DENSE[:-1]
REAL = tuple(kind for kind in FILED if kind != "complex")
BINARY, TEXT = 0.5, 0.1


def jumbled(a):
    a, order = a.tocoo(), np.random.default_rng(1).permutation(a.nnz)
    return sp.coo_array((a.data[order], (a.row[order], a.col[order])), a.shape)


def save_mtx(path, a, symmetry="general"):
    with gzip.open(path, "wb", 3) if path.suffix == ".gz" else open(path, "wb") as file:
        scipy.io.mmwrite(file if path.suffix == ".gz" else path, a, symmetry=symmetry)


def load_mtx(path):
    a = scipy.io.mmread(path)
    return a.tocsr() if sp.issparse(a) else a


def save_h5ad(path, a, **options):
    with h5py.File(path, "w") as file:
        anndata.io.write_elem(file, "X", a, dataset_kwargs=options)


def load_h5ad(path):
    with h5py.File(path) as file:
        a = anndata.io.read_elem(file["X"])
    return a.tocsr() if sp.issparse(a) else a


def save_zarr(path, a, **options):
    anndata.io.write_elem(zarr.open_group(path.parent), path.name, a, dataset_kwargs=options)


def load_zarr(path):
    return anndata.io.read_elem(zarr.open(path, mode="r"))


def triples(a):
    a = a.tocoo()
    return pa.table({"row": a.row, "col": a.col, "value": a.data})


def load_parquet(path):
    rows, columns, values = (column.to_numpy() for column in pq.read_table(path).columns)
    return sp.csr_array((values, (rows, columns)))


def save_csv(path, a):
    options = pa.csv.WriteOptions(include_header=False)
    pa.csv.write_csv(pa.table(list(a.T), list(map(str, range(a.shape[1])))), path, options)


def load_csv(path):
    options = pa.csv.ReadOptions(autogenerate_column_names=True)
    return np.column_stack(pa.csv.read_csv(path, options).columns)


def save_mat(path, a):
    scipy.io.savemat(path, {"A": a})


def load_mat(path):
    a = scipy.io.loadmat(path)["A"]
    return a.tocsr() if sp.issparse(a) else np.ascontiguousarray(a)


def load_hb(path):
    return scipy.io.hb_read(path).tocsr()


def save_annotated(path, a):
    anndata.AnnData(a).write_h5ad(path)


def save_parquet(path, a):
    pq.write_table(triples(a), path)


MMREAD, LOAD_NPZ = {"SciPy": load_mtx}, {"SciPy": lambda path: sp.load_npz(path).tocsr()}
H5AD, ZARR, ARROW = {"anndata": load_h5ad}, {"anndata": load_zarr}, {"pyarrow, SciPy": load_parquet}
DENSE_ZARR = {"zarr": lambda path: zarr.open(path, mode="r")[:], "dask.array": da.from_zarr}
ONE, DENSE_TWO = ("float32",), ("dense-float32", "dense-rectangular")
plain_npz = partial(sp.save_npz, compressed=False)

# The file's name, a note on it, kinds, scale, how it is saved, and the baselines' loaders.
READS = [
    ("a.mtx", "", FILED + DENSE_FILED, TEXT, save_mtx, MMREAD),
    ("a.mtx", "by columns", ONE, TEXT, lambda p, a: save_mtx(p, a.tocsc()), MMREAD),
    ("a.mtx", "in no order", ONE, TEXT, lambda p, a: save_mtx(p, jumbled(a)), MMREAD),
    ("a.mtx", "symmetric", ONE, TEXT, lambda p, a: save_mtx(p, a + a.T, "symmetric"), MMREAD),
    ("a.mtx.gz", "", ONE, TEXT, save_mtx, MMREAD),
    ("a.npz", "", FILED, BINARY, plain_npz, LOAD_NPZ),
    ("a.npz", "compressed", ONE, TEXT, sp.save_npz, LOAD_NPZ),
    ("a.npz", "COO", ONE, BINARY, lambda p, a: plain_npz(p, a.tocoo()), LOAD_NPZ),
    ("a.npz", "dense", DENSE_TWO, BINARY, np.savez, {"NumPy": lambda p: np.load(p)["arr_0"]}),
    ("a.npy", "", DENSE_FILED, BINARY, np.save, {"NumPy": np.load}),
    ("a.h5ad", "", FILED + DENSE_TWO, BINARY, save_h5ad, H5AD),
    ("a.h5ad", "CSC", ONE, BINARY, lambda p, a: save_h5ad(p, a.tocsc()), H5AD),
    ("a.h5ad", "gzip", ONE, TEXT, partial(save_h5ad, compression="gzip"), H5AD),
    ("a.zarr", "", FILED, BINARY, lambda p, a: hd.write(a, p), ZARR),
    ("a.zarr", "dense", DENSE_FILED, BINARY, lambda p, a: hd.write(a, p), DENSE_ZARR),
    ("a.zarr", "from anndata", ONE + DENSE_TWO[:1], BINARY, save_zarr, ZARR),
    ("a.parquet", "", REAL, BINARY, save_parquet, ARROW),
    ("a.csv", "", DENSE_TWO, TEXT, save_csv, {"pyarrow": load_csv}),
    ("a.mat", "", ("rectangular", "dense-rectangular"), BINARY, save_mat, {"SciPy": load_mat}),
    ("a.hb", "", ("1000-chunks",), 0.02, scipy.io.hb_write, {"SciPy": load_hb}),
]

plain_zarr = partial(save_zarr, compressors=None)
# The file's name, kinds, scale, the baseline, how it saves, and how what we wrote is loaded.
WRITES = [
    ("a.zarr", SPARSE + DENSE, BINARY, "anndata, uncompressed", plain_zarr, load_zarr),
    ("a.npz", SPARSE, BINARY, "SciPy, uncompressed", plain_npz, sp.load_npz),
    ("a.npy", DENSE, BINARY, "NumPy", np.save, np.load),
    ("a.mtx", SPARSE + DENSE, TEXT, "SciPy", save_mtx, load_mtx),
    ("a.csv", DENSE_TWO, TEXT, "pyarrow", save_csv, load_csv),
    ("a.h5ad", ONE + DENSE_TWO[:1], TEXT, "anndata", save_annotated, load_h5ad),
    ("a.parquet", ONE, TEXT, "pyarrow, SciPy", save_parquet, load_parquet),
    ("a.mtx.gz", ONE, 0.02, "SciPy, gzip level 3", save_mtx, load_mtx),
]


def reading(name, save, loaders, x):
    save(path := x.folder / name, x.a)
    return Sides(lambda: hd.read(path), {k: partial(load, path) for k, load in loaders.items()})


def new_paths(folder, name):
    """A function that gives another path each time, so that no side is timed deleting."""
    numbers = count()
    return lambda: folder / f"{next(numbers)}{name}"


def writing(name, baseline, save, load, x):
    A, a, new = x.A, x.a, new_paths(x.folder, name)

    def ours():
        hd.write(A, path := new())
        return path

    baselines = {baseline: lambda: save(new(), a)}
    if name == "a.zarr" and x.kind in DENSE:
        lazy = x.lazy
        baselines["dask.array, uncompressed"] = lambda: lazy.to_zarr(str(new()), compressors=None)
    return Sides(ours, baselines, lambda path, _: close(load(path), a))


def register(name, kinds, scale, prepare, *arguments):
    case(name, kinds, scale)(lambda x: prepare(*arguments, x))


for name, note, kinds, scale, *how in READS:
    register(f'hd.read("{name}")' + (note and f", {note}"), kinds, scale, reading, name, *how)
for name, kinds, scale, *how in WRITES:
    register(f'hd.write(A, "{name}")', kinds, scale, writing, name, *how)


@case('hd.write(A, "a.h5ad", key="layers/b")', ("rectangular",), TEXT)
def adding(x):
    A, a, paths = x.A, x.a, [x.folder / f"{side}.h5ad" for side in ("ours", "theirs")]
    for path in paths:
        save_annotated(path, a)

    def in_place():
        with h5py.File(paths[1], "r+") as file:
            anndata.io.write_elem(file, "layers/b", a)

    return Sides(
        lambda: hd.write(A, paths[0], True, key="layers/b"),
        {"anndata, in place": in_place},
        lambda *_: close(anndata.read_h5ad(paths[0]).layers["b"], a),
    )


@case('hd.read("a.csv", key="row,col,value")', ONE, TEXT)
def reading_triples(x):
    path, options = x.folder / "a.csv", pa.csv.WriteOptions(quoting_style="none")
    pa.csv.write_csv(triples(x.a), path, options)

    def by_pyarrow():
        rows, columns, values = (column.to_numpy() for column in pa.csv.read_csv(path).columns)
        return sp.csr_array((values, (rows, columns)))

    return Sides(lambda: hd.read(path, "row,col,value"), {"pyarrow, SciPy": by_pyarrow})


@case('hd.write(hd.read("a.zarr").T, "b.zarr"), through scratch', FILED[:3], BINARY)
def shuffling(x):
    a, new = x.a, new_paths(x.folder, "b.zarr")
    hd.write(a, source := new())

    def ours():
        with dask.config.set({"hama.memory": max(a.data.nbytes, 20 << 20)}):
            hd.write(hd.read(source).T, path := new())
        return path

    baselines = {
        "anndata, SciPy, in memory": lambda: plain_zarr(new(), load_zarr(source).T.tocsr())
    }
    return Sides(ours, baselines, lambda path, _: close(load_zarr(path), a.T))


def save_edges(path, a, named=False):
    """Sources, targets and weights. The ids have gaps, or are names."""
    a = jumbled(a)
    ends = [pa.array(ids.astype(np.int64) * 3) for ids in (a.row, a.col)]
    if named:
        ends = [pc.binary_join_element_wise("user", ids.cast("string"), "_") for ids in ends]
    table = pa.table([*ends, np.ceil(a.data * 99)], ["source", "target", "weight"])
    if path.suffix == ".parquet":
        return pq.write_table(table, path)
    return pa.csv.write_csv(table, path, pa.csv.WriteOptions(quoting_style="none"))


def load_edges(path):
    table = (pq.read_table if path.suffix == ".parquet" else pa.csv.read_csv)(path)
    ends = pa.chunked_array(table[0].chunks + table[1].chunks).dictionary_encode().combine_chunks()
    order = pc.sort_indices(ends.dictionary).to_numpy()
    positions = np.empty(len(order), np.int32)
    positions[order] = np.arange(len(order))
    index = tuple(positions[ends.indices.to_numpy()].reshape(2, -1))
    labels = ends.dictionary.take(order).to_numpy(zero_copy_only=False)
    return sp.csr_array((table[2].to_numpy().astype(float), index), (len(order),) * 2), labels


def reading_edges(name, named, x):
    save_edges(path := x.folder / name, x.a, named)

    def ours():
        graph = hd.graph.read_edges(path)
        return x.finish(graph.adjacency), graph.labels

    def agree(ours, theirs):
        return close(ours[0], theirs[0]) and np.array_equal(ours[1], theirs[1])

    return Sides(ours, {"pyarrow, SciPy": partial(load_edges, path)}, agree)


for name, kinds in ("e.csv", REAL[:3]), ("e.parquet", ONE):
    for named in False, True:
        title = f'hd.graph.read_edges("{name}")' + (", named" if named else "")
        register(title, kinds, TEXT, reading_edges, name, named)

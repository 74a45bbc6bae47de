"""Archives from ``scipy.sparse.save_npz`` or ``numpy.savez``."""

import zipfile
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from itertools import pairwise
from math import prod
from typing import Any

import numpy as np
import scipy.sparse as sp
from dask.task_spec import Task

from ...algebra.layout.transpose import transpose
from ...blocks.from_arrays import from_memory
from ...blocks.graphs import boundaries, constant
from ...blocks.grid import Blocks, stored_bytes
from ...blocks.ranges import spans
from ...blocks.sizes import block_count, even_chunks
from ...errors import FormatError
from ...kernels.sparse.csr import index_dtype
from ...shuffle.entries import batch_length, routed_rows
from ...shuffle.route import Parcel
from ..arrays import CSR_ARRAYS, POINTERS_AT_ONCE, Array, Compressed, compressed_blocks, load
from ..eager import Scan, scanner, whole_if_small
from ..file import File, Location
from ..in_order import sparse_in_order
from ..limits import checked_dtype, matrix_shape
from ..output import new_file
from ..stored import StoredMatrix
from ..triples import Ids, Listing, TripleReader, survey
from . import npy
from .npz_members import Member, member, verify


def read(where: Location, key: str | None = None) -> StoredMatrix:
    file = File(where)
    with file.open() as raw, zipfile.ZipFile(raw) as archive:
        names = [name.removesuffix(".npy") for name in archive.namelist()]
        size = sum(info.file_size for info in archive.infolist())
    if key is None and "format" in names:
        return StoredMatrix(whole_if_small(size, _sparse(file, names, size)))
    if key not in names and (key is not None or len(names) != 1):
        raise where.no_matrix(key, names)
    return StoredMatrix(whole_if_small(size, _dense(member(file, key or names[0]), scanner(size))))


def _dense(array: Member, scan: Scan) -> Blocks:
    if array.uncompressed:
        verify([array], scan)
        return npy.raw_blocks(array.source, array.header, array.start)
    where, fortran = array.source.where, array.header.fortran
    rows, columns = matrix_shape(where, array.shape)[:: -1 if fortran else 1]
    dtype, nbytes = checked_dtype(where, array.dtype), rows * columns * array.dtype.itemsize
    heights = even_chunks(rows, block_count(nbytes))
    source = Task(None, _inflate, constant(array), constant([h * columns for h in heights]))
    merges = [partial(_reshaped, (height, columns), dtype) for height in heights]
    blocks = routed_rows("read-npz", [source], merges, (heights, (columns,)), dtype, nbytes=nbytes)
    return transpose(blocks) if fortran else blocks


def _inflate(array: Member, lengths: Sequence[int], skip: int = 0) -> Iterator[dict[int, Parcel]]:
    return ({k: (values,)} for k, values in enumerate(array.slices(lengths, skip)))


def _reshaped(shape: tuple[int, int], dtype: np.dtype, parcels: Iterable[Parcel]) -> np.ndarray:
    [(values,)] = parcels
    return values.reshape(shape).astype(dtype, copy=False)


def _sparse(file: File, names: list[str], nbytes: int) -> Blocks:
    scan = scanner(nbytes)
    layout = str(member(file, "format").whole().astype(str))
    shape = matrix_shape(file.where, saved_shape := member(file, "shape").whole())
    if layout in ("csr", "csc") and len(saved_shape) == 2:
        arrays = [member(file, name) for name in CSR_ARRAYS]
        if all(array.uncompressed for array in arrays):
            verify(arrays, scan)
            return compressed_blocks(file.where, layout, shape, [array.raw for array in arrays])
        rows, columns = shape if layout == "csr" else shape[::-1]
        blocks = _inflated(Compressed(file.where, (rows, columns), arrays[0], arrays[1], arrays[2]))
        return blocks if layout == "csr" else transpose(blocks)
    if layout == "coo" and "row" in names:
        arrays = [member(file, name) for name in ("row", "col", "data")]
        if any(array.shape != (prod(arrays[2].shape),) for array in arrays):
            raise file.error("row, col and data are not vectors of one length")
        dtype = checked_dtype(file.where, arrays[2].dtype)
        readers = list(map(constant, _readers(arrays, scan)))
        listing = Listing(file.where, readers, nbytes, list(map(Ids, shape)))
        return survey(listing).matrix("read-npz", dtype).blocks
    # Vectors and the other layouts are rare, and are read whole.
    for name in names:
        member(file, name).whole()
    try:
        with file.open() as stream:
            loaded = sp.load_npz(stream)
        return from_memory(loaded.reshape(shape) if loaded.ndim == 1 else loaded)
    except (ValueError, KeyError, TypeError, NotImplementedError) as error:
        raise error if isinstance(error, FormatError) else file.error(str(error)) from None


def _readers(arrays: list[Member], scan: Scan) -> list[TripleReader]:
    [size], length = arrays[0].shape, batch_length()
    if not all(array.uncompressed for array in arrays):
        return [partial(_streamed_triples, arrays, length)]
    verify(arrays, scan)
    shares = spans(even_chunks(size, block_count(size * sum(a.dtype.itemsize for a in arrays))))
    return [partial(_triples_in_range, [a.raw for a in arrays], span, length) for span in shares]


def _streamed_triples(arrays: list[Member], length: int, count: int, _: object) -> Iterator[Parcel]:
    return zip(*(array.even_slices(length) for array in arrays[:count]), strict=True)


def _triples_in_range(
    arrays: Sequence[Array], span: slice, length: int, count: int, _: object
) -> Iterator[Parcel]:
    for start in range(span.start, span.stop, length):
        batch = slice(start, min(start + length, span.stop))
        yield tuple(load(array, batch) for array in arrays[:count])


def _inflated(source: Compressed) -> Blocks:
    dtype = source.check()
    cuts, starts = source.cuts(source.indptr.even_slices(POINTERS_AT_ONCE))
    nnz, heights = np.diff(starts), tuple(np.diff(cuts).tolist())
    # The arrays inflate side by side. Each block's indptr lacks its first value.
    sources = [
        Task(None, _inflate, constant(source.data), constant(nnz.tolist())),
        Task(None, _inflate, constant(source.indices), constant(nnz.tolist())),
        Task(None, _inflate, constant(source.indptr), constant(heights), 1),
    ]
    merges = [partial(_rows, source, start) for start, _ in pairwise(starts.tolist())]
    chunks, nbytes = (heights, (source.shape[1],)), stored_bytes(source.shape, dtype, starts[-1])
    return routed_rows("read-npz", sources, merges, chunks, dtype, nnz, nbytes=nbytes)


def _rows(source: Compressed, start: int, parcels: Iterable[Parcel]) -> sp.csr_array:
    (data,), (indices,), (ends,) = parcels
    return source.block(data, indices, np.concatenate([[start], ends], dtype=np.int64))


def write(matrix: StoredMatrix, where: Location, overwrite: bool) -> None:
    """Write an uncompressed archive: values that are not round numbers barely shrink."""
    blocks = matrix.blocks
    with new_file(where, overwrite) as stream, zipfile.ZipFile(stream, "w") as archive:

        def entry(name: str) -> Any:
            return archive.open(f"{name}.npy", "w", force_zip64=True)

        if not blocks.sparse:
            with entry("arr_0") as out:
                npy.write_array(matrix, out)
            return
        for name, value in ("format", b"csr"), ("shape", blocks.shape), ("_is_array", True):
            with entry(name) as out:
                np.save(out, np.array(value))
        with sparse_in_order(blocks) as (each, counts):
            offsets = boundaries(counts)
            index = index_dtype(*blocks.shape, offsets[-1])
            for name, dtype in ("data", blocks.dtype), ("indices", index):
                with entry(name) as out:
                    npy.write_header(out, (int(offsets[-1]),), dtype)
                    for [values] in each(name):
                        out.write(npy.raw_bytes(values.astype(dtype, copy=False)))
            with entry("indptr") as out:
                npy.write_header(out, (blocks.shape[0] + 1,), index)
                out.write(bytes(index.itemsize))
                for offset, [indptr] in zip(offsets, each("indptr"), strict=False):
                    out.write(npy.raw_bytes((indptr[1:] + offset).astype(index)))

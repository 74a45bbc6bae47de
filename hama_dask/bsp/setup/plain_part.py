"""A part that starts as the CSR rows that it was given, and encodes them once that will pay.

A matrix that is factored, or whose solve is short, is then never encoded. It is only for a matrix
in one part that serves a single call, so nobody else sees it change.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import scipy.sparse as sp

from ...kernels.formats.batch import Batch
from ...kernels.formats.plain import Plain
from ...kernels.sparse.csr import wrap
from ...kernels.sparse.routing import Parcel, split_by_owned
from ...partitioning.plan import Halo
from ..part import Part
from .assembly import Recipe, assemble_stretch

# Products before the rows are encoded, which costs about as much as it saves in this many. It saves
# less where the rows stay in the cache, as they do up to so many entries.
_PLAIN_PRODUCTS, _CACHED_PRODUCTS, _CACHED_ENTRIES = 12, 60, 4_000_000


@dataclass
class PlainPart(Part):
    recipe: Any = None
    #: The rows, until they are encoded.
    batch: Batch | None = None
    products: int = 0

    @classmethod
    def of(cls, recipe: Recipe, u: Halo, v: Halo, parcels: Iterable[Parcel]) -> "PlainPart":
        """From all the rows, in order."""
        dtype, columns = recipe.stored_dtype, slice(0, recipe.shape[1])
        batch = Batch(*split_by_owned(list(parcels), columns, 0, False, dtype)[0], ascending=True)
        touched = u.lent.positions if recipe.shared else None
        return cls(u, v, [Plain(batch)], {}, touched, None, dtype, recipe=recipe, batch=batch)

    def count_product(self) -> None:
        self.products += 1
        if self.batch is None:
            return
        cached = self.batch.nnz <= _CACHED_ENTRIES
        if self.products <= (_CACHED_PRODUCTS if cached else _PLAIN_PRODUCTS):
            return
        recipe, columns = replace(self.recipe, room=np.inf), slice(0, self.recipe.shape[1])
        encoded = assemble_stretch(recipe, self.u, self.v, columns, [self.batch.csr])
        vars(self).update(vars(encoded), batch=None)

    def as_rows(self) -> tuple[sp.csr_array, int] | None:
        if self.batch is None:
            return None
        indptr, columns, values = self.batch.csr
        return wrap(values, columns, indptr, self.recipe.shape), 0

    @property
    def diagonal(self) -> np.ndarray:
        if self.batch is None:
            return super().diagonal
        self.batch.take_diagonal(diagonal := np.zeros(len(self.u.owned), self.dtype))
        return diagonal

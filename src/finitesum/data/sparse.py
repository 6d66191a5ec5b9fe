"""Sparse data."""

import itertools
from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from finitesum.data import matrix
from finitesum.data.rows import CompressedRows, ListedRows, Rows, sharing
from finitesum.inputs.arrays import Array, working_dtype

#: A sparse matrix this narrow may keep a dense copy, for small batches.
_DENSE_COPY_COLUMNS = 2000
#: Costs in dense entries: of one listed non-zero, and of setting a list up.
_LISTED_ENTRY_COST, _LISTED_SETUP_COST = 16, 20_000
#: Non-zeros in a batch from which SciPy's slicing pays for its set-up.
_COMPRESSED_FROM = 10_000
#: Non-zeros from which the chunks come in pairs, for two threads to share.
_SHARED_FROM = 300_000


class SparseMatrix(matrix.Matrix):
    """A CSR array in which each stored entry is a distinct non-zero."""

    is_sparse = True

    def __init__(self, A: Any) -> None:
        csr = scipy.sparse.csr_array(A)
        self.shape, self.dtype = csr.shape, working_dtype(csr.dtype)
        if csr.dtype != self.dtype or not csr.has_canonical_format or not csr.data.all():
            csr = csr.astype(self.dtype, copy=True)
            csr.sum_duplicates()
            csr.eliminate_zeros()
        self._csr, self.entries = csr, csr.nnz

        N, n = self.shape
        per_row = csr.nnz / max(N, 1)
        self.is_small = csr.data.nbytes <= matrix.COPY_BYTES
        if n <= _DENSE_COPY_COLUMNS and N * n * self.dtype.itemsize <= matrix.COPY_BYTES:
            self.dense_up_to = _LISTED_SETUP_COST / max(n - _LISTED_ENTRY_COST * per_row, 1e-9)
        self._listed_up_to = _COMPRESSED_FROM / max(per_row, 1)

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self._csr,)

    def chunks(self) -> Iterator[tuple[slice, Any]]:
        return iter(self._views)

    def batch(self, idx: Array, is_single: bool) -> Rows:
        if is_single and len(idx) <= self._listed_up_to:
            return self.listed(idx)
        return CompressedRows(self._csr[idx])

    def listed(self, idx: Array) -> ListedRows:
        starts, lengths = self._row_extents
        lengths = lengths[idx]
        offsets = np.add.accumulate(lengths)
        total = offsets.item(-1)
        offsets -= lengths
        # Counting up through the batch, each row is shifted to where it lies in the CSR arrays.
        places = (starts[idx] - offsets).repeat(lengths)
        places += np.arange(total)
        columns = self._csr.indices.take(places).astype(np.intp, copy=False)
        return ListedRows(offsets, lengths, columns, self._csr.data.take(places), self.shape[1])

    def whole(self) -> Any:
        return self._csr

    def as_array(self) -> Array:
        return np.asarray(self._csr.toarray())

    def in_float64(self) -> SparseMatrix:
        is_worth_it = self.is_small and self.dtype != np.float64
        return SparseMatrix(self._csr.astype(np.float64)) if is_worth_it else self

    def subset(self, idx: Array) -> SparseMatrix:
        return SparseMatrix(self._csr[idx])

    def detached(self) -> SparseMatrix:
        return SparseMatrix(self._csr.copy()) if self.is_small else self

    @cached_property
    def _views(self) -> list[tuple[slice, Any]]:
        csr, (N, n) = self._csr, self.shape
        # Each chunk costs a vector of length n, so it must hold several times as much.
        count = 1 + csr.nnz // max(matrix.CHUNK_BYTES // 4, 8 * n)
        count += count % 2 and csr.nnz > max(_SHARED_FROM, 8 * n)
        views = []
        for start, stop in itertools.pairwise(np.unique(np.linspace(0, N, count + 1).astype(int))):
            edges = csr.indptr[start : stop + 1]
            own = slice(edges[0], edges[-1])
            parts = csr.data[own], csr.indices[own], edges - edges[0]
            part = csr if count == 1 else sharing(type(csr), (stop - start, n), *parts)
            views.append((slice(start, stop), CompressedRows(part, self.is_small)))
        return views

    @cached_property
    def _row_extents(self) -> tuple[Array, Array]:
        edges = self._csr.indptr.astype(np.intp)
        return edges[:-1], np.diff(edges)

"""Data matrices of every kind, each with its quickest way to hand out rows."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from finitesum.arrays import Array, is_within, working_dtype
from finitesum.problems.memmaps import FileView, MappedFile, is_mapped
from finitesum.problems.rows import CompressedRows, DenseRows, ListedRows, Rows
from finitesum.problems.tables import as_table

#: How much of a dense matrix is worked on at once.
_CHUNK_BYTES = 8 << 20
#: The most memory to spend on a copy that only makes steps faster.
_COPY_BYTES = 128 << 20
#: A sparse matrix this narrow keeps a dense copy, for small batches.
_DENSE_COPY_COLUMNS = 2000
#: Costs in dense entries: of one listed non-zero, and of setting a list up.
_LISTED_ENTRY_COST, _LISTED_SETUP_COST = 16, 20_000
#: Non-zeros in a batch from which SciPy's slicing pays for its set-up.
_COMPRESSED_FROM = 10_000


def as_matrix(A: Any) -> "DenseMatrix | SparseMatrix":
    """Wrap training data, copying it only where its layout or dtype would be slow to sample."""
    A = as_table(A)
    if not isinstance(A, np.ndarray):
        return SparseMatrix(A)
    return DenseMatrix(A if is_mapped(A) else np.ascontiguousarray(A, working_dtype(A.dtype)))


def product(A: Any, x: Array) -> Array:
    """Return ``A @ x`` for data that is used once, and so is not worth preparing."""
    if isinstance(A, np.ndarray) and A.dtype != np.result_type(A, x):
        # NumPy would first convert all of A, which may not fit in memory.
        return np.concatenate([rows.times(x) for _, rows in DenseMatrix(A).chunks()], -1)
    return np.asarray((A @ x.T).T).reshape(*x.shape[:-1], A.shape[0])


def is_finite(array: Array) -> bool:
    """Say whether a floating-point array is free of NaN and infinity."""
    return is_within(array, float(np.finfo(array.dtype).max))


class DenseMatrix:
    """An array in memory or in a file, read a chunk at a time."""

    def __init__(self, array: Array) -> None:
        self.table, self._file = array, MappedFile(array)
        self.shape = self.table.shape
        self.dtype = working_dtype(self.table.dtype)
        # On anything else, `take` would first copy the whole array.
        flags = self.table.flags
        self.has_table = flags.c_contiguous and flags.aligned and self.table.dtype == self.dtype
        self.is_cheap_to_copy = self.table.nbytes <= _COPY_BYTES and not is_mapped(self.table)

    def __reduce__(self) -> tuple[Any, ...]:
        view = self._file.view(self.table)
        return (DenseMatrix, (self.table,)) if view is None else (_reopened, (view,))

    def batch(self, idx: Array, stacked: bool) -> Rows:
        """Return the rows in idx, for use with one point or with a stack."""
        return DenseRows(self.table.take(idx, 0) if self.has_table else self._read(idx))

    def listed(self, idx: Array) -> ListedRows:
        """Return the non-zeros of the rows in idx."""
        block = self._read(idx)
        rows, columns = block.nonzero()
        lengths = np.bincount(rows, minlength=len(block))
        return ListedRows(
            lengths.cumsum() - lengths, lengths, columns, block[rows, columns], self.shape[1]
        )

    def with_rows_scaled(self, factors: Array) -> "DenseMatrix":
        """Return a copy in memory, with each row multiplied by its factor."""
        return DenseMatrix(self.table * factors[:, None])

    def chunks(self) -> Iterator[tuple[slice, Rows]]:
        """Yield all rows, each chunk with its place."""
        return ((where, DenseRows(self._read(where))) for where in self._places)

    def is_finite(self) -> bool:
        """Say whether all entries are finite."""
        return all(is_finite(self._read(where)) for where in self._places)

    def column_counts(self) -> Array:
        """Return the number of non-zeros in each column."""
        return np.asarray(sum(np.count_nonzero(self.table[where], 0) for where in self._places))

    @cached_property
    def _places(self) -> list[slice]:
        # Very few rows at a time are slow, and a chunk that needs no conversion costs no memory.
        least = 256 if self.has_table else 1
        step = max(_CHUNK_BYTES // self.dtype.itemsize // max(self.shape[1], 1), least)
        return [slice(start, start + step) for start in range(0, max(self.shape[0], 1), step)]

    def _read(self, where: Array | slice) -> Array:
        return self.table[where].astype(self.dtype, copy=False)


class _Lost(DenseMatrix):
    """Data whose file is gone. It raises when used: an error in unpickling would break a pool."""

    def __init__(self, error: ValueError) -> None:
        self._error = error

    def __getattr__(self, name: str) -> Any:
        raise self._error


def _reopened(view: FileView) -> DenseMatrix:
    try:
        return DenseMatrix(view.open())
    except ValueError as error:
        return _Lost(error)


class SparseMatrix:
    """A CSR array in which each stored entry is a distinct non-zero."""

    def __init__(self, A: Any) -> None:
        csr = scipy.sparse.csr_array(A)
        self.shape, self.dtype = csr.shape, working_dtype(csr.dtype)
        tidy = csr.dtype == self.dtype and csr.has_canonical_format and csr.data.all()
        if not tidy or csr.data.nbytes <= _COPY_BYTES:  # a dense copy must never outdate it
            csr = csr.astype(self.dtype, copy=True)
            csr.sum_duplicates()
            csr.eliminate_zeros()
        self._csr = csr
        self._whole = CompressedRows(csr)

        N, n = self.shape
        per_row = csr.nnz / max(N, 1)
        fits = n <= _DENSE_COPY_COLUMNS and N * n * self.dtype.itemsize <= _COPY_BYTES
        self.has_table = fits
        self._dense_up_to = fits * _LISTED_SETUP_COST / max(n - _LISTED_ENTRY_COST * per_row, 1e-9)
        self._listed_up_to = _COMPRESSED_FROM / max(per_row, 1)
        self.is_cheap_to_copy = csr.data.nbytes <= _COPY_BYTES

    def __reduce__(self) -> tuple[Any, ...]:
        return SparseMatrix, (self._csr,)  # without the dense copy

    def batch(self, idx: Array, stacked: bool) -> Rows:
        """Return the rows in idx, for use with one point or with a stack."""
        if len(idx) <= self._dense_up_to or (stacked and self.has_table):
            return DenseRows(self.table.take(idx, 0))
        if len(idx) <= self._listed_up_to and not stacked:
            return self.listed(idx)
        return CompressedRows(self._csr[idx])

    def listed(self, idx: Array) -> ListedRows:
        """Return the non-zeros of the rows in idx."""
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

    def with_rows_scaled(self, factors: Array) -> "SparseMatrix":
        """Return the matrix with each row multiplied by its factor."""
        csr = self._csr
        data = csr.data * factors.repeat(np.diff(csr.indptr))
        return SparseMatrix(scipy.sparse.csr_array((data, csr.indices, csr.indptr), csr.shape))

    def chunks(self) -> Iterator[tuple[slice, Rows]]:
        """Yield all rows, each chunk with its place."""
        yield slice(None), self._whole

    def is_finite(self) -> bool:
        """Say whether all entries are finite."""
        return is_finite(self._csr.data)

    def column_counts(self) -> Array:
        """Return the number of non-zeros in each column."""
        return np.bincount(self._csr.indices, minlength=self.shape[1])

    @cached_property
    def table(self) -> Array:
        """The dense copy, made on first use."""
        return np.asarray(self._csr.toarray())

    @cached_property
    def _row_extents(self) -> tuple[Array, Array]:
        edges = self._csr.indptr.astype(np.intp)
        return edges[:-1], np.diff(edges)

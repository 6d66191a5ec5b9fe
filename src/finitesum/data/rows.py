"""Some rows of a data matrix, and the two products that a linear model takes with them.

``times(x)`` is ``A @ x`` and ``combined(w)`` is ``w @ A``. Both also take several vectors,
along leading axes.
"""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy

from finitesum.inputs.arrays import Array, is_finite

#: Rows are summed so many at a time. A longer float32 sum stops growing, and on under so many
#: columns BLAS's threads get in each other's way.
_LONGEST_SUM, _NARROW = 1024, 64
#: A temporary array of so many entries stays in the cache, which halves the time.
_CACHED_ENTRIES = 1 << 16


class Rows(Protocol):
    """Rows in any storage."""

    def times(self, x: Array) -> Any:
        """Return one score per row, as a new array."""

    def combined(self, weights: Array) -> Any:
        """Return the weighted sum of the rows, as a new array."""


class WithOnes:
    """Rows with a last column of ones, for the intercept."""

    has_ones = True

    def __init__(self, rows: Any) -> None:
        self._rows = rows

    @property
    def array(self) -> Any:
        return self._rows.array

    def column_counts(self) -> Any:
        return self._rows.column_counts()  # of the features alone

    def combined_squares(self, weights: Array) -> Any:
        ones = weights.sum(-1, keepdims=True)
        return np.concatenate((self._rows.combined_squares(weights), ones), -1)

    def select(self, columns: Array) -> WithOnes:
        return WithOnes(self._rows.select(columns[:-1]))

    def squared(self) -> WithOnes:
        return WithOnes(self._rows.squared())

    def times(self, x: Array) -> Any:
        scores = self._rows.times(x[..., :-1])
        scores += x[..., -1:]
        return scores

    def combined(self, weights: Array) -> Any:
        return np.concatenate((self._rows.combined(weights), weights.sum(-1, keepdims=True)), -1)


def with_ones(rows: Any) -> Any:
    """Return a copy of a NumPy or SciPy array, with the intercept's column."""
    if not isinstance(rows, np.ndarray):
        ones = scipy.sparse.csr_array(np.ones((rows.shape[0], 1), rows.dtype))
        return scipy.sparse.hstack((rows, ones), "csr")
    wider = np.empty((len(rows), rows.shape[1] + 1), rows.dtype)
    wider[:, :-1], wider[:, -1] = rows, 1
    return wider


class DenseRows:
    """Rows in a NumPy array."""

    __slots__ = ("array",)
    has_ones = False

    def __init__(self, array: Array) -> None:
        self.array = array

    def times(self, x: Array) -> Any:
        return x @ self.array.T

    def combined_squares(self, weights: Array) -> Any:
        step = _CACHED_ENTRIES // (self.array.shape[1] + 1) + 1
        parts = (slice(start, start + step) for start in range(0, len(self.array), step))
        return sum(weights[..., own] @ DenseRows(self.array[own]).squared().array for own in parts)

    def select(self, columns: Array) -> DenseRows:
        return DenseRows(self.array.take(columns, 1))

    def squared(self) -> DenseRows:
        return DenseRows(np.square(self.array, dtype=np.float64))

    def combined(self, weights: Array) -> Any:
        array, is_single = self.array, weights.ndim == 1
        is_double = weights.dtype != np.float32
        if len(array) <= _LONGEST_SUM or (is_single and is_double and array.shape[1] >= _NARROW):
            return weights @ array
        if is_double and not is_single:  # BLAS is quicker this way round
            return np.swapaxes(array.T @ weights.swapaxes(-1, -2), -1, -2)
        count, columns = len(array) // _LONGEST_SUM, array.shape[1]  # there may be no columns
        even = count * _LONGEST_SUM
        blocks = array[:even].reshape(count, _LONGEST_SUM, columns)
        shares = weights[..., :even].reshape(-1, count, _LONGEST_SUM).swapaxes(0, 1)
        total = (shares @ blocks).sum(0, np.float64).reshape(*weights.shape[:-1], columns)
        return (total + weights[..., even:] @ array[even:]).astype(np.result_type(weights, array))

    def is_finite(self) -> bool:
        return is_finite(self.array)

    def column_counts(self) -> Any:
        return np.count_nonzero(self.array, 0)

    def listed(self) -> ListedRows:
        rows, columns = self.array.nonzero()
        lengths, values = np.bincount(rows, minlength=len(self.array)), self.array[rows, columns]
        return ListedRows(lengths.cumsum() - lengths, lengths, columns, values, self.array.shape[1])


class UnreadRows(DenseRows):
    """Dense rows that are read or converted only if they are needed."""

    def __init__(self, read: Callable[[], Array]) -> None:
        self._read = read

    @cached_property
    def array(self) -> Array:  # type: ignore[override]
        return self._read()


class CompressedRows:
    """Rows in a CSR or CSC array of SciPy: fast per non-zero, but slow to set up."""

    def __init__(self, csr: Any, may_copy: bool = True) -> None:
        self._may_copy = may_copy  # whether it may keep its squares, and a copy by columns
        other = scipy.sparse.csc_array if csr.format == "csr" else scipy.sparse.csr_array
        self.array = csr
        self._transposed = sharing(other, csr.shape[::-1], csr.data, csr.indices, csr.indptr)

    has_ones = False
    _squared: Any = None
    _by_columns: Any = None

    def select(self, columns: Array) -> CompressedRows:
        if not self._may_copy:
            return CompressedRows(self.array[:, columns])
        if self._by_columns is None:
            self._by_columns = self.array.tocsc()
        return CompressedRows(self._by_columns[:, columns])

    def combined_squares(self, weights: Array) -> Any:
        return self.squared().combined(weights)

    def squared(self) -> CompressedRows:
        if (squared := self._squared) is None:
            csr, squared = self.array, self
            if csr.nnz and not csr.data.min() == 1 == csr.data.max():
                parts = np.square(csr.data, dtype=np.float64), csr.indices, csr.indptr
                squared = CompressedRows(sharing(type(csr), csr.shape, *parts))
            self._squared = squared if self._may_copy else None
        return squared  # type: ignore[no-any-return]

    def times(self, x: Array) -> Any:
        return _applied(self.array, x)

    def combined(self, weights: Array) -> Any:
        # A long float32 sum stops growing.
        sums = _applied(self._transposed, weights.astype(np.float64, copy=False))
        return sums.astype(weights.dtype, copy=False)

    def is_finite(self) -> bool:
        return bool(np.isfinite(self.array.data).all())  # not by BLAS, whose threads would spin on

    def column_counts(self) -> Any:
        return np.bincount(self.array.indices, minlength=self.array.shape[1])


def sharing(kind: type, shape: tuple[int, ...], data: Array, indices: Array, indptr: Array) -> Any:
    """Return a sparse array on these very arrays. SciPy's constructor copies a short view."""
    if data.base is None or 2 * data.size >= np.size(data.base):
        return kind((data, indices, indptr), shape)
    array = kind(shape, dtype=data.dtype)
    array.data, array.indices, array.indptr = data, indices, indptr
    return array


def _applied(matrix: Any, vectors: Array) -> Any:
    if vectors.ndim == 1:
        return matrix @ vectors
    products = matrix @ vectors.reshape(math.prod(vectors.shape[:-1]), -1).T
    return np.ascontiguousarray(products.T).reshape(*vectors.shape[:-1], -1)


class ListedRows:
    """Rows as their non-zeros, one row after another: quick to set up. One vector at a time."""

    __slots__ = ("_lengths", "_offsets", "_values", "_width", "columns")

    def __init__(
        self, offsets: Array, lengths: Array, columns: Array, values: Array, width: int
    ) -> None:
        self._offsets, self._lengths, self._width = offsets, lengths, width
        self.columns, self._values = columns, values

    def times(self, x: Array) -> Any:
        return self.times_gathered(x[self.columns])

    def times_gathered(self, entries: Array) -> Any:
        """Return `times`, given ``x[columns]``."""
        terms, lengths = self._values * entries, self._lengths
        if np.count_nonzero(lengths) == len(lengths):
            return np.add.reduceat(terms, self._offsets, -1)
        sums, (filled,) = (
            np.zeros((*terms.shape[:-1], len(lengths)), terms.dtype),
            lengths.nonzero(),
        )
        sums[..., filled] = np.add.reduceat(terms, self._offsets[filled], -1)  # it has no empty sum
        return sums

    def weighted(self, weights: Array) -> Any:
        """Return the non-zeros, each times its row's weight."""
        return self._values * weights.repeat(self._lengths, -1)

    def combined(self, weights: Array) -> Any:
        terms = self.weighted(weights)
        return np.bincount(self.columns, terms, self._width).astype(terms.dtype, copy=False)

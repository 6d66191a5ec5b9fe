"""Some rows of a data matrix, and the two products that a linear model takes with them.

``times(x)`` is ``A @ x`` and ``combined(w)`` is ``w @ A``. Both also take several vectors,
along leading axes.
"""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Protocol

import numpy as np
import scipy

from finitesum.arrays import Array, is_finite

_LONGEST_FLOAT32_SUM = 1024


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

    def squared(self) -> "WithOnes":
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

    def squared(self) -> "DenseRows":
        return DenseRows(np.square(self.array, dtype=np.float64))

    def combined(self, weights: Array) -> Any:
        array = self.array
        if len(array) <= _LONGEST_FLOAT32_SUM or weights.dtype != np.float32:
            return weights @ array
        # A long float32 sum stops growing, so short ones are added up in float64.
        even = len(array) - len(array) % _LONGEST_FLOAT32_SUM
        blocks = array[:even].reshape(-1, _LONGEST_FLOAT32_SUM, array.shape[1])
        shares = weights[..., :even].reshape(-1, *blocks.shape[:2]).swapaxes(0, 1)
        total = (shares @ blocks).sum(0, np.float64).reshape(*weights.shape[:-1], -1)
        return (total + weights[..., even:] @ array[even:]).astype(np.float32)

    def is_finite(self) -> bool:
        return is_finite(self.array)

    def column_counts(self) -> Any:
        return np.count_nonzero(self.array, 0)

    def listed(self) -> "ListedRows":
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
    """Rows in a SciPy CSR array: fast per non-zero, but slow to set up."""

    def __init__(self, csr: Any) -> None:
        self.array, self._transposed = (
            csr,
            sharing(scipy.sparse.csc_array, csr.shape[::-1], csr.data, csr.indices, csr.indptr),
        )

    has_ones = False
    _is_binary: bool | None = None

    def squared(self) -> "CompressedRows":
        csr = self.array
        if self._is_binary is None:
            self._is_binary = bool(csr.nnz == 0 or csr.data.min() == 1 == csr.data.max())
        if self._is_binary:
            return self
        squares = np.square(csr.data, dtype=np.float64)
        return CompressedRows(sharing(type(csr), csr.shape, squares, csr.indices, csr.indptr))

    def times(self, x: Array) -> Any:
        return _applied(self.array, x)

    def combined(self, weights: Array) -> Any:
        # A long float32 sum stops growing.
        sums = _applied(self._transposed, weights.astype(np.float64, copy=False))
        return sums.astype(weights.dtype, copy=False)

    def is_finite(self) -> bool:
        return is_finite(self.array.data)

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
    products = matrix @ vectors.reshape(-1, vectors.shape[-1]).T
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

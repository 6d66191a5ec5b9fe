"""What every kind of storage offers."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from typing import Any

import numpy as np
import scipy

from finitesum.data.rows import ListedRows, Rows
from finitesum.inputs.arrays import Array

#: How much of a matrix is worked on at once.
CHUNK_BYTES = 8 << 20
#: The most memory to spend on a copy that only makes steps faster.
COPY_BYTES = 128 << 20


class Matrix(ABC):
    """Training data, one row per sample."""

    shape: tuple[int, int]
    dtype: np.dtype[Any]
    #: The largest batch that is best taken from `as_array`, which is there if this is above 0.
    dense_up_to: float = 0
    #: Whether a copy is within COPY_BYTES.
    is_small = False
    is_sparse = False
    is_streamed = False
    #: The numbers that it holds.
    entries: int

    @abstractmethod
    def chunks(self) -> Iterator[tuple[slice, Any]]:
        """Yield all rows, each chunk with its place."""

    @abstractmethod
    def batch(self, idx: Array, is_single: bool) -> Rows:
        """Return the rows in idx, for use with a single vector or with several."""

    @abstractmethod
    def listed(self, idx: Array) -> ListedRows:
        """Return the non-zeros of the rows in idx."""

    @abstractmethod
    def whole(self) -> Any:
        """Return the array that holds the data."""

    def find_flaw(self) -> tuple[int, int] | None:
        """Return the row and the column of the first entry that is NaN or infinite."""
        for where, rows in self.chunks():
            if not rows.is_finite():
                entries = scipy.sparse.coo_array(rows.array)
                first = np.isfinite(entries.data).argmin()
                return int(where.start + entries.row[first]), int(entries.col[first])
        return None

    def as_array(self) -> Array:
        """Return all rows as one C-ordered array."""
        raise NotImplementedError

    def in_float64(self) -> Matrix:
        """Return the same data, converted once and for all if it is small."""
        return self

    @abstractmethod
    def subset(self, idx: Array) -> Matrix:
        """Return some of the rows, in memory."""

    def detached(self) -> Matrix:
        """Return the same data, out of reach of the caller if it is small."""
        return self

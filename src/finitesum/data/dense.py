"""Dense data, in memory, in a mapped file or in one that is read by slices."""

import math
from collections.abc import Iterator
from functools import cached_property, partial
from typing import Any

import numpy as np

from finitesum.data import matrix
from finitesum.data.memmaps import FileView, MappedFile, is_mapped
from finitesum.data.rows import DenseRows, ListedRows, UnreadRows
from finitesum.data.sliced import rows_by_slices
from finitesum.inputs.arrays import Array, real_array, working_dtype


class DenseMatrix(matrix.Matrix):
    """An array of any layout and dtype, converted a chunk at a time."""

    def __init__(self, array: Any) -> None:
        self._array, self._file = array, MappedFile(array)
        self.shape, self.dtype = tuple(array.shape), working_dtype(array.dtype)
        self.entries, self.is_streamed = math.prod(self.shape), not isinstance(array, np.ndarray)
        if not self.is_streamed:
            fits = self.entries * self.dtype.itemsize <= matrix.COPY_BYTES
            self.is_small = fits and not is_mapped(array)
            # On anything else, `take` would first copy the whole array.
            if array.flags.c_contiguous and array.flags.aligned and array.dtype == self.dtype:
                self.dense_up_to = np.inf

    def __reduce__(self) -> tuple[Any, ...]:
        view = self._file.view(self._array)
        return (DenseMatrix, (self._array,)) if view is None else (_reopened, (view,))

    def chunks(self) -> Iterator[tuple[slice, Any]]:
        if self.dense_up_to:
            return iter(self._views)
        return ((where, UnreadRows(partial(self._read, where))) for where in self._places)

    def batch(self, idx: Array, is_single: bool) -> DenseRows:
        return DenseRows(self._array.take(idx, 0) if self.dense_up_to else self._read(idx))

    def listed(self, idx: Array) -> ListedRows:
        return DenseRows(self._read(idx)).listed()

    def whole(self) -> Any:
        return self._array

    def as_array(self) -> Array:
        return np.asarray(self._array)

    def in_float64(self) -> DenseMatrix:
        is_worth_it = self.is_small and self.dtype != np.float64
        return DenseMatrix(self._array.astype(np.float64)) if is_worth_it else self

    def subset(self, idx: Array) -> DenseMatrix:
        return DenseMatrix(self.batch(idx, True).array)

    def detached(self) -> DenseMatrix:
        return DenseMatrix(np.array(self._array, self.dtype, order="C")) if self.is_small else self

    @cached_property
    def _views(self) -> list[tuple[slice, Any]]:
        return [(where, DenseRows(self._array[where])) for where in self._places]

    @cached_property
    def _places(self) -> list[slice]:
        # Very few rows at a time are slow, and a chunk that needs no conversion costs no memory.
        least = 256 if self.dense_up_to else 1
        step = max(matrix.CHUNK_BYTES // self.dtype.itemsize // max(self.shape[1], 1), least)
        stored = (getattr(self._array, "chunks", None) or [1])[0]  # the file's own chunks
        step = max(step // stored, 1) * stored if stored <= 16 * step else step
        N = self.shape[0]
        return [slice(start, min(start + step, N)) for start in range(0, max(N, 1), step)]

    def _read(self, where: Array | slice) -> Array:
        if self.is_streamed and not isinstance(where, slice):
            rows = rows_by_slices(self._array, where, self._places[0].stop)
        else:
            rows = real_array(self._array[where], "A must hold real numbers")
        # An array that came over a network may be unaligned, and each product would then copy it.
        return rows.astype(self.dtype, copy=not rows.flags.aligned)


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

"""Rows together with their targets, and sums over all of them."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np
import scipy

from finitesum.data.dense import DenseMatrix
from finitesum.data.matrix import Matrix
from finitesum.data.rows import Rows, WithOnes
from finitesum.data.sliced import mapped_if_plain
from finitesum.data.sparse import SparseMatrix
from finitesum.data.tables import as_table
from finitesum.inputs.arrays import Array


class Samples(NamedTuple):
    """Some rows, with the intercept's column if there is one, and their other columns."""

    rows: Any
    targets: Array
    weights: Array | None
    offsets: Array | None
    start: int = 0  # the first row's place, in a chunk

    def scores(self, x: Array) -> Any:
        """Return ``A @ x``, with the intercept and the offset."""
        scores = self.rows.times(x)
        if self.offsets is not None:
            scores += self.offsets
        return scores

    def weighted(self, values: Array) -> Array:
        """Return one value per sample, times the sample's weight."""
        return values if self.weights is None else values * self.weights


def as_matrix(A: Any, detach: bool = True) -> Matrix:
    """Wrap training data. Only small data is copied, and only if it would be slow to sample."""
    A = as_table(A)
    if scipy.sparse.issparse(A):
        return SparseMatrix(A)
    matrix = DenseMatrix(mapped_if_plain(A))
    return matrix.detached() if detach and not matrix.dense_up_to else matrix


def add_up(parts: Iterable[tuple[Any, ...]]) -> tuple[Any, ...]:
    """Add tuples entry by entry and in order, in float64 if there are several. Lists are joined."""
    total: tuple[Any, ...] = ()
    for part in parts:
        total = tuple(map(_added, total, part, strict=True)) if total else part
    return total


def _added(a: Any, b: Any) -> Any:
    return a + b if isinstance(a, list) else np.add(a, b, dtype=np.float64)


class Dataset(NamedTuple):
    """All samples."""

    matrix: Matrix
    targets: Array
    weights: Array | None  # with a mean of 1
    offsets: Array | None
    intercept: bool
    start: int = 0  # the first row's place, if these are part of a larger whole

    @property
    def is_streamed(self) -> bool:
        """Whether a pass has to read the rows again."""
        return self.matrix.is_streamed

    def detached(self) -> Dataset:
        """Return the same samples, out of reach of the caller if they are few."""
        return self._replace(matrix=self.matrix.detached())

    def in_float64(self) -> Dataset:
        """Return the same samples, converted once and for all if they are few."""
        return self._replace(matrix=self.matrix.in_float64())

    def subset(self, idx: Array) -> Dataset:
        """Return some of the samples, in memory."""
        return Dataset(self.matrix.subset(idx), *self._columns(idx), self.intercept)

    def reweighted(self, factors: Array) -> Dataset:
        """Return the same samples, with each weight multiplied by its factor."""
        return self._replace(weights=factors if self.weights is None else factors * self.weights)

    def chunks(self) -> Iterator[Samples]:
        """Yield all samples, a chunk at a time."""
        return (self._samples(rows, where) for where, rows in self.matrix.chunks())

    def total(self, job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)`` over the chunks."""
        return add_up(job(chunk, *arguments) for chunk in self.chunks())

    def batch(self, idx: Array, is_single: bool) -> Samples:
        """Return the samples in idx, for use with a single vector or with several."""
        return self._samples(self.matrix.batch(idx, is_single), idx)

    def listed(self, idx: Array) -> Samples:
        """Return the samples in idx by their non-zeros, without the intercept's column."""
        return Samples(self.matrix.listed(idx), *self._columns(idx))

    def _samples(self, rows: Rows, where: Array | slice) -> Samples:
        start = self.start + getattr(where, "start", 0)
        return Samples(WithOnes(rows) if self.intercept else rows, *self._columns(where), start)

    def _columns(self, where: Array | slice) -> tuple[Array, Array | None, Array | None]:
        weights = None if self.weights is None else self.weights[where]
        return self.targets[where], weights, None if self.offsets is None else self.offsets[where]

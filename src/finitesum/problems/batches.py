"""A linear model's gradient on a batch, by the quickest way for the batch's size."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from finitesum.data.dataset import Dataset, Samples
from finitesum.data.rows import DenseRows, WithOnes, with_ones
from finitesum.inputs.arrays import Array
from finitesum.inputs.sparse_gradient import SparseGradient
from finitesum.losses import Loss

#: Below this size OpenBLAS stays on one thread. SciPy's copy of it would otherwise fight NumPy's.
_SMALL_BATCH_ENTRIES = 9000


def add_penalty(g: Array, x: Array, mu: float, intercept: bool) -> Array:
    """Add the gradient of ``mu |x|²`` to g in place. Coordinates lie along the last axis."""
    if mu:
        pull = x * (2 * mu)
        if intercept:
            pull[..., -1] = 0
        g += pull
    return g


class Batches:
    """Batch gradients, and the copies that they keep. Those are why `data` must not change."""

    def __init__(self, data: Dataset, loss: Loss, mu: float) -> None:
        self._data, self._loss, self._mu = data, loss, mu
        matrix = data.matrix
        if matrix.dense_up_to:
            self._targets = data.targets if loss.scores else data.targets.astype(matrix.dtype)
            self._weights = None if data.weights is None else data.weights.astype(matrix.dtype)
        self._columns = matrix.shape[1]
        self._gemv: Callable[..., Array] = scipy.linalg.get_blas_funcs("gemv", dtype=matrix.dtype)
        self._is_signed = (
            matrix.is_small and loss.slope_by_margin is not None and data.offsets is None
        )
        self._lacks_ones = data.intercept and not matrix.is_small
        self._twice_mu, self._spares_last = 2 * mu, data.intercept and mu > 0
        self._table: Array | None = None  # sparse gradients never need it
        #: The largest batch for `small`.
        self.small_up_to = (
            _SMALL_BATCH_ENTRIES // self._columns if matrix.dense_up_to and not loss.scores else 0
        )

    def _make_table(self) -> Array:
        """Return dense rows. Small data gets the intercept's ones, and the sign of its margins."""
        table = self._data.matrix.as_array()
        if self._data.intercept and not self._lacks_ones:
            table = with_ones(table)
        self._table = table * self._targets[:, None] if self._is_signed else table
        return self._table

    def _slopes(self, scores: Array, idx: Array) -> Any:
        """Return the slope that goes with each of these rows of the table."""
        if self._is_signed:  # this saves three of a small batch's seven NumPy calls
            slopes = self._loss.slope_by_margin(scores, scores)
        else:
            if self._data.offsets is not None:
                scores += self._data.offsets[idx]
            slopes = self._loss.slope(scores, self._targets[idx])
        return slopes if self._weights is None else slopes * self._weights[idx]

    def small(self, x: Array, idx: Array) -> Array:
        """Return the gradient at one vector of the data's dtype."""
        block = (self._make_table() if self._table is None else self._table).take(idx, 0)
        if self._lacks_ones:
            block = with_ones(block)
        # Here the cost is the number of calls, so BLAS does the weighted sum of the rows, the mean
        # and the penalty in one.
        g = self._gemv(1 / len(idx), block.T, self._slopes(block.dot(x), idx), self._twice_mu, x)
        if self._spares_last:
            g[-1] = g.item(-1) - self._twice_mu * x.item(-1)
        return g

    def general(self, x: Array, idx: Array) -> Array:
        """Return the gradient at any points, whose coordinates lie along the last axis."""
        limit = self._data.matrix.dense_up_to
        if len(idx) <= limit or (limit and x.ndim > 1):
            table = self._make_table() if self._table is None else self._table
            rows: Any = DenseRows(table.take(idx, 0))
            rows = WithOnes(rows) if self._lacks_ones else rows
            slopes = self._slopes(rows.times(x), idx)
        else:
            batch = self._data.batch(idx, x.ndim == 1)
            rows, scores = batch.rows, batch.scores(x)
            slopes = batch.weighted(self._loss.slope(scores, batch.targets))
            slopes = slopes.astype(scores.dtype, copy=False)
        slopes /= len(idx)
        return add_penalty(rows.combined(slopes), x, self._mu, self._data.intercept)

    def sparse(self, x: Array, idx: Array) -> SparseGradient:
        """Return the gradient at one point, in the batch's own features."""
        (rows, targets, weights, offsets, _), intercept = (
            self._data.listed(idx),
            self._data.intercept,
        )
        columns = rows.columns
        # With one column of x for each class, the work is done on the transpose.
        entries = x.take(columns, 0).T
        scores = rows.times_gathered(entries)
        if offsets is not None:
            scores += offsets
        slopes = self._loss.slope(scores + x[-1:].T if intercept else scores, targets)
        if weights is not None:
            slopes *= weights
        slopes = slopes.astype(scores.dtype, copy=False)
        values = rows.weighted(slopes)
        if self._mu:
            entries *= self._penalty_shares.take(columns)
            values += entries
        if intercept:
            columns = np.append(columns, self._columns)
            values = np.concatenate((values, slopes.sum(-1, keepdims=True)), -1)
        values *= 1 / len(idx)
        return SparseGradient(columns, values.T)

    @cached_property
    def _penalty_shares(self) -> Array:
        matrix = self._data.matrix
        (counts,) = self._data.total(_column_counts)
        return np.asarray(2 * self._mu * matrix.shape[0] / np.maximum(counts, 1), matrix.dtype)


def _column_counts(chunk: Samples) -> tuple[Array]:
    return (chunk.rows.column_counts(),)

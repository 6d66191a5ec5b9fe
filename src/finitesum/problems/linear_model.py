"""The mean of a loss of ``A @ x``, plus a penalty."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy
from numpy import ndarray
from numpy.typing import ArrayLike

from finitesum.arrays import Array, quiet, real_array, refuse_masked
from finitesum.problems.matrices import as_matrix, is_finite, product
from finitesum.problems.rows import Rows
from finitesum.problems.tables import as_table, column_names, in_column_order, refuse_reordered
from finitesum.settings import non_negative, switch
from finitesum.stepping.sparse_gradient import SparseGradient

Samples = Array | slice

#: Below this size OpenBLAS stays on one thread. SciPy's copy of it would otherwise fight NumPy's.
_SMALL_BATCH_ENTRIES = 9000
_INDEX = np.dtype(np.intp)
_MADE_ON_DEMAND = ("_gemv", "_penalty_shares")


class LinearModel(ABC):
    """``mean(loss(A @ x, b)) + mu * x @ x``. A subclass supplies the loss."""

    def __init__(self, A: Any, b: ArrayLike, mu: float | None, intercept: bool) -> None:
        self._matrix = as_matrix(A)
        self.N, self._columns = self._matrix.shape
        self._dtype = self._matrix.dtype
        if self.N == 0 or self._columns == 0:
            raise ValueError(f"A must have a row and a column; got shape {self._matrix.shape}")
        self._names = column_names(A)
        refuse_masked(b, "b must have a value for each sample")
        refuse_reordered(A, b, "b")
        targets = np.asarray(b)
        if targets.shape not in ((self.N,), (self.N, 1), (1, self.N)):
            raise ValueError(
                f"b must have one entry for each of A's {self.N} rows; got shape {targets.shape}"
            )
        self._mu: float = non_negative("mu", self._default_mu() if mu is None else mu)
        self._intercept: bool = switch("intercept", intercept)
        self._shape = (self._columns + self._intercept,)
        self._targets = self._encode(b, self._dtype)
        if not self._matrix.is_finite():
            raise ValueError("the features A must be finite, but some are NaN or infinity")
        self._twice_mu = np.array(2 * self._mu, self._dtype)
        takes_table = self._matrix.has_table and not self._intercept
        self._small_batch = _SMALL_BATCH_ENTRIES // self._columns if takes_table else 0

    @cached_property
    def _gemv(self) -> Callable[..., Array]:
        gemv: Callable[..., Array] = scipy.linalg.get_blas_funcs("gemv", dtype=self._dtype)
        return gemv

    def _default_mu(self) -> float:
        return 0.0

    @abstractmethod
    def _encode(self, b: Any, dtype: np.dtype[Any]) -> Array:
        """Check b, and return the targets that the loss takes."""

    @abstractmethod
    def _losses(self, scores: Array, samples: Samples) -> Array:
        """Return each sample's loss."""

    @abstractmethod
    def _slopes(self, scores: Array, samples: Samples) -> Array:
        """Return the derivative of each sample's loss by its score. It may overwrite `scores`."""

    def _decode(self, scores: Array) -> Array:
        return scores

    @property
    def mu(self) -> float:
        """The weight of the penalty."""
        return self._mu

    @property
    def x0(self) -> Array:
        """A new array of zeros: one per column of A, and one more for an intercept."""
        return np.zeros(self._shape, self._dtype)

    def pgfun(self, x: Array, idx: Array) -> Array:
        """Return the mean gradient of the samples in `idx`, penalty included.

        Parameters
        ----------
        x : ndarray
            A point, or K points as rows.
        idx : ndarray of int
            Zero-based samples; repeats count.

        Returns
        -------
        ndarray
            The gradient, or one row per point.
        """
        if type(idx) is not ndarray or idx.dtype is not _INDEX or idx.ndim != 1 or not len(idx):
            idx = self._as_samples(idx)
        if type(x) is not ndarray or x.shape != self._shape or x.dtype != self._dtype:
            x = self._as_points(x)
        elif (size := len(idx)) <= self._small_batch:
            # Here the cost is the number of calls, so BLAS does the weighted sum of the rows, the
            # mean and the penalty in one.
            block: Any = self._matrix.table.take(idx, 0)
            slopes = self._slopes(quiet().run(block.dot, x), idx)
            return self._gemv(1 / size, block.T, slopes, 2 * self._mu, x)
        return quiet().run(self._batch_gradient, x, idx)

    def _batch_gradient(self, x: Array, idx: Array) -> Array:
        rows = self._matrix.batch(idx, x.ndim > 1)
        slopes = self._slopes(self._scores(rows, x), idx)
        slopes /= len(idx)
        return self._penalised(self._gradient(rows, slopes), x)

    def fun(self, x: Array) -> tuple[Any, Array]:
        """Return the objective over all samples, and its gradient.

        Parameters
        ----------
        x : ndarray
            A point, or K points as rows.

        Returns
        -------
        f : float or ndarray
            The objective, or one per point.
        g : ndarray
            The gradient, or one row per point.
        """
        return quiet().run(self._value, self._as_points(x))

    def _value(self, x: Array) -> tuple[Any, Array]:
        total: Any = 0.0
        g: Any = None
        for where, rows in self._matrix.chunks():
            scores = self._scores(rows, x)
            total += np.add.reduce(self._losses(scores, where), -1, np.float64)
            slopes = self._slopes(scores, where)
            slopes /= self.N
            part = self._gradient(rows, slopes)
            g = part if g is None else np.add(g, part, g)
        weights = x[..., : self._columns]
        return total / self.N + self._mu * np.vecdot(weights, weights), self._penalised(g, x)

    def sparse_pgfun(self, x: Array, idx: Array) -> SparseGradient:
        """Return a batch gradient that has entries only for the batch's own features.

        Each sample carries the penalty of its own features, weighted by N over the number of
        samples that have the feature, so the objective is that of `pgfun`. A feature that no
        sample has gets no gradient.

        Parameters
        ----------
        x : ndarray
            One point.
        idx : ndarray of int
            Zero-based samples; repeats count.

        Returns
        -------
        SparseGradient
            The mean gradient of the samples.
        """
        if type(x) is not ndarray or x.shape != self._shape or x.dtype != self._dtype:
            x = self._as_points(x).ravel()
            if x.shape != self._shape:
                raise ValueError("sparse_pgfun takes one point at a time, not a stack")
        return quiet().run(self._sparse_gradient, x, self._as_samples(idx))

    def _sparse_gradient(self, x: Array, idx: Array) -> SparseGradient:
        rows = self._matrix.listed(idx)
        columns = rows.columns
        entries = x.take(columns)
        scores = rows.times_gathered(entries)
        slopes = self._slopes(scores + x[-1] if self._intercept else scores, idx)
        values = rows.weighted(slopes)
        if self._mu:
            entries *= self._penalty_shares.take(columns)
            values += entries
        if self._intercept:
            columns, values = np.append(columns, self._columns), np.append(values, slopes.sum())
        values *= 1 / len(idx)
        return SparseGradient(columns, values)

    @cached_property
    def _penalty_shares(self) -> Array:
        shares = 2 * self._mu * self.N / np.maximum(self._matrix.column_counts(), 1)
        return np.asarray(shares, self._dtype)

    def predict(self, x: Array, A: Any) -> Array:
        """Return the model's answer for each row of `A`.

        Parameters
        ----------
        x : ndarray
            A fitted point.
        A : array_like or SciPy sparse array
            New samples, with the columns of the training data.

        Returns
        -------
        ndarray
            The caller's own labels from `Logistic`; values from `LeastSquares`.
        """
        return self._decode(
            self._new_scores(as_table(in_column_order(A, self._names)), self._as_points(x))
        )

    def _new_scores(self, A: Any, x: Array) -> Array:
        if A.shape[1] != self._columns:
            raise ValueError(f"A must have {self._columns} columns; got shape {A.shape}")
        scores = quiet().run(product, A, x[..., : self._columns])
        if self._intercept:
            scores += x[..., -1:]
        if not is_finite(scores):
            raise ValueError("A @ x is not finite: A or x holds NaN or infinity")
        return scores

    def _as_samples(self, given: ArrayLike) -> Array:
        demand = f"idx must be a 1-D array of at least one integer, or a mask of {self.N} booleans"
        idx = real_array(given, demand)
        if idx.dtype == bool and idx.shape == (self.N,):
            idx = idx.nonzero()[0]
        if idx.ndim != 1 or idx.size == 0 or idx.dtype.kind not in "iu":
            raise ValueError(f"{demand}; got {idx.dtype} values of shape {idx.shape}")
        return idx.astype(np.intp, copy=False)

    def _as_points(self, given: ArrayLike) -> Array:
        x = real_array(given, "x must hold real numbers")
        if x.shape == (*self._shape, 1) and x.size > 1:  # a column, as MATLAB has it
            x = x.ravel()
        if x.shape[-1:] != self._shape or x.ndim > 2:
            raise ValueError(f"x must have shape {self._shape}, as p.x0 has; got shape {x.shape}")
        return x if x.dtype.kind == "f" else x.astype(np.float64)

    def _scores(self, rows: Rows, x: Array) -> Any:
        return rows.times(x[..., :-1]) + x[..., -1:] if self._intercept else rows.times(x)

    def _gradient(self, rows: Rows, slopes: Array) -> Any:
        if self._intercept:
            return np.concatenate((rows.combined(slopes), slopes.sum(-1, keepdims=True)), -1)
        return rows.combined(slopes)

    def _penalised(self, g: Array, x: Array) -> Array:
        if self._mu:
            pull = x * self._twice_mu
            if self._intercept:
                pull[..., -1] = 0
            g += pull
        return g

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _MADE_ON_DEMAND}

    def __repr__(self) -> str:
        settings = f"mu={self._mu:.3g}, intercept={self._intercept}"
        return f"{type(self).__name__}({self.N} samples, {self._columns} features, {settings})"

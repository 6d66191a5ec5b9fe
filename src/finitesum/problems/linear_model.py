"""The mean of a loss of ``A @ x``, plus a penalty."""

import operator
from typing import Any, Never

import numpy as np
from numpy import ndarray
from numpy.typing import ArrayLike

from finitesum.data.dask_tasks import is_dask, over_rows
from finitesum.data.dataset import Samples
from finitesum.data.dense import DenseMatrix
from finitesum.data.sliced import is_sliced
from finitesum.data.tables import as_numbers, as_table, in_column_order, refuse_reordered
from finitesum.inputs.arrays import Array, Shape, is_finite, quiet, real_array
from finitesum.inputs.checks import non_negative, optional, refuse_unknown, switch
from finitesum.inputs.sparse_gradient import SparseGradient
from finitesum.losses import Loss
from finitesum.problems.batches import Batches, add_penalty
from finitesum.problems.reading import check_offset, checked_column, read
from finitesum.problems.targets import Targets
from finitesum.results.result import point_of

_INDEX = np.dtype(np.intp)
_ARGUMENTS = "mu", "intercept", "sample_weight", "offset"


class LinearModel:
    """``mean(loss(A @ x, b)) + mu * x @ x``, composed of data and a loss.

    A point has the shape of `x0`, and a stack of points has one more axis in front.
    """

    loss: Loss
    _targets = Targets()

    def __init__(
        self,
        A: Any,
        b: ArrayLike,
        mu: float = 0.0,
        *,
        intercept: bool = False,
        sample_weight: Any = None,
        offset: Any = None,
        **unknown: Never,
    ) -> None:
        refuse_unknown(type(self).__name__, unknown, _ARGUMENTS)
        self._allow(offset)
        self.intercept: bool = switch("intercept", intercept)
        self._mu: float = optional(non_negative)("mu", mu) or 0.0
        columns = {"b": b, "sample_weight": sample_weight, "offset": offset}
        self.data, self.total_weight, self.names = read(A, columns, self._targets, self.intercept)
        self.N: int = self.data.matrix.shape[0]
        self._columns: int = self.data.matrix.shape[1]
        self._dtype = self.data.matrix.dtype
        self._shape: Shape = (self._columns + self.intercept, *self._targets.scores)
        self._batches: Batches | None = None

    def _decode(self, scores: Array) -> Array:
        """Return the predictions that go with these scores."""
        return np.asarray(quiet().run(np.exp, scores)) if self.loss.has_log_link else scores

    def _start_batches(self) -> Batches:
        # `fun` must see what the batches' copies hold, even if the caller changes A.
        self.data = self.data.detached()
        self._batches = batches = Batches(self.data, self.loss, self._mu)
        return batches

    @property
    def mu(self) -> float:
        """The weight of the penalty."""
        return self._mu

    @property
    def x0(self) -> Array:
        """A new array of zeros: one per column of A, and one more for an intercept."""
        return np.zeros(self._shape, self._dtype)

    @property
    def penalized(self) -> Array:
        """An array of x's shape that is 1 where `mu` acts, and 0 on the intercept."""
        ones = np.ones(self._shape, self._dtype)
        ones[self._columns :] = 0
        return ones

    def coefficient_names(self) -> list[str]:
        """Return a name for each entry of x. With classes, all of the first one's come first."""
        names = [str(n) for n in self.names or (f"x[{j}]" for j in range(self._columns))]
        names += ["intercept"] * self.intercept
        labels = getattr(self, "classes", ()) if self.loss.scores else None
        return names if labels is None else [f"{c}: {name}" for c in labels for name in names]

    def spread(self, value: Any, on_intercept: float) -> Any:
        """Return a number for `l1` or a bound as an array that leaves the intercept free."""
        if not (self.intercept and isinstance(value, float) and value != on_intercept):
            return value
        return np.where(self.penalized, value, on_intercept)

    def as_start(self, x0: ArrayLike) -> Array:
        """Return a checked starting point in x's shape."""
        x = self._as_points(x0)
        if x.size != np.prod(self._shape):
            raise ValueError(f"x0 must be one point, of shape {self._shape}; got shape {x.shape}")
        return x.reshape(self._shape)

    def is_plain(self) -> bool:
        """Say whether f is just the data and the loss, which a subclass may change."""
        return (
            type(self).fun is LinearModel.fun
            and "fun" not in vars(self)
            and not hasattr(self, "hessian")
        )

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
        batches = self._batches or self._start_batches()
        if type(x) is not ndarray or x.shape != self._shape or x.dtype != self._dtype:
            x = self._as_points(x)
        elif len(idx) <= batches.small_up_to:
            return quiet().run(batches.small, x, idx)
        return self._turned(quiet().run(batches.general, self._turned(x), idx))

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
        x = self._turned(x)
        total, g = self.data.total(_sums, self.loss, x, self.N)
        if g.dtype != x.dtype:
            g = g.astype(np.result_type(x, self._dtype))
        weights = x[..., :-1] if self.intercept else x
        squares = np.vecdot(weights, weights)
        f = total / self.N + self._mu * (squares.sum(-1) if self.loss.scores else squares)
        return f, self._turned(add_penalty(g, x, self._mu, self.intercept))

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
        if type(idx) is not ndarray or idx.dtype is not _INDEX or idx.ndim != 1 or not len(idx):
            idx = self._as_samples(idx)
        if type(x) is not ndarray or x.shape != self._shape or x.dtype != self._dtype:
            x = self._as_points(x)
            if x.size != np.prod(self._shape):
                raise ValueError("sparse_pgfun takes one point at a time, not a stack")
            x = x.reshape(self._shape)
        return quiet().run((self._batches or self._start_batches()).sparse, x, idx)

    def predict(self, x: Any, A: Any, offset: Any = None) -> Array:
        """Return the model's answer for each row of `A`.

        Parameters
        ----------
        x : Result or ndarray
            A fit, or its point.
        A : any kind of table that the problem takes
            New samples, with the columns of the training data. A DataFrame's match by name.
        offset : float or array_like, optional
            Added to the new samples' scores. The default is none, whatever the problem had.

        Returns
        -------
        ndarray
            The caller's own labels from a classifier, and otherwise the expected values.
        """
        return self._decode(self._scores(x, A, offset))

    def _scores(self, x: Any, A: Any, offset: Any) -> Array:
        self._allow(offset)
        refuse_reordered(A, offset, "offset")
        A, x = in_column_order(A, self.names), self._turned(self._as_points(point_of(x)))
        weights = x[..., : self._columns]
        if is_dask(A):
            scores = np.concatenate(over_rows(A, _product, weights), -1)
        else:
            scores = _product(as_table(A), weights)
        if self.intercept:
            scores += x[..., -1:]
        if not is_finite(scores):
            raise ValueError("A @ x is not finite: A or x holds NaN or infinity")
        if offset is not None:
            check_offset(offset := as_numbers(offset, "offset"))
            scores += (
                checked_column(offset, "offset", scores.shape[-1]).ravel()
                if offset.ndim
                else offset
            )
        return scores

    def _allow(self, offset: Any) -> None:
        """Refuse an offset, if the model has no use for one."""

    def _turned(self, x: Array) -> Array:
        """Move the coordinates of points with a column per class to the last axis, or back."""
        return x.swapaxes(-1, -2) if self.loss.scores else x

    def _as_samples(self, given: ArrayLike) -> Array:
        demand = f"idx must be a 1-D array of at least one integer, or a mask of {self.N} booleans"
        idx = real_array(given, demand)
        if idx.dtype == bool and idx.shape == (self.N,):
            idx = idx.nonzero()[0]
        if idx.ndim != 1 or idx.size == 0 or idx.dtype.kind not in "iu":
            raise ValueError(f"{demand}; got {idx.dtype} values of shape {idx.shape}")
        return idx.astype(np.intp, copy=False)

    def _as_points(self, given: ArrayLike) -> Array:
        if type(given) is ndarray and given.shape == self._shape and given.dtype == self._dtype:
            return given
        x = real_array(given, "x must hold real numbers")
        if x.shape == (*self._shape, 1) and x.size > 1:  # a column, as MATLAB has it
            x = x[..., 0]
        if self._shape not in (x.shape, x.shape[1:]):
            raise ValueError(f"x must have shape {self._shape}, as p.x0 has; got shape {x.shape}")
        return x if x.dtype.kind == "f" else x.astype(np.float64)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"_batches": None}

    def __repr__(self) -> str:
        settings = f"mu={self._mu:.3g}, intercept={self.intercept}"
        return f"{type(self).__name__}({self.N} samples, {self._columns} features, {settings})"


def _sums(chunk: Samples, loss: Loss, x: Array, N: int) -> tuple[Any, Array]:
    """Return a chunk's sum of losses, and its share of the gradient."""
    rows, targets = chunk.rows, chunk.targets
    scores = chunk.scores(x)
    losses, slopes = map(chunk.weighted, loss.value_and_slope(scores, targets))
    slopes /= N
    return np.add.reduce(losses, -1, np.float64), rows.combined(
        slopes.astype(scores.dtype, copy=False)
    )


def _product(A: Any, x: Array) -> Array:
    """Return the scores of data that is used once, and so is not worth preparing."""
    if A.shape[1] != x.shape[-1]:
        raise ValueError(f"A must have {x.shape[-1]} columns; got shape {A.shape}")
    if is_sliced(A) or (isinstance(A, np.ndarray) and A.dtype != np.result_type(A, x)):
        # NumPy would first read or convert all of A, which may not fit in memory.
        parts = [quiet().run(rows.times, x) for _, rows in DenseMatrix(A).chunks()]
        return np.concatenate(parts, -1)
    vectors = x if x.ndim < 3 else x.reshape(-1, x.shape[-1])
    scores = quiet().run(operator.matmul, A, vectors.T)
    return np.asarray(scores.T).reshape(*x.shape[:-1], A.shape[0])

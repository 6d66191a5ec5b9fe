"""Linear least squares."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finitesum.arrays import Array, quiet
from finitesum.problems.linear_model import LinearModel, Samples
from finitesum.problems.matrices import is_finite
from finitesum.problems.tables import as_numbers


class LeastSquares(LinearModel):
    """``mean((A @ x - b) ** 2) / 2 + mu * x @ x``.

    Parameters
    ----------
    A : array_like, DataFrame, memmap or SciPy sparse array
        One row per sample. It may be used without a copy, so do not change it afterwards.
    b : array_like
        One value per sample.
    mu : float, default 0
        The weight of the penalty.
    intercept : bool, default False
        Add an unpenalised last coordinate to x.

    Attributes
    ----------
    N : int
        The number of samples.

    Examples
    --------
    >>> from finitesum import LeastSquares, SGDOptions, sgd
    >>> p = LeastSquares([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], intercept=True)
    >>> x, out = sgd(p.x0, p.N, p.pgfun, p.fun, SGDOptions(maxit=1000, verbose=0))
    >>> x.round(6)
    array([2., 1.])
    """

    def __init__(self, A: Any, b: ArrayLike, mu: float = 0.0, *, intercept: bool = False) -> None:
        super().__init__(A, b, mu, intercept)

    def _encode(self, b: Any, dtype: np.dtype[Any]) -> Array:
        targets = quiet().run(np.array, as_numbers(b, "b").ravel(), dtype)
        if not is_finite(targets):
            raise ValueError(f"b must be finite in {dtype}, but it holds NaN or infinity")
        return targets

    def _losses(self, scores: Array, samples: Samples) -> Array:
        residuals: Array = scores - self._targets[samples]
        residuals *= residuals
        residuals *= 0.5
        return residuals

    def _slopes(self, scores: Array, samples: Samples) -> Array:
        scores -= self._targets[samples]
        return scores

"""The ready-made problems: each is a loss, and a way to read b."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finitesum.arrays import Array
from finitesum.problems.labels import classes_in, listing
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.losses import LogLoss, SquaredError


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
        self.loss = SquaredError()
        super().__init__(A, b, 0.0 if mu is None else mu, intercept)


class Logistic(LinearModel):
    """``mean(log(1 + exp(-b * (A @ x)))) + mu * x @ x``, with the labels b taken as -1 and +1.

    Parameters
    ----------
    A : array_like, DataFrame, memmap or SciPy sparse array
        One row per sample. It may be used without a copy, so do not change it afterwards.
    b : array_like
        One label per sample: any two values, of which the larger is +1.
    mu : float, optional
        The weight of the penalty. The default is ``0.01 / N``.
    intercept : bool, default False
        Add an unpenalised last coordinate to x.

    Attributes
    ----------
    N : int
        The number of samples.

    Examples
    --------
    >>> from finitesum import Logistic, Options, adadelta
    >>> p = Logistic([[1.0, 0.2], [-1.0, 0.1], [2.0, -0.3]], ["yes", "no", "yes"])
    >>> x, out = adadelta(p.x0, p.N, p.pgfun, p.fun, Options(maxit=100, verbose=0))
    >>> p.predict(x, [[3.0, 0.0], [-3.0, 0.0]]).tolist()
    ['yes', 'no']
    """

    def __init__(
        self, A: Any, b: ArrayLike, mu: float | None = None, *, intercept: bool = False
    ) -> None:
        self.loss = LogLoss()
        super().__init__(A, b, mu, intercept)

    def _encode(self, b: Any) -> Array:
        self._labels = labels = classes_in(b)
        if labels.size != 2:
            raise ValueError(
                f"the labels b must form two classes; found {labels.size}: {listing(labels)}"
            )
        return np.asarray(1 - 2 * (np.ravel(b) == labels[1]).astype(self._dtype))

    def _decode(self, scores: Array) -> Array:
        scores = scores > 0  # frees the numbers, so that the labels can reuse their memory
        return np.where(scores, self._labels[1:], self._labels[:1])

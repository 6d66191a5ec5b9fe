"""Logistic regression."""

from typing import Any

import numpy as np
import scipy
from numpy.typing import ArrayLike

from finitesum.arrays import Array
from finitesum.problems.linear_model import LinearModel, Samples
from finitesum.problems.tables import label_order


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
        super().__init__(A, b, mu, intercept)
        self._expit = scipy.special.expit  # loaded only now, which keeps the import quick
        # Rows that carry their label's sign save three of a small batch's seven NumPy calls.
        self._rows_are_signed = self._matrix.is_cheap_to_copy and not self._intercept
        if self._rows_are_signed:
            self._matrix = self._matrix.with_rows_scaled(self._targets)

    def _default_mu(self) -> float:
        return float(0.01 / self.N)

    def _encode(self, b: Any, dtype: np.dtype[Any]) -> Array:
        order, b = label_order(b), np.asarray(b).ravel()
        try:
            if (b != b).any() or (b.dtype.kind == "f" and np.isinf(b).any()):
                raise ValueError("the labels b must be finite, but some are NaN or infinity")
            self._labels = np.unique(b)
        except TypeError:
            raise ValueError("the labels b must be of one type, with none missing") from None
        if self._labels.size != 2:
            shown = ", ".join(map(str, self._labels[:5])) + ", ..." * (self._labels.size > 5)
            raise ValueError(
                f"the labels b must form two classes; found {self._labels.size}: {shown}"
            )
        if order and order.index(self._labels[0]) > order.index(self._labels[1]):
            self._labels = self._labels[::-1]
        # Minus the sign, which is what both formulas below need.
        return np.asarray(np.where(b == self._labels[1], dtype.type(-1), dtype.type(1)))

    def _losses(self, scores: Array, samples: Samples) -> Array:
        # log(1 + exp(t)) as max(t, 0) + log1p(exp(-|t|)): as exact as logaddexp, and faster.
        t = scores if self._rows_are_signed else scores * self._targets[samples]
        tail = np.abs(t)
        np.log1p(np.exp(np.negative(tail, tail), tail), tail)
        tail += np.maximum(t, 0)
        return np.asarray(tail)

    def _slopes(self, scores: Array, samples: Samples) -> Array:
        if self._rows_are_signed:
            self._expit(scores, scores)
        else:
            signs = self._targets[samples]
            self._expit(scores * signs, scores)
            scores *= signs
        return scores

    def _decode(self, scores: Array) -> Array:
        scores = scores > 0  # frees the numbers, so that the labels can reuse their memory
        return np.where(scores, self._labels[1:], self._labels[:1])

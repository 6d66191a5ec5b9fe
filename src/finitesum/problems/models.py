"""The ready-made problems: each is a loss, and a way to read b and to predict."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from finitesum import losses
from finitesum.inputs.arrays import Array, quiet
from finitesum.inputs.checks import number, optional, positive
from finitesum.newton.scale import robust_delta
from finitesum.problems import targets
from finitesum.problems.linear_model import LinearModel


class LeastSquares(LinearModel):
    """``mean((A @ x - b) ** 2) / 2 + mu * x @ x``.

    Parameters
    ----------
    A : array_like, DataFrame, SciPy sparse array, memmap, h5py data set or Dask array
        One row per sample. It may be used without a copy, so do not change it afterwards.
    b : array_like
        One value per sample.
    mu : float, default 0
        The weight of the penalty.
    intercept : bool, default False
        Add an unpenalised last coordinate to x.
    sample_weight : array_like, optional
        One weight per sample, 0 or more. A whole weight equals that many copies of the row.
    offset : array_like, optional
        One known number per sample, which is added to its score ``A @ x``.

    Attributes
    ----------
    N : int
        The number of samples.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[0.0], [1.0], [2.0]], [1.0, 3.0, 5.0], intercept=True)
    >>> fs.minimize(p, verbose=0).x.round(9)
    array([2., 1.])
    """

    loss = losses.SquaredError()


class Huber(LinearModel):
    """Regression that outliers do not dominate. The other arguments are those of `LeastSquares`.

    With ``r = A @ x - b``, the loss is ``r² / 2`` for ``|r| <= delta``, and beyond that
    ``delta * (|r| - delta / 2)``.

    Parameters
    ----------
    delta : float, optional
        The size of residual, in the units of b, from which a sample counts as an outlier. The
        default is 1.345 times a robust scale of the fit's own residuals, as in statsmodels' RLM.
        Finding it takes a few fits, when the problem is made.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.Huber([[1], [1], [1], [1]], [2, 2, 2, 1000], delta=0.3)
    >>> fs.minimize(p, verbose=0).x.round(6)
    array([2.1])
    """

    def __init__(
        self, A: Any, b: ArrayLike, mu: float = 0.0, *, delta: float | None = None, **shared: Any
    ) -> None:
        delta = optional(positive)("delta", delta)
        super().__init__(A, b, mu, **shared)
        self.loss: losses.HuberLoss = losses.HuberLoss(
            delta or robust_delta(self.data.in_float64(), self.mu)
        )

    @property
    def delta(self) -> float:
        """The number in use."""
        return self.loss.delta


class Poisson(LinearModel):
    """Regression for counts: ``mean(exp(A @ x) - b * (A @ x)) + mu * x @ x``.

    The arguments are those of `LeastSquares`, with b of 0 or more. It predicts ``exp(A @ x)``.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.Poisson([[0], [1], [2]], [1, 2, 4], intercept=True)
    >>> p.predict(fs.minimize(p, verbose=0), [[3]]).round(6)
    array([8.])
    """

    loss, _targets = losses.PoissonLoss(), targets.Amounts(may_be_zero=True)


class Tweedie(LinearModel):
    """Regression for amounts whose variance is a power of their mean ``m = exp(A @ x)``.

    The loss is ``m^(2 - power) / (2 - power) - b m^(1 - power) / (1 - power)``. It predicts m. The
    other arguments are those of `LeastSquares`.

    Parameters
    ----------
    power : float, default 1.5
        From 1, which is `Poisson`'s loss, to 2, which is the Gamma loss ``log(m) + b / m`` and
        needs b above 0. Between them b may be 0, as insurance claims often are.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.Tweedie([[0], [0], [1], [1]], [0, 50, 100, 300], intercept=True)
    >>> p.predict(fs.minimize(p, verbose=0), [[0], [1]]).round(6)
    array([ 25., 200.])
    """

    def __init__(
        self, A: Any, b: ArrayLike, mu: float = 0.0, *, power: float = 1.5, **shared: Any
    ) -> None:
        power = number("a number from 1 to 2", lambda v: 1 <= v <= 2)("power", power)
        self._targets = targets.Amounts(may_be_zero=power < 2)
        super().__init__(A, b, mu, **shared)
        self.loss: losses.TweedieLoss = losses.TweedieLoss(power)

    @property
    def power(self) -> float:
        """The power of the mean that the variance follows."""
        return self.loss.power


class Classifier(LinearModel):
    """A model of class labels."""

    _labels: type[targets.Labels]

    def __init__(
        self, A: Any, b: ArrayLike, mu: float = 0.0, *, classes: Any = None, **shared: Any
    ) -> None:
        self._targets = labels = self._labels(classes)
        super().__init__(A, b, mu, **shared)
        self.classes = labels.classes
        is_signs = isinstance(labels, targets.Signs)
        self.loss = losses.LogLoss() if is_signs else losses.CrossEntropy(len(self.classes))

    def predict_proba(self, x: Any, A: Any, offset: Any = None) -> Array:
        """Return the probability of each of `classes`, in one column each, for the rows of `A`."""
        scores = self._scores(x, A, offset)
        if not self.loss.scores:
            scores = np.stack([np.zeros_like(scores), scores], -2)
        return np.asarray(quiet().run(losses.softmax, scores).swapaxes(-1, -2))


class Logistic(Classifier):
    """``mean(log(1 + exp(-b * (A @ x)))) + mu * x @ x``, with the labels b taken as -1 and +1.

    The other arguments are those of `LeastSquares`.

    Parameters
    ----------
    b : array_like
        One label per sample: any two values, of which the larger is +1.
    mu : float, default 0
        The weight of the penalty. Classes that can be separated have no minimum without one.
    classes : array_like, optional
        The labels in order, for data that lacks some of them.

    Attributes
    ----------
    classes : ndarray
        The labels, in the order of the columns of `predict_proba`.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.Logistic([[1.0, 0.2], [-1.0, 0.1], [2.0, -0.3]], ["yes", "no", "yes"], mu=0.01)
    >>> x = fs.minimize(p, verbose=0).x
    >>> p.predict(x, [[3.0, 0.0], [-3.0, 0.0]]).tolist()
    ['yes', 'no']
    """

    _labels = targets.Signs

    def _decode(self, scores: Array) -> Array:
        scores = scores > 0  # frees the numbers, so that the labels can reuse their memory
        return np.asarray(np.where(scores, self.classes[1:], self.classes[:1]))


class Softmax(Classifier):
    """Logistic regression for two or more classes, with `Logistic`'s arguments but `offset`.

    With the scores ``t = A @ x``, the loss is ``logsumexp(t) - t[label]``. x has a column for each
    class, and a row for each column of A and for the intercept.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.Softmax([[0], [1], [2]], ["low", "middle", "top"], mu=0.01, intercept=True)
    >>> x = fs.minimize(p, verbose=0).x
    >>> x.shape, p.predict(x, [[1.1]]).tolist()
    ((2, 3), ['middle'])
    """

    _labels = targets.Labels

    def _allow(self, offset: Any) -> None:
        if offset is not None:
            raise TypeError("Softmax takes no offset, since one number for all classes cancels out")

    def _decode(self, scores: Array) -> Array:
        return np.asarray(self.classes[scores.argmax(-2)])

"""Losses, as functions of the scores t and the targets b. Samples lie along the last axis."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from finitesum.inputs.arrays import Array

#: Scores are cut off here inside exp, so that no slope overflows or vanishes, even times a
#: column's square.
_STEEPEST = 500.0
#: A row's curvature is at least this share of its slope, so that every step has a length.
_FLATTEST = 1e-8


class Loss(ABC):
    """A loss knows nothing of storage, the intercept, the weights or the penalty."""

    #: The shape of one sample's scores.
    scores: tuple[int, ...] = ()
    #: Under a log or logit link the scores have no units. Otherwise they have those of b.
    has_link = has_log_link = is_quadratic = False
    #: Whether the size of the noise is unknown, and whether the loss is a likelihood at all.
    has_dispersion, is_likelihood = False, True
    #: The most that the unit of the scores may be, which is otherwise a typical residual.
    largest_unit = math.inf
    #: For b of ±1 and a loss of the margin ``b t`` alone: its derivative by the margin.
    slope_by_margin: Any = None

    @abstractmethod
    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        """Return each sample's loss and its derivative by the scores, as new arrays."""

    def slope(self, t: Array, b: Array) -> Any:
        """Return the derivative alone, which may be quicker."""
        return self.value_and_slope(t, b)[1]

    @abstractmethod
    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        """Return the second derivative. The next step may move the scores by about `reach`."""

    def information(self, t: Array, b: Array, slope: Array, observed: bool) -> Any:
        """Return the curvature for standard errors: as `observed`, or as the model expects it."""
        return self.curvature(t, b, slope, 0)

    def bend(self, curvature: Array, change: Array) -> Any:
        """Return the change in the slopes that goes with a small change in the scores."""
        return curvature * change

    def diagonal(self, curvature: Array) -> Any:
        """Return the second derivative by each score."""
        return curvature

    def coupling(self, curvature: Array) -> Array | None:
        """Return the p for which ``-p[j] p[k]`` is the second derivative by two scores."""
        return None

    def harm(self, change: Array, b: Array) -> Any:
        """Return what is above 0 if the loss rises in the end, as the scores go on changing so."""
        return np.abs(change)


class SquaredError(Loss):
    """``(t - b)² / 2``."""

    is_quadratic = has_dispersion = True

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        return 0.5 * np.square(residual := t - b), residual

    def slope(self, t: Array, b: Array) -> Any:
        return t - b

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        return np.ones(t.shape)


class LogLoss(Loss):
    """``log(1 + exp(b t))``, where b is -1 for the class that high scores predict."""

    has_link = True

    def __init__(self) -> None:
        self.slope_by_margin = scipy.special.expit  # loaded only now, which keeps the import quick

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        margins = b * t
        odds = _rate(margins)
        whole = odds + 1
        value = np.log(whole)
        np.maximum(value, margins, out=value)  # where exp was cut off
        # With what adding 1 has lost, this is log1p at half the cost.
        lost = np.subtract(whole, 1, out=margins)
        np.subtract(odds, lost, out=lost)
        value += np.divide(lost, whole, out=lost)
        odds /= whole  # on long arrays, expit is three times as slow
        odds *= b
        return value, odds

    def slope(self, t: Array, b: Array) -> Any:
        return b * self.slope_by_margin(b * t)

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        wrong = np.abs(slope)  # the probability of the other class
        return wrong * (1 - (1 - _FLATTEST) * wrong)

    def harm(self, change: Array, b: Array) -> Any:
        return b * change


class CrossEntropy(Loss):
    """``logsumexp(t) - t[b]``, with the classes along the axis before the samples."""

    has_link = True

    def __init__(self, classes: int) -> None:
        self.scores, self._classes = (classes,), np.arange(classes)[:, None]

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        # The own class is kept out of the sum, so that a tiny loss keeps its digits.
        t, place = t - t.max(-2, keepdims=True), (..., b, np.arange(len(b)))
        own, odds = t[place], _rate(t)
        odds[place] = 0
        others = odds.sum(-2)
        odds[place] = -others
        odds /= (others + np.exp(own))[..., None, :]
        return np.log1p(others + np.expm1(own)) - own, odds

    def slope(self, t: Array, b: Array) -> Any:
        return softmax(t) - (self._classes == b)

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        """Return the probabilities p, which stand for the matrix ``diag(p) - p pᵀ``."""
        probabilities = slope * (1 - _FLATTEST)
        probabilities[b, np.arange(len(b))] += 1
        return probabilities

    def bend(self, curvature: Array, change: Array) -> Any:
        bent = curvature * change
        bent -= curvature * bent.sum(-2, keepdims=True)
        return bent

    def diagonal(self, curvature: Array) -> Any:
        # 1 - p would lose the digits of the likeliest class.
        is_likeliest = curvature > 0.5
        others = curvature.sum(0, where=~is_likeliest)
        return curvature * np.where(is_likeliest, others, 1 - curvature)

    def coupling(self, curvature: Array) -> Array:
        return curvature

    def harm(self, change: Array, b: Array) -> Any:
        others = np.where(self._classes == b, -np.inf, change)
        return others.max(0) - change[b, np.arange(len(b))]


def softmax(t: Array) -> Any:
    """Return the probabilities of the classes, which lie along the axis before the last."""
    odds = np.exp(t - t.max(-2, keepdims=True))
    odds /= odds.sum(-2, keepdims=True)
    return odds


class PoissonLoss(Loss):
    """``exp(t) - b t``."""

    has_link = has_log_link = True

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        rate = _rate(t)
        return rate - b * t, rate - b

    def slope(self, t: Array, b: Array) -> Any:
        return _rate(t) - b

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        return np.maximum(slope + b, _FLATTEST * b)

    def harm(self, change: Array, b: Array) -> Any:
        return np.where(b > 0, np.abs(change), change)


class TweedieLoss(PoissonLoss):
    """``exp(u t) / u - b exp(v t) / v``, where ``u = 2 - power`` and ``v = 1 - power``.

    A term whose u or v is 0 has t in place of the quotient.
    """

    has_dispersion = True

    def __init__(self, power: float) -> None:
        self.power, self._u, self._v = power, 2 - power, 1 - power

    def _terms(self, t: Array, b: Array) -> tuple[Any, Any]:
        return _rate(self._u * t), b * _rate(self._v * t)

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        (rise, fall), u, v = self._terms(t, b), self._u, self._v
        return (rise / u if u else t) - (fall / v if v else b * t), rise - fall

    def slope(self, t: Array, b: Array) -> Any:
        return np.subtract(*self._terms(t, b))

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        rise, fall = self._terms(t, b)
        return max(self._u, _FLATTEST) * rise + max(-self._v, _FLATTEST) * fall

    def information(self, t: Array, b: Array, slope: Array, observed: bool) -> Any:
        return self.curvature(t, b, slope, 0) if observed else _rate(self._u * t)


def _rate(t: Array) -> Any:
    """Return exp(t), which stops short of zero and of infinity."""
    limit = _STEEPEST if t.itemsize > 4 else 70
    rate = t.clip(-limit, limit)
    return np.exp(rate, out=rate)


class HuberLoss(Loss):
    """``r² / 2`` for ``|r| <= delta``, and beyond that a straight line, where ``r = t - b``."""

    is_likelihood = False

    def __init__(self, delta: float) -> None:
        self.delta = self.largest_unit = delta

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        slope = self.slope(t, b)
        return slope * (t - b - 0.5 * slope), slope

    def slope(self, t: Array, b: Array) -> Any:
        return np.minimum(np.maximum(t - b, -self.delta), self.delta)

    def curvature(self, t: Array, b: Array, slope: Array, reach: float) -> Any:
        # An outlier within reach of the bend gets its weight in reweighted least squares. As the
        # steps shrink, that fades into the true zero.
        size = np.abs(t - b)
        share = np.clip(reach / size, _FLATTEST, 1)
        return np.where(size <= self.delta, 1, share * self.delta / size)

    def information(self, t: Array, b: Array, slope: Array, observed: bool) -> Any:
        return 1.0 * (np.abs(t - b) <= self.delta)

"""Losses, as functions of the scores t and the targets b. Samples lie along the last axis."""

import math
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from finitesum.arrays import Array


class Loss(ABC):
    """A loss knows nothing of storage, the intercept, the weights or the penalty."""

    #: The shape of one sample's scores.
    scores: tuple[int, ...] = ()
    is_quadratic = is_of_classes = has_straight_parts = False
    #: For b of ±1 and a loss of the margin ``b t`` alone: its derivative by the margin.
    slope_by_margin: Any = None

    @abstractmethod
    def value(self, t: Array, b: Array) -> Any:
        """Return each sample's loss, as a new array."""

    @abstractmethod
    def slope(self, t: Array, b: Array) -> Any:
        """Return its derivative by the scores, as a new array."""

    @abstractmethod
    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        """Return its second derivative. `damping`, up to 1, lends some to straight parts."""

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        """Return both, which may be quicker than one after the other."""
        return self.value(t, b), self.slope(t, b)

    def best_constant(self, mean: float) -> float | None:
        """Return the best score for targets of this mean, if Newton steps are slow to find it."""
        return None

    def bend(self, curvature: Array, change: Array) -> Any:
        """Return the change in the slopes that goes with a small change in the scores."""
        return curvature * change

    def diagonal(self, curvature: Array) -> Any:
        """Return the second derivative by each score."""
        return curvature


class SquaredError(Loss):
    """``(t - b)² / 2``."""

    is_quadratic = True

    def value(self, t: Array, b: Array) -> Any:
        return 0.5 * np.square(t - b)

    def slope(self, t: Array, b: Array) -> Any:
        return t - b

    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        return np.ones(t.shape)


class LogLoss(Loss):
    """``log(1 + exp(b t))``, where b is -1 for the class that high scores predict."""

    is_of_classes = True

    def __init__(self) -> None:
        self.slope_by_margin = scipy.special.expit  # loaded only now, which keeps the import quick

    def value(self, t: Array, b: Array) -> Any:
        # max(m, 0) + log1p(exp(-|m|)) is as exact as logaddexp, and faster.
        margins = b * t
        tail = np.abs(margins)
        np.log1p(np.exp(np.negative(tail, out=tail), out=tail), out=tail)
        tail += np.maximum(margins, 0, out=margins)
        return tail

    def slope(self, t: Array, b: Array) -> Any:
        return b * self.slope_by_margin(b * t)

    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        wrong = np.abs(slope)  # the chance of the other class
        return wrong * (1 + 1e-12 - wrong)  # never quite flat, so that a step has a length

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        odds = b * t
        if not odds.max() < 700:  # exp would overflow
            return super().value_and_slope(t, b)
        value = np.log1p(np.exp(odds, out=odds))
        odds /= 1 + odds  # on long arrays, expit is three times as slow
        odds *= b
        return value, odds


class CrossEntropy(Loss):
    """``logsumexp(t) - t[b]``, with the classes along the axis before the samples."""

    is_of_classes = True

    def __init__(self, classes: int) -> None:
        self.scores, self._classes = (classes,), np.arange(classes)[:, None]

    def value(self, t: Array, b: Array) -> Any:
        return self.value_and_slope(t, b)[0]

    def slope(self, t: Array, b: Array) -> Any:
        return softmax(t) - (self._classes == b)

    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        """Return the probabilities p, which stand for the matrix ``diag(p) - p pᵀ``."""
        return np.maximum(slope + (self._classes == b), 1e-12 * np.abs(slope))

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        # The own class is kept out of the sum, so that a tiny loss keeps its digits.
        is_own, t = self._classes == b, t - t.max(-2, keepdims=True)
        own, odds = (t * is_own).sum(-2), np.exp(t) * ~is_own
        others = odds.sum(-2)
        odds -= is_own * others[..., None, :]
        odds /= (others + np.exp(own))[..., None, :]
        return np.log1p(others + np.expm1(own)) - own, odds

    def bend(self, curvature: Array, change: Array) -> Any:
        return curvature * (change - (curvature * change).sum(0))

    def diagonal(self, curvature: Array) -> Any:
        return curvature * np.abs(1 - curvature)


def softmax(t: Array) -> Any:
    """Return the probabilities of the classes, which lie along the axis before the last."""
    odds = np.exp(t - t.max(-2, keepdims=True))
    odds /= odds.sum(-2, keepdims=True)
    return odds


class PoissonLoss(Loss):
    """``exp(t) - b t``."""

    def value(self, t: Array, b: Array) -> Any:
        return _rate(t) - b * t

    def slope(self, t: Array, b: Array) -> Any:
        return _rate(t) - b

    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        return _rate(t) + 1e-12 * b

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        rate = _rate(t)
        return rate - b * t, rate - b

    def best_constant(self, mean: float) -> float | None:
        return math.log(mean) if mean > 0 else None


def _rate(t: Array) -> Any:
    """Return exp(t), which stops short of infinity, since that times a zero in A would be NaN."""
    return np.exp(np.minimum(t, 600 if t.itemsize > 4 else 70))


class HuberLoss(Loss):
    """``r² / 2`` for ``|r| <= delta``, and beyond that a straight line, where ``r = t - b``."""

    has_straight_parts = True

    def __init__(self, delta: float) -> None:
        self.delta = delta

    def value(self, t: Array, b: Array) -> Any:
        return self.value_and_slope(t, b)[0]

    def slope(self, t: Array, b: Array) -> Any:
        return np.minimum(np.maximum(t - b, -self.delta), self.delta)

    def curvature(self, t: Array, slope: Array, b: Array, damping: float) -> Any:
        # With a damping of 1 this is iteratively reweighted least squares.
        size = np.abs(t - b)
        return np.where(size <= self.delta, 1, max(damping, 1e-9) * self.delta / size)

    def value_and_slope(self, t: Array, b: Array) -> tuple[Any, Any]:
        slope = self.slope(t, b)
        return slope * (t - b - 0.5 * slope), slope

"""Losses, as functions of the scores t and the targets b. Samples lie along the last axis."""

from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import scipy

from finitesum.arrays import Array


class Loss(ABC):
    """A loss knows nothing of storage, the intercept, the weights or the penalty."""

    #: The shape of one sample's scores.
    scores: tuple[int, ...] = ()
    #: For b of ±1 and a loss of the margin ``b t`` alone: its derivative by the margin.
    slope_by_margin: Any = None

    @abstractmethod
    def value(self, t: Array, b: Array) -> Any:
        """Return each sample's loss, as a new array."""

    @abstractmethod
    def slope(self, t: Array, b: Array) -> Any:
        """Return its derivative by the scores, as a new array."""


class SquaredError(Loss):
    """``(t - b)² / 2``."""

    def value(self, t: Array, b: Array) -> Any:
        return 0.5 * np.square(t - b)

    def slope(self, t: Array, b: Array) -> Any:
        return t - b


class LogLoss(Loss):
    """``log(1 + exp(b t))``, where b is -1 for the class that high scores predict."""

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

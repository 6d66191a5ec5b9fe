"""One step of a rule on some coordinates: its numbers for step k, the move and the clip."""

import math
from typing import NamedTuple

import numpy as np
from numpy import multiply

from finitesum.arrays import Array
from finitesum.rules.base import Arrays, Rule
from finitesum.settings import non_negative
from finitesum.stepping.bounds import Box


class Part(NamedTuple):
    """Some coordinates of x, and all that a step needs for them."""

    x: Array
    state: Arrays
    scratch: Arrays
    box: Box | None


class Kernel:
    """A rule with its coefficients held as arrays of x's dtype, which ufuncs take fastest."""

    def __init__(self, rule: Rule, x: Array) -> None:
        self._rule = rule
        self._direction = rule.direction
        scheduled = callable(rule.alpha)
        self.varies_until = math.inf if scheduled else rule.varies_until()
        sample = rule.coefficients(1, 1.0 if callable(rule.alpha) else rule.alpha)
        # A stack's coefficients are spread to x's shape: broadcasting them is twice as slow.
        self._gain, *self._numbers = [
            np.empty(x.shape if isinstance(value, np.ndarray) else (), x.dtype) for value in sample
        ]
        self._has_gain = True

    def prepare(self, k: int, scale: float) -> None:
        """Load the coefficients of step k, with the change in x multiplied by `scale`."""
        alpha = self._rule.alpha
        if callable(alpha):
            alpha = alpha(k)
            if type(alpha) is not float or not 0 <= alpha < math.inf:
                alpha = non_negative(f"the value of the schedule alpha({k})", alpha)
        values = self._rule.coefficients(k, alpha)
        self._gain[()] = gain = values[0] * scale
        self._has_gain = type(gain) is not float or gain != 1
        for i, held in enumerate(self._numbers, 1):
            held[()] = values[i]

    def apply(self, x: Array, state: Arrays, scratch: Arrays, box: Box | None, g: Array) -> None:
        """Take the prepared step on a `Part`. x is written last, so g may be x itself."""
        change = self._direction(g, state, self._numbers, scratch)
        if self._has_gain:
            change = multiply(change, self._gain, scratch[0])
        x -= change
        if box is not None:
            box.clip(x)

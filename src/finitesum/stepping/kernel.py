"""One step of a rule on some coordinates: its numbers for step k, the move and the clip."""

from typing import NamedTuple

import numpy as np
from numpy import multiply

from finitesum.inputs.arrays import Array
from finitesum.rules.base import Arrays, Rule
from finitesum.stepping.region import Region


class Part(NamedTuple):
    """Some coordinates of x, and all that a step needs for them."""

    x: Array
    state: Arrays
    scratch: Arrays
    spare: Array | None  # for the clipped gradient
    region: Region | None
    decay: Array | None  # the weight decay


class Kernel:
    """A rule with its coefficients held as arrays of x's dtype, which ufuncs take fastest."""

    def __init__(self, rule: Rule, x: Array, alpha: float) -> None:
        self._rule = rule
        self._direction = rule.direction
        # A stack's coefficients are spread to x's shape: broadcasting them is twice as slow.
        self._gain, *self._numbers = [
            np.empty(x.shape if isinstance(value, np.ndarray) else (), x.dtype)
            for value in rule.coefficients(1, alpha)
        ]
        self._has_gain = True
        self._decays, self._rate = rule.has_weight_decay(), 0.0
        #: The factor by which the gradient is clipped.
        self.shrinkage = 1.0

    def prepare(self, k: int, alpha: float, scale: float) -> None:
        """Load the coefficients of step k, with the change in x multiplied by `scale`."""
        values = self._rule.coefficients(k, alpha)
        self._gain[()] = gain = values[0] * scale
        self._has_gain = type(gain) is not float or gain != 1
        if self._decays:
            self._rate, self._has_gain = self._rule.rate(k, alpha), True  # so change is never x
        for i, held in enumerate(self._numbers, 1):
            held[()] = values[i]

    def apply(
        self,
        x: Array,
        state: Arrays,
        scratch: Arrays,
        spare: Array | None,
        region: Region | None,
        decay: Array | None,
        g: Array,
    ) -> None:
        """Take the prepared step on a `Part`. x is written last, so g may be x itself."""
        if self.shrinkage != 1:
            g = multiply(g, self.shrinkage, spare)
        if region is not None and region.l1 is not None:
            g = region.slope(g, x)
            region = Region(*region.smooth_box(g, x), None)
        change = self._direction(g, state, self._numbers, scratch)
        if self._has_gain:
            change = multiply(change, self._gain, scratch[0])
        if decay is not None:
            x *= 1 - self._rate * (decay if decay.ndim else float(decay))
        x -= change
        if region is not None:
            region.clip(x)

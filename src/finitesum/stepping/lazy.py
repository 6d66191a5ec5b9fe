"""Steps that visit only a gradient's non-zeros.

Where g is zero, x rests and the state only decays. So a coordinate is left alone until it is next
touched, and then catches up on the decay that it missed.
"""

import math
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.rules.base import Arrays, Slot
from finitesum.stepping.kernel import Kernel
from finitesum.stepping.region import Region

#: The logarithm of a decay of 1e-200: complete, yet far from the slow subnormal numbers.
_FULL_DECAY = np.array(-460.0)


def _flat(array: Array) -> Any:
    """Return something that indexes the array's own memory by position in C order."""
    return array.reshape(-1) if array.flags.c_contiguous else array.flat


class LazySteps:
    """The record of when each coordinate was last touched, and the steps that rely on it."""

    def __init__(
        self,
        touched: Array,
        slots: tuple[Slot, ...],
        x: Array,
        state: Arrays,
        region: Region | None,
    ) -> None:
        self.touched = touched
        rates = {slot.decay: np.array(math.log(max(slot.decay, 1e-200))) for slot in slots}
        self._decaying = [
            (i, np.array(slot.rest, x.dtype), rates[slot.decay])
            for i, slot in enumerate(slots)
            if slot.decay < 1
        ]
        self._x = _flat(x)
        self._state = [_flat(array) for array in state]
        self._region = region

    def step(self, kernel: Kernel, k: int, indices: Array, values: Array) -> None:
        """Take the kernel's prepared step k on the coordinates in `indices`."""
        touched = self.touched
        missed = touched.take(indices)
        np.subtract(k - 1.0, missed, missed)
        # Sum repeats without sorting, in cells that are about to be overwritten anyway. Each
        # repeat then computes, and writes back, the same result.
        try:
            touched[indices] = 0.0
            # Not astype: it would keep an unpickled dtype, with which add.at is ten times slower.
            np.add.at(touched, indices, np.asarray(values, np.float64))
            g = touched.take(indices).astype(values.dtype, copy=False)
        finally:
            touched[indices] = float(k)

        x = self._x[indices]
        state = [array[indices] for array in self._state]
        self._catch_up(state, missed)
        region = self._region and self._region.part(lambda array: array.take(indices))
        scratch = np.empty(x.size, x.dtype), np.empty(x.size, x.dtype)
        kernel.apply(x, state, scratch, None, region, None, g)
        self._x[indices] = x
        for i, array in enumerate(self._state):
            array[indices] = state[i]

    def catch_up_all(self, k: int) -> None:
        """Bring every coordinate to where it is after step k, as a dense step needs."""
        piece = 1 << 14  # keeps the temporaries small
        for start in range(0, self.touched.size, piece):
            where = slice(start, start + piece)
            state = [array[where] for array in self._state]
            self._catch_up(state, k - self.touched[where])
            for array, part in zip(self._state, state, strict=True):
                array[where] = part

    def _catch_up(self, state: Arrays, missed: Array) -> None:
        factors, known_rate = missed, None
        for i, rest, rate in self._decaying:
            if rate is not known_rate:
                factors, known_rate = missed * rate, rate
                np.exp(np.maximum(factors, _FULL_DECAY, out=factors), factors)
            array = state[i]
            array -= rest
            array *= factors
            array += rest

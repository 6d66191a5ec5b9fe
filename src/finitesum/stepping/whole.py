"""Steps of a rule that needs whole arrays, and sums over the model."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array, Shape, is_finite, quiet
from finitesum.inputs.sparse_gradient import as_dense
from finitesum.rules.base import BaseRule, Rule
from finitesum.rules.tuning_free import NO_L1, Trainer, TuningFree
from finitesum.settings import fitted_weights
from finitesum.stepping.region import Region
from finitesum.stepping.updater import Snapshot, Updater


class WholeUpdater:
    """It has the calls of an `Updater`. The flat x holds arrays of these `shapes`.

    A gradient that is given in `buffer` is used up there, which saves a copy.
    """

    has_seen_sparse = is_lazy = False

    def __init__(
        self,
        x: Array,
        rule: TuningFree,
        region: Region | None,
        source: str,
        shapes: list[Shape] | None,
        buffer: Array | None,
    ) -> None:
        if region is not None and region.l1 is not None:
            raise ValueError(NO_L1)
        self.k, self.x, self.is_torn, self._source = 0, x, False, source
        self._alpha = 1.0 if callable(rule.alpha) else rule.alpha
        self._clip_norm = rule.clip_norm or math.inf
        decay = None
        if rule.has_weight_decay():
            decay = fitted_weights("weight_decay", rule.weight_decay, x).ravel()
        y, bounds = x.ravel(), region and (region.lower.ravel(), region.upper.ravel())
        y = y.clip(*bounds) if bounds else y
        buffer = np.empty_like(y) if buffer is None else buffer
        self._trainer = Trainer(rule, y, shapes or [x.shape], bounds, decay, buffer)

    def step(self, g: Any) -> None:
        """Update x in place. If g is refused, nothing changes."""
        x = self.x
        g, y = as_dense(g, x, self._source).astype(x.dtype, copy=False).ravel(), x.ravel()
        self.is_torn = True
        quiet().run(self._trainer.step, self.k + 1, self._alpha, y, g, self._clip_norm)
        if not x.flags.c_contiguous:  # then y is a copy
            x[...] = y.reshape(x.shape)
        self.k, self.is_torn = self.k + 1, False

    def average(self) -> Array:
        """Return the point to use, as a new array."""
        return quiet().run(self._trainer.average, self.x.ravel()).reshape(self.x.shape)

    def set_alpha(self, alpha: float) -> None:
        """Use this factor from the next step on."""
        self._alpha = alpha

    def fault(self) -> str | None:
        """Say what, if anything, has left the range of x's dtype."""
        return None if is_finite(self.x) else "x holds NaN or infinity"

    def state(self) -> dict[str, Any]:
        """Copy all that later steps depend on, apart from x."""
        state = {name: getattr(self._trainer, name) for name in Trainer.NUMBERS}
        for name, array in self._trainer.arrays().items():
            state[name] = array.reshape(self.x.shape if array.ndim == 1 else array.shape).copy()
        return state

    def snapshot(self) -> Snapshot:
        """Copy x and the state."""
        return Snapshot(self.k, self.x.copy(), self.state())

    def go_to(self, k: int, state: Mapping[str, Any]) -> None:
        """Take on the state after step k. Before the first step it may be empty."""
        self.k = k
        if state:
            for name in Trainer.NUMBERS:
                setattr(self._trainer, name, state[name])
            for name, array in self._trainer.arrays().items():
                array[...] = state[name].reshape(array.shape)


def updater_for(
    x: Array,
    rule: BaseRule,
    region: Region | None,
    source: str,
    *,
    shapes: list[Shape] | None = None,
    buffer: Array | None = None,
    threads: int | None = None,
) -> Updater | WholeUpdater:
    """Return the kind of updater that a rule needs."""
    if isinstance(rule, TuningFree):
        return WholeUpdater(x, rule, region, source, shapes, buffer)
    assert isinstance(rule, Rule)
    return Updater(x, rule, region, source, threads)

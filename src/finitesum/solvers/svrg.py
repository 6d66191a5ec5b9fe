"""Variance reduction (SVRG): as in the textbook, and with a guard that needs no tuning.

References
----------
Johnson and Zhang (2013), Accelerating stochastic gradient descent using predictive variance
reduction.
"""

import contextlib
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from finitesum.errors import Unsound
from finitesum.inputs.arrays import Array, quiet
from finitesum.inputs.objective import RANDOM_FUN, BatchGradient, Objective
from finitesum.inputs.sparse_gradient import as_dense
from finitesum.options.shared import MethodOptions
from finitesum.results.record import Point, Record, Status
from finitesum.solvers.base import Ending
from finitesum.solvers.minibatch import Minibatch
from finitesum.stepping.updater import Snapshot, Updater

_GROWTH = 1.25
_SHRINKAGE = 0.5
#: Logged points in a row without a fall after which a run has stalled.
_PATIENCE = 50


class Anchor(NamedTuple):
    """What is kept of the last logged point, beside its x."""

    state: Mapping[str, Array]  # the rule's
    gradient: Array
    scale: float
    misses: int  # logged points in a row without a fall


def corrected(pgfun: BatchGradient, a: Array, G: Array) -> BatchGradient:
    """Return ``pgfun(x, idx) - pgfun(a, idx) + G`` as a function, for the anchor a."""
    total, silently = np.empty_like(G), quiet().run

    def include(operation: np.ufunc, so_far: Array, g: object) -> None:
        operation(so_far, as_dense(g, a, "pgfun").astype(a.dtype, copy=False), total)

    def gradient(x: Array, idx: Array) -> Array:
        # Each part is used up before the next call, for pgfun may reuse its buffer.
        silently(include, np.subtract, G, pgfun(a.copy(), idx.copy()))
        silently(include, np.add, total, pgfun(x, idx))
        return total

    return gradient


class SVRG(Minibatch):
    """Batches corrected by the full gradient at the last logged point, the anchor."""

    updater: Updater

    def __init__(self, start: Record, options: MethodOptions, objective: Objective) -> None:
        super().__init__(start, options, objective)
        self._needs_gradient = "variance_reduction"
        self._rows, self._first_f = start.log.shape[1], start.first_f
        self._anchor: Anchor | None = None
        if self._rows:
            saved = start.snapshot.state
            state = {name: saved[f"anchor.{name}"] for name in options.state_names()}
            self._follow(Anchor(state, saved["gradient"], saved["scale"], saved["misses"]))

    def log(self) -> tuple[Point, Snapshot]:
        point, snapshot, anchor = self._next_anchor()
        self._logged(point)
        self._follow(anchor)
        self._rows, self._first_f = self._rows + 1, self._first_f if self._rows else point.f
        return point, self._with_anchor(snapshot)

    def snapshot(self) -> Snapshot:
        return self._with_anchor(super().snapshot())

    def _next_anchor(self) -> tuple[Point, Snapshot, Anchor]:
        snapshot = super().snapshot()
        point, g = self._evaluate(snapshot.x)
        own = quiet().run(np.array, g, snapshot.x.dtype, order="C")
        return point, snapshot, Anchor(snapshot.state, own, scale=1.0, misses=0)

    def _follow(self, anchor: Anchor) -> None:
        self._anchor = anchor
        self._gradient = corrected(self._objective.pgfun, self._last.x, anchor.gradient)
        self.updater.set_scale(anchor.scale)

    def _with_anchor(self, snapshot: Snapshot) -> Snapshot:
        if self._anchor is None:
            return snapshot
        state, gradient, scale, misses = self._anchor
        own: dict[str, object] = {f"anchor.{name}": array for name, array in state.items()}
        own |= {"gradient": gradient, "scale": scale, "misses": misses}
        return snapshot._replace(state={**snapshot.state, **own})

    def _point(self, x: Array, f: float, size: float) -> Point:
        point = super()._point(x, f, size)
        return point._replace(passes=2 * point.epoch + self._rows + 1)


class GuardedSVRG(SVRG):
    """The steps grow while f falls. An epoch in which f rose is undone, and they are halved."""

    _is_random = _has_asked_twice = False

    def _next_anchor(self) -> tuple[Point, Snapshot, Anchor]:
        if (old := self._anchor) is None:
            return super()._next_anchor()
        if (trial := self._no_worse()) is None:
            shrunk = old._replace(scale=old.scale * _SHRINKAGE, misses=old.misses + 1)
            return *self._undo(old), shrunk
        point, snapshot, new = trial
        if point.f < self._last.f:
            return point, snapshot, new._replace(scale=old.scale * _GROWTH)
        return point, snapshot, new._replace(scale=old.scale, misses=old.misses + 1)

    def snapshot(self) -> Snapshot:
        return self._with_anchor(self.updater.snapshot())  # an overflow will only be undone

    def ending(self) -> Ending | None:
        if self._is_random:
            cause = "Variance reduction cannot compare values of f"
            return Ending(Status.STALLED, cause, RANDOM_FUN, warns=True)
        if self._anchor is None or self._anchor.misses < _PATIENCE:
            return super().ending()
        advice = (
            "Rounding, or columns of unlike size or with large offsets, can stall it far from a "
            "minimum: try float64 and centred, scaled columns, or minimize."
        )
        if self._last.f == self._first_f:
            advice = "Since f never fell, the gradient may be wrong: try check_gradient."
        cause = f"Stalled, with no fall in f at the last {_PATIENCE} logged points"
        return Ending(Status.STALLED, cause, advice)

    def last_point(self) -> Point:
        trial = self._no_worse()
        return trial[0] if trial else self._last

    def _no_worse(self) -> tuple[Point, Snapshot, Anchor] | None:
        """Evaluate the live point. Return None if f rose, or if anything is not finite."""
        with contextlib.suppress(Unsound):
            if (trial := super()._next_anchor())[0].f <= self._last.f:
                return trial
        return None

    def _undo(self, anchor: Anchor) -> tuple[Point, Snapshot]:
        last = self._last
        if not self._has_asked_twice or anchor.misses + 1 == _PATIENCE:
            smooth = last.f - (self._region.penalty(last.x) if self._region else 0)
            self._is_random = self._objective.is_random(last.x, smooth, self._first_f)
            self._has_asked_twice = last.f < self._first_f  # noise may vanish at x0
        self.updater.restore(Snapshot(self.k, last.x, anchor.state), keep_momentum=False)
        return self._point(last.x, last.f, last.norm), self.updater.snapshot()

"""Variance reduction (SVRG), with a scale that grows while f falls and halves when it rises."""

import numpy as np

from finitesum.arrays import Array, quiet
from finitesum.running.objective import BatchGradient
from finitesum.running.state import Anchor
from finitesum.stepping.sparse_gradient import as_dense
from finitesum.stepping.stepper import Snapshot, Stepper

_GROWTH = 1.25
_SHRINKAGE = 0.5
#: Logged points in a row without a fall after which a run has stalled.
PATIENCE = 50


def corrected(pgfun: BatchGradient, anchor: Anchor) -> BatchGradient:
    """Return ``pgfun(x, idx) - pgfun(a, idx) + G`` as a function, for the anchor a."""
    a, full = anchor.snapshot.x, anchor.gradient
    total = np.empty_like(full)
    silently = quiet().run

    def include(operation: np.ufunc, so_far: Array, g: object) -> None:
        operation(so_far, as_dense(g, a, "pgfun").astype(a.dtype, copy=False), total)

    def gradient(x: Array, idx: Array) -> Array:
        # Each part is used up before the next call, for pgfun may reuse its buffer.
        silently(include, np.subtract, full, pgfun(a.copy(), idx.copy()))
        silently(include, np.add, total, pgfun(x, idx))
        return total

    return gradient


def accepted(anchor: Anchor | None, snapshot: Snapshot, gradient: Array, fell: bool) -> Anchor:
    """Return the anchor at a logged point where f did not rise."""
    own = np.array(gradient, snapshot.x.dtype, order="C")
    if anchor is None:
        return Anchor(snapshot, own, 1.0, 0)
    if fell:
        return Anchor(snapshot, own, anchor.scale * _GROWTH, 0)
    return Anchor(snapshot, own, anchor.scale, anchor.misses + 1)


def rejected(anchor: Anchor, stepper: Stepper) -> Anchor:
    """Send the stepper back to the anchor, and return the anchor for the next try."""
    stepper.restore(anchor.snapshot._replace(k=stepper.k), keep_momentum=False)
    return anchor._replace(scale=anchor.scale * _SHRINKAGE, misses=anchor.misses + 1)

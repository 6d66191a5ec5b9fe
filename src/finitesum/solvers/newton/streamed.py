"""The oracle for a linear model whose passes are dear: on disk, or on a cluster.

It keeps no scores. One pass gives f, the gradient and the sampled Hessian together.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from finitesum.arrays import Array, dot
from finitesum.problems.data.dataset import Dataset, Samples
from finitesum.problems.losses import Loss
from finitesum.solvers.newton import gram
from finitesum.solvers.newton.hessians import Total
from finitesum.solvers.newton.linear import Linear
from finitesum.solvers.newton.oracle import Iterate, Oracle

#: The most passes' worth of work on a Hessian that is done before it is asked for.
_IN_ADVANCE = 3
#: A rough sample of a file is read in so many slices.
_SLICES = 16


class Streamed(Linear):
    """An iterate keeps the Hessian's sums, if they came with it, and the damping that they have."""

    line = Oracle.line
    line_accuracy = 0.5

    def evaluate(self, x: Array) -> Iterate:
        self.passes += 1
        hessians, plan = self._hessians, None
        if self._takes_all(x) and hessians.cost(x.size, self._classes) <= _IN_ADVANCE:
            plan = hessians.recipe_in_advance(self._classes)
        total, sums, *share = self._data.total(
            _pass, self._loss, self._turned(x), self.damping, plan
        )
        pull = self._ridge * x
        f, g = float(total) / self.N + dot(x, pull) / 2, self._mean([sums]) + pull
        return Iterate(x, f, g, {self.damping: (plan[0], *share)} if plan else {})

    def _in_advance(self, at: Iterate) -> Any:
        return at.kept.pop(self.damping, None)

    def _total(self, at: Iterate) -> Total:
        def total(job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
            self.passes += job is gram.gram_share  # here even a sample takes a whole pass
            point = self._turned(at.x)
            return tuple(self._data.total(_at, self._loss, point, self.damping, job, arguments))

        return total

    def is_outdated(self, at: Iterate, age: int, progress: float) -> bool:
        return bool(at.kept) or super().is_outdated(at, age, progress)

    def staleness(self, at: Iterate, tolerance: float) -> float:
        return 1 if self._loss.is_quadratic else math.inf

    def _rough_sample(self, size: int) -> Array | None:
        if not isinstance(self._data, Dataset):  # a cluster's rows stay where they are
            return None
        run = -(-size // _SLICES)
        starts = np.linspace(0, self.N - run, _SLICES).astype(int)
        return np.asarray(starts[:, None] + np.arange(run)).ravel()


def _pass(chunk: Samples, loss: Loss, x: Array, damping: float, plan: Any) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # a worker does not have the caller's setting
        scores = chunk.rows.times(x)
        values, slopes = loss.value_and_slope(scores, chunk.targets)
        sums = chunk.weighted(values).sum(), chunk.rows.combined(chunk.weighted(slopes))
        if plan is None:
            return sums
        curvature = loss.curvature(scores, slopes, chunk.targets, damping)
        return *sums, *gram.gram_share(chunk, curvature, loss, *plan)


def _at(chunk: Samples, loss: Loss, x: Array, damping: float, job: Any, arguments: Any) -> Any:
    with np.errstate(all="ignore"):
        scores = chunk.rows.times(x)
        slopes = loss.value_and_slope(scores, chunk.targets)[1]
        return job(chunk, loss.curvature(scores, slopes, chunk.targets, damping), *arguments)

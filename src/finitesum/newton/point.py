"""A linear model's f at a point, and what the scores say of the step that led there."""

import math
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from finitesum.inputs.arrays import Array, dot
from finitesum.newton.descent import Iterate
from finitesum.newton.factor import EPS
from finitesum.newton.gram import gram
from finitesum.newton.sums import Chunk, Curvature, Design, Sums

#: A sum is taken to be right to 16 roundings of its terms.
ROUNDING = 16 * EPS
#: The typical size of a chunk's values is the median of about so many.
_FOR_MEDIAN = 256
#: A step is expected to move the scores by this share of what the last one did.
_NEXT_MOVE = 0.1


class Scored(Iterate):
    """A point that was reached from `origin`, if from anywhere.

    Its first pass also finds the `gradient` and the Hessian's `matrix`, if they are wanted. With
    `line`, it lies the share t of the way to an end whose scores are known, and needs no pass.
    """

    chunks: dict[int, Chunk]
    move: float
    _changes: dict[int, Array]

    def __init__(
        self,
        design: Design,
        x: Array,
        origin: Self | None,
        gradient: bool = True,
        matrix: bool = False,
        line: tuple[float, Self] | None = None,
    ) -> None:
        self.x, self._design, w = x, design, x.reshape(design.shape)
        before: Any = None
        scores = None
        if origin and line:
            self._changes = line[1]._changes
            scores = {i: c.scores + line[0] * self._changes[i] for i, c in origin.chunks.items()}
        elif origin:
            before = w - origin.x.reshape(w.shape) if design.data.is_streamed else origin.chunks
        self.sums = Sums(design, w, self._after(origin.move if origin else math.inf), scores)
        total, sizes, g, *self.gram = self.sums.total(
            _evaluation, before, gradient, matrix, passes=(gradient + (not line)) / 2
        )
        self.chunks, self._pull = self.sums.chunks, np.ravel(design.ridge * w)
        self.f = float(total) / design.N + dot(x, self._pull) / 2
        if gradient:
            self.g = np.ravel(g) / design.N + self._pull
        elif not line:
            self._changes = {i: chunk.change for i, chunk in self.chunks.items()}
        moves, excesses, residuals, targets = zip(*sizes, strict=True)
        #: The largest change of a score, and the same less what the scores' own sizes excuse.
        self.move = line[0] * line[1].move if line else float(np.max(moves))
        self.excess = float(np.max(excesses))
        if not matrix:  # nothing has used the curvature yet
            self.sums.set_curvature(self._after(self.move))
        #: What counts as a large change of a score, and a typical score.
        self.unit = float(min(*residuals, design.loss.largest_unit))
        self.typical_score = min(targets) if min(targets) < math.inf else 0

    def _after(self, move: float) -> Curvature:
        return partial(self._design.loss.curvature, reach=_NEXT_MOVE * move)

    @cached_property
    def g(self) -> Array:  # type: ignore[override]
        (total,) = self.sums.total(_gradient, passes=0.5)
        return np.asarray(np.ravel(total) / self._design.N + self._pull)

    def slope(self, d: Array) -> float:
        if "g" in vars(self):
            return super().slope(d)
        total = sum(
            dot(c.samples.weighted(c.slopes), self._changes[i]) for i, c in self.chunks.items()
        )
        return float(total / self._design.N + dot(self._pull, d))


def _evaluation(chunk: Chunk, before: Any, gradient: bool, matrix: bool) -> tuple[Any, ...]:
    """Return the sum of the losses, four sizes of the scores, and the other sums that are wanted.

    `before` is the step that led here, or the chunks before it.
    """
    samples, loss, scores = chunk.samples, chunk.loss, chunk.scores
    values, chunk.slopes = loss.value_and_slope(scores, samples.targets)
    counted: Any = ... if samples.weights is None else samples.weights > 0
    move, excess, residual, target = math.inf, 0.0, 1.0, 0.0
    if before is not None:
        is_step = isinstance(before, np.ndarray)
        chunk.change = (
            chunk.rows.times(before) if is_step else scores - before[samples.start].scores
        )
        change, own = np.abs(chunk.change), np.abs(scores)
        change = change if samples.weights is None else change * counted
        move = change.max()
        if loss.has_link:  # a score above 1 is its own unit
            change /= np.maximum(own, 1, out=own)
        else:
            change -= np.multiply(own, ROUNDING, out=own)
        excess = max(change.max(), 0)
    if not loss.has_link:
        b, t = samples.targets[counted], scores[counted]
        some = slice(None, None, len(b) // _FOR_MEDIAN + 1)
        residual, target = _median_size(t[some] - b[some]), _median_size(b[some][b[some] != 0])
    sizes, g = [(move, excess, residual, target)], _gradient(chunk)[0] if gradient else 0
    total = samples.weighted(values).sum()
    return total, sizes, g, *(gram(chunk, None, None, math.inf, 0) if matrix else ())


def _gradient(chunk: Chunk) -> tuple[Array]:
    return (chunk.rows.combined(chunk.samples.weighted(chunk.slopes)),)


def _median_size(values: Array) -> float:
    middle = len(values) // 2
    return float(np.partition(np.abs(values), middle)[middle]) if len(values) else np.inf

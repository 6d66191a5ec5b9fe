"""A linear model at a point: sums over the chunks of its data.

Coordinates lie along the last axis, after an axis of classes if the loss has one.
"""

from collections.abc import Callable
from functools import cached_property, partial
from typing import Any

import numpy as np

from finitesum.data.dataset import Samples, add_up
from finitesum.inputs.arrays import Array
from finitesum.losses import Loss
from finitesum.stepping.threads import in_turns

Job = Callable[..., tuple[Any, ...]]
#: Gives the second derivatives, from the scores, the targets and the slopes.
Curvature = Callable[[Array, Array, Array], Any]


class Design:
    """What does not change during a fit, and a count of the passes over the data."""

    def __init__(self, data: Any, loss: Loss, mu: float) -> None:
        self.data, self.loss, self.passes = data, loss, 0.0
        self.N, columns = data.matrix.shape
        #: That of x: the classes, if there are any, and then the columns.
        self.shape = (*loss.scores, columns + data.intercept)
        #: Each column's curvature from mu.
        self.ridge = np.where(np.arange(self.shape[-1]) < columns, 2.0 * mu, 0)
        #: Softmax is blind to a shift of all classes. For each column: if nothing else minds one.
        self.is_shift_free: Array | None = None
        #: Directions that are known to change no score, by their length.
        self.null: dict[int, Array] = {}
        #: For each chunk in memory: some columns, and a copy of them.
        self.copies: dict[int, tuple[Any, Any]] = {}


class Chunk:
    """Some samples at a point. `rows` is set anew for each pass, since it may have to be read."""

    #: The change of the scores on the way here.
    change: Array

    def __init__(self, samples: Samples, loss: Loss, scores: Array, curvature: Curvature) -> None:
        self.samples, self.loss, self.scores = samples._replace(rows=None), loss, scores
        self.rows, self.find_curvature = samples.rows, curvature
        self._weights: Array | None = None
        self.selected: tuple[Any, Any] = None, None  # some columns, and the rows' part in them

    @cached_property
    def slopes(self) -> Any:
        """The losses' derivatives, without the samples' weights."""
        return self.loss.value_and_slope(self.scores, self.samples.targets)[1]

    @cached_property
    def curvature(self) -> Any:
        return self.find_curvature(self.scores, self.samples.targets, self.slopes)

    def rows_in(self, columns: Array | None) -> Any:
        """Return the rows with only these columns, the intercept's being the last."""
        if columns is None:
            return self.rows
        if self.selected[0] is not columns:
            self.selected = columns, self.rows.select(columns)
        return self.selected[1]

    def weights(self, k: int | None = None) -> Array:
        """Return the second derivative by each score, or by that of the class k alone."""
        if self._weights is None:
            self._weights = self.samples.weighted(self.loss.diagonal(self.curvature))
        return self._weights if k is None else self._weights[k]

    def bend(self, k: int | None, change: Array) -> Array:
        """Return the change in the slopes that goes with a small change in the scores."""
        if k is None and self.loss.scores:
            return self.samples.weighted(self.loss.bend(self.curvature, change))
        return np.asarray(change * self.weights(k))


class Sums:
    """The data at one point. In memory it keeps the scores, and otherwise each pass finds them.

    Chunks, and any `scores` that are known already, go by their first rows.
    """

    def __init__(
        self, design: Design, x: Array, curvature: Curvature, scores: dict[int, Array] | None = None
    ) -> None:
        self.design, self._x, self._curvature, self._scores = design, x, curvature, scores
        self.chunks: dict[int, Chunk] = {}

    def set_curvature(self, curvature: Curvature) -> None:
        """Take this in place of the first, which must not have been used."""
        self._curvature = curvature
        for chunk in self.chunks.values():
            chunk.find_curvature = curvature

    def total(self, job: Job, *arguments: Any, passes: float = 1) -> tuple[Any, ...]:
        """Add up ``job(chunk, *arguments)``, which costs so many passes over data in memory."""
        data, loss = self.design.data, self.design.loss
        self.design.passes += 1 if data.is_streamed else passes
        if data.is_streamed:
            return tuple(data.total(_anew, loss, self._x, self._curvature, job, arguments))
        jobs = (partial(self._run, samples, job, arguments) for samples in data.chunks())
        # BLAS has its own threads, but SciPy's sparse products have none.
        return add_up(in_turns(jobs) if data.matrix.is_sparse else (job() for job in jobs))

    def _run(self, samples: Samples, job: Job, arguments: Any) -> tuple[Any, ...]:
        design, start = self.design, samples.start
        if start not in self.chunks:
            scores = self._scores[start] if self._scores else samples.scores(self._x)
            self.chunks[start] = Chunk(samples, design.loss, scores, self._curvature)
        chunk = self.chunks[start]
        chunk.rows, chunk.selected = samples.rows, design.copies.get(start, (None, None))
        part = job(chunk, *arguments)
        if design.data.matrix.is_small:
            design.copies[start] = chunk.selected
        chunk.rows, chunk.selected = None, (None, None)
        return part


def score_changes(rows: Any, V: Array) -> Array:
    """Return what each direction does to the scores, less any shift of all classes together."""
    changes: Array = rows.times(V)
    if changes.ndim > 2:  # such a shift changes no loss, but would leave its rounding
        changes -= changes.mean(1, keepdims=True)
    return changes


def _anew(
    samples: Samples, loss: Loss, x: Array, curvature: Curvature, job: Job, arguments: Any
) -> tuple[Any, ...]:
    with np.errstate(all="ignore"):  # a worker does not have the caller's setting
        return job(Chunk(samples, loss, samples.scores(x), curvature), *arguments)

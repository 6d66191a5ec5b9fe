"""The oracle for a linear model. It keeps the scores, so that a line search needs no pass."""

import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from finitesum.arrays import Array, dot
from finitesum.problems.data.dataset import Dataset, Samples, add_up
from finitesum.problems.losses import Loss
from finitesum.solvers.newton import gram
from finitesum.solvers.newton.centring import centring_of
from finitesum.solvers.newton.curvature import Curvature, ForEachClass, Products
from finitesum.solvers.newton.hessians import Hessians, Total
from finitesum.solvers.newton.oracle import Iterate, Oracle, Trial
from finitesum.stepping.region import Region

#: The passes that a matrix may cost, until conjugate gradients have proved dearer.
_AFFORDABLE = 30
#: The least number of coordinates that may join the working set at once.
_NEWCOMERS = 100
#: So few coordinates need no working set.
_ALL_UP_TO = 150


class Scored(NamedTuple):
    """A chunk at one point: its scores, the losses' slopes without weights, and their sum."""

    scores: Array
    slopes: Array
    total: float


class Linear(Oracle):
    """``mean(weights * loss(A @ x, b)) + x @ (ridge * x) / 2``."""

    is_trusted = True
    line_accuracy = 0.2

    def __init__(
        self, data: Dataset, loss: Loss, mu: float, region: Region | None, rng: np.random.Generator
    ) -> None:
        self._data, self._loss, self._mu, self._region, self._rng = data, loss, mu, region, rng
        (self.N, n), self._classes = data.matrix.shape, math.prod(loss.scores)
        self._ridge = np.repeat([2.0 * mu, 0], [n * self._classes, data.intercept * self._classes])
        is_free = (
            np.ones(self._ridge.size, bool)
            if region is None
            else region.is_unconstrained(self._ridge.size)
        )
        centring = centring_of(
            data.first_rows(), data.intercept, np.all(is_free.reshape(-1, self._classes), 1)
        )
        self._hessians = Hessians(data.matrix, loss, self._ridge, centring, rng)
        self._taken: Iterate | None = None  # where the last matrix was taken
        self._cost = 0.0  # of that matrix
        self._products = self._all_products = 0  # in the last solve, and in all
        self._preconditioner: Curvature | None = None
        self._wants_more_rows = False
        self._sizes, self._travelled = self._ridge, 0.0  # of the columns, and in their units
        self.damping = 1.0 if loss.has_straight_parts else 0.0

    def evaluate(self, x: Array) -> Iterate:
        self.passes, self._travelled = self.passes + 1, 0.0
        point, is_zero = self._turned(x), not x.any()

        def score(chunk: Samples) -> Scored:
            shape = (*self._loss.scores, len(chunk.targets))
            return self._scored(chunk, np.zeros(shape) if is_zero else chunk.rows.times(point))

        return self._iterate(x, self._map(score))

    def line(
        self, at: Iterate, d: Array, move: Callable[[float], Array]
    ) -> Callable[[float], Trial]:
        self.passes += 1
        changes, bent = self._map(lambda chunk: chunk.rows.times(self._turned(d))), self._ridge * d
        penalty, slope, bend = dot(at.x, self._ridge * at.x) / 2, dot(at.x, bent), dot(d, bent)

        def trial(t: float) -> Trial:
            def along(chunk: Samples, old: Scored, change: Array) -> tuple[Scored, float]:
                new = self._scored(chunk, old.scores + (change if t == 1 else t * change))
                return new, dot(chunk.weighted(new.slopes), change)

            kept, slopes = zip(*self._map(along, at.kept, changes), strict=True)
            f = sum(own.total for own in kept) / self.N + penalty + t * slope + t * t * bend / 2
            return Trial(
                t, f, sum(slopes) / self.N + slope + t * bend, lambda x: self._arrive(at, x, kept)
            )

        return trial

    def _arrive(self, before: Iterate, x: Array, kept: Iterable[Scored]) -> Iterate:
        """Complete a step. After a long detour, the kept scores have gathered too much rounding."""
        self._travelled += dot(self._sizes, np.abs(x - before.x))
        if self._travelled > 20 * dot(self._sizes, np.abs(x)):
            return self.evaluate(x)
        return self._iterate(x, kept)

    def _map(self, job: Callable[..., Any], *each: Iterable[Any]) -> list[Any]:
        """Return ``job(chunk, ...)`` for each chunk."""
        return list(map(job, self._data.chunks(), *each))

    def _turned(self, x: Array) -> Array:
        return x.reshape(-1, self._classes).T if self._loss.scores else x

    def _mean(self, sums: list[Array]) -> Array:
        return np.asarray(functools.reduce(np.add, sums).T.ravel() / self.N)

    def _scored(self, chunk: Samples, scores: Array) -> Scored:
        values, slopes = self._loss.value_and_slope(scores, chunk.targets)
        return Scored(scores, slopes, float(chunk.weighted(values).sum()))

    def _iterate(self, x: Array, kept: Iterable[Scored]) -> Iterate:
        sums = self._map(lambda chunk, own: chunk.rows.combined(chunk.weighted(own.slopes)), kept)
        pull = self._ridge * x
        f = sum(own.total for own in kept) / self.N + dot(x, pull) / 2
        return Iterate(x, f, self._mean(sums) + pull, kept)

    def _bend(self, chunk: Samples, own: Scored) -> Array:
        return np.asarray(self._loss.curvature(own.scores, own.slopes, chunk.targets, self.damping))

    def _total(self, at: Iterate) -> Total:
        curvatures = self._map(self._bend, at.kept)

        def total(job: Callable[..., tuple[Any, ...]], *arguments: Any) -> tuple[Any, ...]:
            pairs = zip(self._data.chunks(), curvatures, strict=True)
            return add_up(job(*pair, *arguments) for pair in pairs)

        return total

    def _in_advance(self, at: Iterate) -> Any:
        """Return the sums of a Hessian that came with the iterate, if any did."""
        return None

    def _takes_all(self, x: Array) -> bool:
        return self._region is None or x.size <= _ALL_UP_TO

    def curvature(
        self, at: Iterate, movable: Array | None, pull: Array, tolerance: float
    ) -> Curvature:
        hessians, total = self._hessians, self._total(at)
        working = self._working_set(at, movable, pull, total)
        size = at.x.size if working is None else int(np.count_nonzero(working))
        budget = max(_AFFORDABLE, self._products, self._all_products / 3) * (
            1 if movable is None else 3
        )
        if (cost := hessians.cost(size, self._classes)) <= budget:
            self._taken, self._cost, self._preconditioner = at, cost, None
            curvature = hessians.matrix(total, working, self._classes, at, self._in_advance(at))
        else:
            curvature = self._without_matrix(at, total, budget, tolerance)
        self._sizes = np.sqrt(curvature.diagonal)
        self.passes, hessians.passes = self.passes + hessians.passes, 0
        return curvature

    def _working_set(
        self, at: Iterate, movable: Array | None, pull: Array, total: Total
    ) -> Array | None:
        """Of many coordinates that could leave a bound or zero, take the most promising."""
        if movable is None or self._region is None or self._takes_all(at.x):
            return None
        low, high = self._region.smooth_box(pull, at.x)
        working = (low < at.x) & (at.x < high)
        waiting = np.flatnonzero(movable & ~working)
        room = max(_NEWCOMERS, int(np.count_nonzero(working)))
        if len(waiting) > room:
            gains = pull[waiting] ** 2 / self._hessians.sizes(total)[waiting]
            waiting = waiting[np.argpartition(-gains, room)[:room]]
        working[waiting] = True
        return working

    def _without_matrix(
        self, at: Iterate, total: Total, budget: float, tolerance: float
    ) -> Curvature:
        cost = self._hessians.cost(at.x.size // self._classes, 1)
        if self._classes == 1 or self._region is not None or cost > budget:
            self._preconditioner = self._hessians.diagonal(total)
        elif not isinstance(self._preconditioner, ForEachClass) or self._products > cost:
            shared = self._hessians.matrix(total, None, 1, at)
            self._preconditioner = ForEachClass(shared, self._classes)
        self._products = 0

        def product(d: Array) -> Array:
            self.passes += 1
            self._products += 1
            self._all_products += 1
            sums = total(gram.product_share, self._loss, self._turned(d))
            return np.asarray(self._mean(list(sums)) + self._ridge * d)

        return Products(product, self._preconditioner, tolerance)

    def is_outdated(self, at: Iterate, age: int, progress: float) -> bool:
        if self._preconditioner is not None or self.damping or self._wants_more_rows:
            return True
        is_slow = progress > 0.1 and age >= self._cost / 2
        return not self._loss.is_quadratic and (is_slow or self._cost < 0.3)

    def staleness(self, at: Iterate, tolerance: float) -> float:
        if self._loss.is_quadratic:
            return 1
        if self._taken is None or self._loss.has_straight_parts:
            return math.inf
        # The logarithm of the other losses' curvature moves no faster than the scores.
        pairs = zip(at.kept, self._taken.kept, strict=True)
        drift = max(float(np.abs(new.scores - old.scores).max()) for new, old in pairs)
        return math.exp(min(drift * min(self._classes, 2), 700))

    def adapt(self, t: float, age: int, progress: float) -> None:
        if self._loss.has_straight_parts and t > 0.9:
            self.damping /= 4
        elif self._loss.has_straight_parts and t < 0.3:
            self.damping = min(1, 4 * max(self.damping, 1e-6))
        is_poor = (age == 1 and t < 0.4) or (age >= 4 and progress > 0.3 and self._cost < age)
        self._wants_more_rows = is_poor and self.try_harder()

    def try_harder(self) -> bool:
        return self._hessians.try_harder()

    def guess(self) -> Array | None:
        data = self._data
        if not (isinstance(data, Dataset) and data.intercept):
            return None
        constant = self._loss.best_constant(float(np.average(data.targets, weights=data.weights)))
        if constant is None:
            return None
        x = np.append(np.zeros(self._ridge.size - 1), constant)
        if self._region is not None:
            self._region.clip(x)
        return x

    def smaller(self) -> "Linear | None":
        size = max(50 * self._ridge.size, self.N // 32, 2000)
        if (
            self._loss.is_quadratic
            or 8 * size > self.N
            or (idx := self._rough_sample(size)) is None
        ):
            return None
        subset = self._data.subset(idx)
        # A rare feature would fit the sample too well, so it gets the penalty of so few rows.
        return Linear(subset, self._loss, self._mu * self.N / size, self._region, self._rng)

    def _rough_sample(self, size: int) -> Array | None:
        return np.sort(self._rng.integers(self.N, size=size))

    def is_separated(self, at: Iterate) -> bool:
        if self._mu or not self._loss.is_of_classes:
            return False
        # One sample on the wrong side would by itself have a loss of log 2 or more.
        return at.f * self.N < 0.69 * self._data.least_weight()

"""Training with nothing to tune: whitened steps, of a size that finds itself, and their average."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy import matmul, multiply, sqrt, square

from finitesum.errors import Unsound
from finitesum.inputs.arrays import Array, Shape, norm, quiet
from finitesum.inputs.checks import whole
from finitesum.rules.base import BaseRule, StepSize, step_size
from finitesum.settings import setting

#: Gradients are taken at ``y = BETA average + (1 - BETA) z``. It acts as momentum.
BETA = 0.85
#: At each step V decays by the first number, and the covariances by the second. Once a run is long
#: they decay more slowly, so as to cover one part in FORGETTING of it.
RHO_V, RHO_C, FORGETTING = 0.95, 0.99, 10
#: The decay of the sums that give the distance.
FADE = 0.995
#: The first distance is this share of a typical entry of x, or else the second number.
FIRST_SHARE, LEAST_DISTANCE = 0.02, 1e-6
#: The distance only grows, but noise calls for steps that shrink. They do from about this step.
DECAY_FROM = 100
#: A covariance is given one gradient in so many. Its root is taken at steps 1, 2, 4 and so on,
#: and later after so many steps, or after this share of the run if that is more.
SAMPLE_EVERY, REFRESH_EVERY, REFRESH_SHARE = 8, 60, 0.3
#: Added to a covariance's eigenvalues, whose mean is 1. Below it they are mostly noise.
DAMPING = 0.003
#: An entry below this share of the gradient's typical one may be rounding, and is not magnified.
NEGLIGIBLE = 1e-8
#: Within this share of the distance, z counts as on its bound.
AT_BOUND = 1e-3
#: Elementwise work goes in blocks of so many bytes, which stay in the cache.
_BLOCK_BYTES = 128 * 1024
#: Beyond this, one eigendecomposition takes minutes.
_LONGEST_SIDE = 8192

NO_L1 = (
    "TuningFree takes no l1, since an average has no exact zeros. Use minimize, or weight_decay."
)


@dataclass(kw_only=True)
class TuningFree(BaseRule):
    """The rule of `train`, for a `Stepper`. It has no step size to choose, and needs no horizon.

    The stepper's x is y, where the next gradient g is wanted. Its ``average`` is the point to use.
    With z and the average both starting at x0, step k is::

        r = 0.995 r + d² g·(x0 - z)             the distance to go (Prodigy)
        S = 0.995 S + d² g
        H = L^(-1/2) G R^(-1/2)                 each matrix G of g is whitened (Shampoo)
        V = a running mean of (d H)²
        z -= alpha d / sqrt(1 + k/100) · d H / √V
        average = the mean of all z so far, with the weights k d²      (Schedule-Free)
        y = 0.85 average + 0.15 z
        d = max(d, r / sum(|S|))

    L and R are running covariances of G's columns and rows. An array of more than two axes is a
    matrix whose rows lie along its last axis.

    Parameters
    ----------
    alpha : float or callable, default 1.0
        A factor on the method's own step size, or a function of the step number k.
    max_side : int, default 128
        A longer side of a matrix is not whitened, and nor is a matrix with bounds. 0 turns the
        matrices off.
    clip_norm : float, optional
        Scale a gradient down to this Euclidean norm, over all parameters, if it is longer.
    weight_decay : float, array or dict, default 0
        Each step also moves z by ``-weight_decay * y`` times the step size. It is no part of f.

    References
    ----------
    Mishchenko and Defazio (2023), Prodigy: an expeditiously adaptive parameter-free learner.
    Gupta, Koren and Singer (2018), Shampoo: preconditioned stochastic tensor optimization.
    Dutilleul (1999), The MLE algorithm for the matrix normal distribution.
    Defazio and others (2024), The road less scheduled.

    Examples
    --------
    >>> import numpy as np
    >>> from finitesum import Stepper, TuningFree
    >>> x = np.zeros(2)
    >>> stepper = Stepper(x, TuningFree())
    >>> for _ in range(500):
    ...     stepper.step(x - [3, 5])
    >>> stepper.average.round(2)
    array([3., 5.])
    """

    title, call = "TuningFree", "train(problem, {})"

    alpha: StepSize = step_size(1.0)
    max_side: int = setting(128, whole(0, _LONGEST_SIDE))

    def state_names(self) -> tuple[str, ...]:
        return Trainer.ARRAYS


def _norm(v: Array) -> float:
    """Return the norm, with no copy in float64 unless float32's squares leave their range."""
    size = math.sqrt(quiet().run(v.dot, v))
    return size if 1e-15 < size < 1e15 else norm(v)


class Side:
    """The covariance C along one side of a matrix of gradients, and its inverse root P."""

    def __init__(self, length: int, dtype: np.dtype[Any]) -> None:
        self.C, self.P = np.zeros((length, length), dtype), np.eye(length, dtype=dtype)

    def refresh(self, samples: float) -> None:
        """Take the root anew. It is scaled so that whitening keeps a gradient's mean square."""
        C = self.C.astype(np.float64)
        # Few samples show correlations that are not there, so the diagonal is given more weight.
        C.flat[:: len(C) + 1] *= 1 + len(C) / samples
        if not (mean := C.trace() / len(C)):
            return
        try:
            values, vectors = np.linalg.eigh(C / mean)  # SciPy's would start a second thread pool
        except np.linalg.LinAlgError as error:
            raise Unsound(f"an eigendecomposition failed ({error})") from None
        roots = (values + DAMPING) ** -0.5
        roots *= math.sqrt(values.sum() / (values @ roots**2))
        self.P[...] = vectors * roots @ vectors.T


class Whitener:
    """One matrix G of the gradient, and its two sides. A side that is left alone is None."""

    def __init__(self, G: Array, max_side: int) -> None:
        self._G = G
        self.left, self.right = (Side(n, G.dtype) if n <= max_side else None for n in G.shape)

    def learn(self, keep: float) -> None:
        """Add G to each side's covariance, with the other side whitened."""
        G, left, right = self._G, self.left, self.right
        for side, other, M in (left, right, G), (right, left, G.T):
            if side:
                M = M @ other.P if other else M
                side.C *= keep
                side.C += M @ M.T

    def refresh(self, gradients: float) -> None:
        """Take the roots anew, from so many gradients."""
        for side, samples in zip((self.right, self.left), self._G.shape, strict=True):
            if side:
                side.refresh(gradients * samples)

    def whiten(self) -> None:
        """Replace G by H."""
        G, left, right = self._G, self.left, self.right
        if left and right:
            matmul(left.P @ G, right.P, G)
        elif side := left or right:
            G[...] = side.P @ G if left else G @ side.P


class Trainer:
    """The state of `TuningFree`, and its step on a flat y that holds arrays of these shapes.

    It keeps ``travel = x0 - z`` and ``lead = z - average``, so that y itself may be changed between
    steps. So that nothing overflows, g is divided by the largest norm so far, and each sum by the
    weight of its latest term.
    """

    #: The names in a file: of the arrays of y's size, and of the numbers.
    ARRAYS = "travel", "lead", "S", "V"
    NUMBERS = "d", "last_d", "unit", "sampled_unit", "r", "in_V", "in_C", "in_average", "refresh_at"

    def __init__(
        self,
        rule: TuningFree,
        y: Array,
        shapes: list[Shape],
        bounds: tuple[Array, Array] | None,
        decay: Array | None,
        g: Array,
    ) -> None:
        self._g, self._tiny = g, 1e6 * float(np.finfo(y.dtype).tiny)  # clear of the subnormals
        self._bounds = bounds and [np.broadcast_to(side, y.shape) for side in bounds]
        self._decay = None if decay is None else np.broadcast_to(decay.astype(y.dtype), y.shape)
        self.travel, self.lead, self.S, self.V = np.zeros((4, y.size), y.dtype)
        self.d = self.last_d = max(FIRST_SHARE * _norm(y) / math.sqrt(y.size), LEAST_DISTANCE)
        self.unit = self.sampled_unit = self.r = 0.0
        self.in_V = self.in_C = self.in_average = 0.0  # the total weight in each
        self.refresh_at = 1

        self.whiteners, start = [], 0
        for shape in shapes:
            own, start = slice(start, start + math.prod(shape)), start + math.prod(shape)
            lengths = [n for n in shape if n != 1]
            # Clipping a whitened step would settle on a wrong point.
            is_free = not any(np.isfinite(side[own]).any() for side in self._bounds or ())
            if len(lengths) > 1 and min(lengths) and is_free:
                self.whiteners.append(Whitener(g[own].reshape(-1, lengths[-1]), rule.max_side))

        size = math.ceil(y.size / math.ceil(y.nbytes / _BLOCK_BYTES))
        scratch, ones = np.ones((2, size), y.dtype)
        self._blocks: list[tuple[Any, ...]] = []
        for own in (slice(i, i + size) for i in range(0, y.size, size)):
            arrays = [array[own] for array in (g, self.travel, self.lead, self.S, self.V)]
            self._blocks.append((own, *arrays, scratch[: len(g[own])], ones[: len(g[own])]))

    def average(self, y: Array) -> Array:
        """Return the point to use, as a new array."""
        average = y - (1 - BETA) * self.lead
        return average.clip(*self._bounds, out=average) if self._bounds else average

    def step(self, k: int, alpha: float, y: Array, gradient: Array, clip_norm: float) -> None:
        """Take step k on y, in place. A gradient that is not finite changes nothing."""
        if not (size := _norm(gradient)) < math.inf:
            raise Unsound("a gradient holds NaN or infinity")
        shrinkage = clip_norm / size if size > clip_norm else 1.0
        d, unit = self.d, max(self.unit, shrinkage * size, self._tiny)
        d_ratio, unit_ratio, rho = self.last_d / d, self.unit / unit, max(RHO_V, 1 - FORGETTING / k)
        self.last_d, self.unit = d, unit

        self._find_distance(y, gradient, shrinkage / unit, FADE * d_ratio**2 * unit_ratio)
        self._whiten(k, max(rho, RHO_C))
        floor = (NEGLIGIBLE * shrinkage * size / unit) ** 2 / y.size + self._tiny
        self.in_V = rho * self.in_V + 1
        self.in_average += k * d * d
        rate = alpha * d / math.sqrt(1 + k / DECAY_FROM)
        self._move(y, rate, rho * (d_ratio * unit_ratio) ** 2, floor, k * d * d / self.in_average)

    def _find_distance(self, y: Array, gradient: Array, scale: float, keep: float) -> None:
        r, total = keep * self.r, 0.0
        for own, g, travel, lead, S, _, scratch, ones in self._blocks:
            multiply(gradient[own], scale, g)
            if self._bounds:  # a push against a bound says nothing of the distance
                lower, upper = (side[own] for side in self._bounds)
                z = y[own] + BETA * lead
                g *= np.where(g > 0, z - lower, upper - z) > AT_BOUND * self.d
            r += float(g.dot(travel))
            S *= keep
            S += g
            total += float(np.abs(S, scratch).dot(ones))  # quicker than sum()
        self.r, self.d = r, max(self.d, r / total if total else 0)

    def _whiten(self, k: int, rho: float) -> None:
        is_due = k >= self.refresh_at
        if is_due or k % SAMPLE_EVERY == 0:
            keep, change = rho**SAMPLE_EVERY, (self.sampled_unit / self.unit) ** 2
            self.in_C, self.sampled_unit = keep * self.in_C + 1, self.unit
            for whitener in self.whiteners:
                whitener.learn(keep * change)
        if is_due:
            self.refresh_at = k + min(k, max(REFRESH_EVERY, int(REFRESH_SHARE * k)))
            for whitener in self.whiteners:
                whitener.refresh(self.in_C)
        for whitener in self.whiteners:
            whitener.whiten()

    def _move(self, whole_y: Array, rate: float, keep: float, floor: float, c: float) -> None:
        """Move z by -u, and give it the share c of the average."""
        for own, u, travel, lead, _, V, scratch, _ in self._blocks:
            y = whole_y[own]

            # u = rate H / √V, where u holds H at first
            square(u, scratch)
            scratch += floor
            V *= keep
            V += scratch
            u /= sqrt(V, scratch)
            u *= rate * math.sqrt(self.in_V)
            if self._decay is not None:
                u += rate * self._decay[own] * y
            if self._bounds:
                lower, upper = (side[own] for side in self._bounds)
                z = y + BETA * lead
                u.clip(z - upper, z - lower, out=u)

            # z -= u, and then average += c (z - average). y follows both.
            travel += u
            lead -= u
            y -= multiply(u, 1 - BETA, u)
            y += multiply(lead, BETA * c, scratch)
            lead *= 1 - c
            if self._bounds:  # against rounding
                y.clip(lower, upper, out=y)

    def arrays(self) -> dict[str, Array]:
        """Return every array that later steps depend on, by its name in a file."""
        arrays = {name: getattr(self, name) for name in self.ARRAYS}
        sides = [side for w in self.whiteners for side in (w.left, w.right) if side]
        for i, side in enumerate(sides):
            arrays |= {f"side.{i}.C": side.C, f"side.{i}.P": side.P}
        return arrays

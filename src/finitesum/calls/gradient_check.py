"""Finding the usual slips in a hand-written gradient."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from finitesum.calls.posing import flat_start, is_problem, objective_of
from finitesum.inputs.arrays import Array, as_point, norm, precision
from finitesum.inputs.objective import RANDOM_FUN, Objective
from finitesum.inputs.sparse_gradient import as_dense
from finitesum.results.result import point_of

_DIRECTIONS = 5
_LARGEST_BATCH = 1000
#: Difference steps, relative to x. No single one suits both flat and sharply curved objectives.
_WIDTHS = (1e-5, 1e-3, 1e-7, 1e-2, 1e-8, 1e-9)


class GradientErrors(NamedTuple):
    """Relative errors: of `fun`'s gradient against differences, and of `pgfun` against `fun`."""

    fun: float
    pgfun: float


def check_gradient(x: Any, N: Any = None, pgfun: Any = None, fun: Any = None) -> GradientErrors:
    """Compare `fun`'s gradient with finite differences, and `pgfun` with `fun`.

    Call it as ``check_gradient(problem)``, which checks at its x0, as
    ``check_gradient(problem, x)``, or as ``check_gradient(x, N, pgfun, fun)``.

    Parameters
    ----------
    x : array_like or dict of arrays
        Where to check. A penalty has no gradient at zero, so an x of zeros is checked a short way
        downhill as well.
    N, pgfun, fun
        As for `adadelta`. If `fun` gives no gradient, `pgfun` is compared with the differences.

    Returns
    -------
    GradientErrors
        The relative errors, as a named tuple ``(fun, pgfun)``.

    Raises
    ------
    ValueError
        If a gradient is wrong. The message names the likely slip.

    Examples
    --------
    >>> from finitesum import LeastSquares, check_gradient
    >>> p = LeastSquares([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]], [1.0, 2.0, 2.0])
    >>> max(check_gradient(p)) < 1e-6
    True
    """
    if is_problem(x) != (pgfun is None):
        raise TypeError("call check_gradient(problem) or check_gradient(x, N, pgfun, fun)")
    if is_problem(x):
        x, given = x.x0 if N is None else N, objective_of(x)
    else:
        given = Objective.checked(N, pgfun, fun)
    given.require_fun("check_gradient")
    x, objective = flat_start(point_of(x), given, "x")
    point = as_point(x, "x")
    if objective.layout is not None:  # the differences need all of float64's digits
        objective = given.flattened(objective.layout.in_float64())
    errors, g = _check_at(objective, point)
    if not point.any() and g.any():
        downhill = np.asarray(-0.1 * g / np.abs(g).max(), point.dtype)
        if math.isfinite(objective.value(downhill)[0]):
            errors = GradientErrors(
                *map(max, errors, _check_at(objective, downhill)[0], strict=True)
            )
    return errors


def _check_at(objective: Objective, given: Array) -> tuple[GradientErrors, Array]:
    x = given.astype(np.float64)
    f, full = objective.value(x)
    full = None if full is None else full.copy()
    batches = _BatchMean(objective, x)
    g = batches.mean if full is None else full
    for name, value in ("fun", f), ("pgfun", batches.mean), ("fun", g):
        if not np.isfinite(value).all():
            raise ValueError(f"{name} returned NaN or infinity at x")
    if objective.is_random(x, f):
        raise ValueError(RANDOM_FUN)
    eps = precision(given, g, batches.sample)

    difference_error, slip = _against_differences(objective, x, f, g, eps, batches.size)
    if slip:
        name = "pgfun" if full is None else "fun's gradient"

        def error_within(part: slice) -> float:
            error, fault = _against_differences(objective, x, f, g, eps, batches.size, part)
            return error if fault else 0.0

        raise ValueError(
            f"{name} differs from finite differences of f by {difference_error:.1e}"
            f"{_culprits(objective, error_within)}: {slip}"
        )
    if full is None:
        return GradientErrors(math.nan, difference_error), g
    gap = batches.mean - g
    batch_error = norm(gap) / (max(norm(g), batches.size) or 1)
    if batch_error > eps**0.6:
        raise ValueError(
            f"pgfun over all samples differs from fun's gradient by {batch_error:.1e}"
            f"{_culprits(objective, lambda part: norm(gap[part]))}: {batches.slip(g, x)}"
        )
    return GradientErrors(difference_error, batch_error), g


def _culprits(objective: Objective, error_within: Callable[[slice], float]) -> str:
    """Name the arrays of named parameters that hold a good share of the error."""
    if (layout := objective.layout) is None:
        return ""
    errors = [error_within(place) for place in layout.places]
    pairs = zip(layout.leaves, errors, strict=True)
    names = [f"x{leaf.path}" for leaf, error in pairs if error > max(errors) / 1000]
    return f", in {', '.join(names)}" if names else ""


class _BatchMean:
    """`pgfun` over all samples, from several shuffled batches so that a misuse of idx shows."""

    def __init__(self, objective: Objective, x: Array) -> None:
        N = objective.N
        order = np.random.default_rng(0).permutation(N)
        self._count = max(min(N, 3), math.ceil(N / _LARGEST_BATCH))
        self.mean, self._plain_sum = np.zeros(x.shape), np.zeros(x.shape)
        self.size = 0.0  # a typical batch's norm, which does not vanish at a minimum
        self._N = N
        for idx in np.array_split(order, self._count):
            self.sample = as_dense(objective.pgfun(x.copy(), idx.copy()), x, "pgfun")
            self.mean += self.sample * (idx.size / N)
            self._plain_sum += self.sample
            self.size += norm(self.sample) / self._count

    def slip(self, g: Array, x: Array) -> str:
        """Name the likely reason why the mean is not g."""
        if self._count < self._N and norm(self._plain_sum / self._N - g) < 0.2 * norm(g):
            return "it looks like a sum over the batch, not a mean; divide by len(idx)"
        if norm(self._plain_sum - g) < 0.2 * norm(g) and self._count > 1:
            return "it looks like a sum divided by N, not a mean; divide by len(idx)"
        return _slip(self.mean, g, x, self._N)


def _against_differences(
    objective: Objective,
    x: Array,
    f: float,
    g: Array,
    eps: float,
    batch_norm: float,
    part: Any = ...,
) -> tuple[float, str | None]:
    """Return the least relative error over the widths, and the likely slip if none is small."""
    rng, reach = np.random.default_rng(0), np.zeros(x.shape)
    reach[part] = np.maximum(np.abs(x[part]), 1)
    directions = [rng.standard_normal(x.shape) * reach for _ in range(_DIRECTIONS)]
    claimed = np.array([np.vdot(g, d) for d in directions])

    def f_along(step: float) -> Array:
        return np.array([objective.value(np.asarray(x + step * d))[0] for d in directions])

    best = (math.inf, claimed)
    for width in _WIDTHS:
        ahead, behind = f_along(width), f_along(-width)
        if not (np.isfinite(ahead) & np.isfinite(behind)).all():
            continue
        slopes = (ahead - behind) / (2 * width)
        # At a minimum there is no slope to be relative to, only the batches' own slopes,
        # the curvature and the rounding of f.
        least = max(batch_norm, norm(ahead - 2 * f + behind) / width, 4 * eps**0.32 * abs(f))
        error = norm(claimed - slopes) / (max(norm(claimed), norm(slopes), least) or 1)
        if error < eps**0.35:
            return error, None
        best = min(best, (error, slopes), key=lambda pair: pair[0])
    along_x = np.array([np.vdot(x, d) for d in directions])
    return best[0], _slip(claimed, best[1], along_x, objective.N)


def _slip(found: Array, right: Array, x: Array, N: int) -> str:
    """Name the simplest change that explains most of the gap between two gradients."""
    gap = found - right

    def unexplained(by: Array) -> float:
        return norm(gap - by * (np.vdot(gap, by) / np.vdot(by, by))) if by.any() else math.inf

    factor = np.vdot(found, right) / np.vdot(right, right) if right.any() else math.nan
    if min(unexplained(right), unexplained(x)) > 0.5 * norm(gap):
        return "check the formula term by term, and that idx is used as zero-based samples"
    if abs(factor + 1) < 0.2 and unexplained(right) < 0.2 * norm(gap):
        return "the sign is wrong; return the gradient, not the descent direction"
    if unexplained(x) < unexplained(right):
        return "the gap is along x, so a penalty is missing or has the wrong weight on one side"
    if N > 1 and abs(abs(math.log(abs(factor) or 1)) - math.log(N)) < 0.1:
        return f"it is {factor:.3g} times the right value: one is a sum and the other a mean"
    return f"it is {factor:.3g} times the right value: look for a lost factor, or a sum for a mean"

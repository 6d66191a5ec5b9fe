"""The covariance of a linear model's coefficients, from sums over all its data."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.newton import sums
from finitesum.newton.hessian import Hessian
from finitesum.problems.linear_model import LinearModel

#: A coefficient is undetermined if it has this share in a direction that leaves f as it is.
_INVOLVED = 1e-5
#: The samples' influences are worked out so many numbers at a time.
_BLOCK_ENTRIES = 1 << 20


class Covariance(NamedTuple):
    """The matrix, a mask of the undetermined coefficients, and the residual degrees of freedom."""

    matrix: Array
    is_undetermined: Array
    freedom: float


def involved(null: Array, units: Array) -> Array:
    """Return a mask of the coordinates that take part in any of these columns' directions."""
    shares = np.abs(null) / units[:, None]
    return np.asarray((shares > _INVOLVED * shares.max(0)).any(1))


def of_model(p: LinearModel, x: Array, robust: bool) -> Covariance:
    """Return the inverse information, or the sandwich. x has its classes along the first axis."""
    loss, data, total = p.loss, p.data.in_float64(), p.total_weight
    at = sums.Sums(sums.Design(data, loss, 0), x, partial(loss.information, observed=robust))
    hessian = Hessian(at)
    is_free = np.ones(x.shape, bool)
    is_free[0] = not loss.scores  # the first class is the reference
    H, face = hessian.matrix(), is_free.ravel()
    factor = hessian.factor(H, face, exactly=True)
    inverse = factor.solve(np.eye(int(face.sum())))

    null, sizes = (
        np.zeros((len(inverse), 0)) if factor.null is None else factor.null,
        H.diagonal()[face],
    )
    is_undetermined = involved(null, np.where(sizes > 0, sizes, 1) ** -0.5)
    freedom = total - len(inverse) + null.shape[1]
    if robust:
        matrix = at.total(_influences, inverse)[0] / p.N
    elif loss.has_dispersion:
        if freedom <= 0:
            raise ValueError(
                f"summary needs more samples than the {total - freedom:g} coefficients, to "
                f"estimate the noise; got {total:g}. Weights count as frequencies."
            )
        matrix = inverse * (at.total(_pearson)[0] / p.N * total / freedom)
    else:
        matrix = inverse
    return Covariance(matrix / total, is_undetermined, freedom)


def _pearson(chunk: sums.Chunk) -> tuple[float]:
    """Return the sum of the squared residuals, each over its variance."""
    return (chunk.samples.weighted(chunk.slopes**2 / chunk.curvature).sum(),)


def _influences(chunk: sums.Chunk, inverse: Array) -> tuple[Array]:
    """Return the sum of ``v vᵀ``, where v is the inverse Hessian times a sample's gradient.

    Multiplying three matrices would lose the digits of almost collinear columns.
    """
    slopes, weights = chunk.slopes, chunk.samples.weights
    slopes = slopes[1:] if chunk.loss.scores else slopes[None]
    slopes = slopes if weights is None else slopes * np.sqrt(weights)
    (N, n), step = chunk.rows.array.shape, _BLOCK_ENTRIES // len(inverse)
    by_class, total = inverse.reshape(len(slopes), -1, len(inverse)), np.zeros(inverse.shape)
    for rows in (slice(start, start + step) for start in range(0, N, step)):
        table = chunk.rows.array[rows]
        v: Any = sum(
            own[rows, None] * (table @ part[:n] + part[n:].sum(0))  # the last is the intercept's
            for own, part in zip(slopes, by_class, strict=True)
        )
        total += v.T @ v
    return (total,)

"""A linear model's Hessian at one point, and what can stand in for it."""

import math
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array, Shape
from finitesum.newton import sums
from finitesum.newton.factor import Factor
from finitesum.stepping.region import Region

#: The weight of the intercepts when the shortest of several solutions is chosen: next to none.
_INTERCEPT_METRIC = 1e-6


class Design(NamedTuple):
    """What does not change during a fit. x is flat, with each class's coordinates together."""

    N: int
    shape: Shape  # of x for the data: the classes, if there are any, and then the columns
    ridge: Array  # each column's curvature from mu
    intercept: bool
    #: Softmax is blind to a shift of all classes. For each column: whether nothing else minds one.
    is_shift_free: Array | None


class Hessian:
    """The Hessian in some columns, or in all of them for None. `passes` counts its work.

    The shifts to which Softmax is blind get a curvature of their own, which no step then uses.
    """

    def __init__(self, design: Design, at: sums.Sums, columns: Array | None = None) -> None:
        self.design, self.at, self.columns, self.passes = design, at, columns, 0.0
        own: Any = slice(None) if columns is None else columns
        self._ridge = design.ridge[own]
        self._is_shift_free = None if design.is_shift_free is None else design.is_shift_free[own]
        self.shape = (*design.shape[:-1], len(self._ridge))
        self.size = math.prod(self.shape)
        self._moments: tuple[Array, float] | None = None

    def _mean(self, job: sums.Job, *arguments: Any) -> list[Any]:
        self.passes += 1
        return [part / self.design.N for part in self.at.total(job, self.columns, *arguments)]

    def moments(self) -> tuple[Array, float]:
        """Return the diagonal without the penalty, and the mean curvature of a row."""
        if self._moments is None:
            diagonal, mean = self._mean(sums.diagonal)
            self._moments = diagonal, mean
        return self._moments

    def diagonal(self, share: float = 1) -> Array:
        """Return the diagonal, with this share of the data's part."""
        return np.ravel(share * self.moments()[0] + self._ridge)

    @cached_property
    def _shift_curvature(self) -> Array:
        return np.asarray(self._is_shift_free * self.moments()[0].mean(0))

    def _penalty_times(self, v: Array) -> Array:
        if self._is_shift_free is None:
            return np.asarray(self._ridge * v)
        return np.asarray(self._ridge * v + self._shift_curvature * v.mean(-2, keepdims=True))

    def times(self, v: Array) -> Array:
        """Return ``H v``."""
        v = v.reshape(self.shape)
        (product,) = self._mean(sums.product, v)
        product += self._penalty_times(v)
        return np.ravel(product)

    def measure(self, V: Array) -> tuple[Array, Array]:
        """Return ``H V`` and ``Vᵀ H V``. The second is accurate even where it is tiny."""
        count = V.shape[1]
        directions = np.ascontiguousarray(V.T).reshape(count, *self.shape)
        products, gram = self._mean(sums.along, directions)
        pulls = self._penalty_times(directions).reshape(count, -1)
        return (products.reshape(count, -1) + pulls).T, gram + pulls @ V

    def matrix(self, share: float = 1, seed: int = 0, known: Any = None) -> Array:
        """Return the matrix from this share of the rows, or from the sums that are `known`."""
        H, mean = [
            part / self.design.N
            for part in known or self.at.total(sums.gram, self.columns, share, seed)
        ]
        self.passes += 0 if known else share
        if self._moments is None:
            self._moments = H.diagonal().reshape(self.shape).copy(), mean
        H.reshape(-1)[:: self.size + 1] += np.broadcast_to(self._ridge, self.shape).ravel()
        if self._is_shift_free is not None:
            classes, n = self.shape
            H.reshape(classes, n, classes, n)[:, range(n), :, range(n)] += (
                self._shift_curvature[:, None, None] / classes
            )
        return np.asarray(H)

    def factor(
        self, H: Array, face: Array | None, exactly: bool, null: Array | None = None
    ) -> Factor:
        """Factorise a matrix of this Hessian on a face. `exactly` needs one from all the rows."""
        metric = np.ones(self.shape)
        metric[..., -1] = _INTERCEPT_METRIC if self.design.intercept else 1
        if face is None:
            return Factor(H, self.measure if exactly else None, null, metric.ravel())

        def measure(V: Array) -> tuple[Array, Array]:
            HV, gram = self.measure(padded(V, face))
            return HV[face], gram

        return Factor(H[face][:, face], measure if exactly else None, None, metric.ravel()[face])

    def scales(self, H: Array | None, region: Region) -> tuple[Array, Array | None]:
        """Return the diagonal. With a free intercept, that of centred columns, and their means."""
        is_free = region.is_unconstrained(self.size).reshape(self.shape)[..., -1].all()
        if not (self.design.intercept and is_free):
            return self.diagonal() if H is None else H.diagonal(), None
        n = self.shape[-1]
        if H is None:
            diagonal, totals = self.diagonal(), self._mean(sums.column_sums)[0].reshape(-1, n)
        else:
            classes = range(self.size // n)
            diagonal, totals = H.diagonal(), H.reshape(len(classes), n, -1, n)[classes, -1, classes]
        means = totals / totals[:, -1:]
        means[:, -1] = 0
        # The floor is the rounding of that difference.
        return np.maximum(diagonal - (means * totals).ravel(), 1e-13 * diagonal), means


def padded(values: Array, face: Array) -> Array:
    """Return values for the coordinates of a mask, with zeros for all others."""
    whole = np.zeros((len(face), *values.shape[1:]))
    whole[face] = values
    return whole

"""A linear model's Hessian at one point."""

import math
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.newton.factor import Factor
from finitesum.newton.gram import gram
from finitesum.newton.sums import Chunk, Job, Sums, score_changes
from finitesum.stepping.region import Region

#: The weight of the intercepts when the shortest of several solutions is chosen: next to none.
_INTERCEPT_METRIC = 1e-6


class Hessian:
    """The Hessian in some columns, or in all of them for None. With k, it is that class's block."""

    def __init__(self, at: Sums, columns: Array | None = None, k: int | None = None) -> None:
        self.design, self.at, self.columns, self._k = at.design, at, columns, k
        own: Any = slice(None) if columns is None else columns
        self._ridge, free = at.design.ridge[own], at.design.is_shift_free
        self.is_shift_free = None if free is None or k is not None else free[own]
        self.shape = (*(at.design.shape[:-1] if k is None else ()), len(self._ridge))
        self.size = math.prod(self.shape)
        #: The diagonal without the penalty, and the mean curvature of a row, once they are known.
        self.known_moments: tuple[Array, float] | None = None

    def _mean(self, job: Job, *arguments: Any, passes: float = 1) -> list[Any]:
        parts = self.at.total(job, self.columns, self._k, *arguments, passes=passes)
        return [part / self.design.N for part in parts]

    def moments(self) -> tuple[Array, float]:
        """Return the diagonal without the penalty, and the mean curvature of a row."""
        if self.known_moments is None:
            diagonal, mean = self._mean(_diagonal)
            self.known_moments = diagonal, mean
        return self.known_moments

    def diagonal(self, share: float = 1) -> Array:
        """Return the diagonal, with this share of the data's part."""
        return np.ravel(share * self.moments()[0] + self._ridge)

    def _shift_curvature(self) -> Array:
        """Softmax is blind to a shift of all classes. This curvature keeps a matrix regular."""
        return np.asarray(self.moments()[0].mean(0) * np.asarray(self.is_shift_free))

    def times(self, v: Array) -> Array:
        """Return ``H v``."""
        v = v.reshape(self.shape)
        (product,) = self._mean(_product, v)
        product += self._ridge * v
        return np.ravel(product)

    def measure(self, V: Array) -> tuple[Array, Array]:
        """Return ``H V`` and ``Vᵀ H V`` for the matrix. The second is accurate even if tiny."""
        count = V.shape[1]
        directions = np.ascontiguousarray(V.T).reshape(count, *self.shape)
        products, inner = self._mean(_along, directions)
        pulls = self._ridge * directions
        if self.is_shift_free is not None:
            pulls += self._shift_curvature() * directions.mean(1, keepdims=True)
        return (products + pulls).reshape(count, -1).T, inner + pulls.reshape(count, -1) @ V

    def matrix(self, rows: float = math.inf, seed: int = 0, known: Any = None) -> Array:
        """Return the matrix from a sample of so many rows, or from the sums that are `known`."""
        share = rows / self.design.N
        if known:
            H, mean = (part / self.design.N for part in known)
        else:
            H, mean = self._mean(gram, share, seed, passes=min(share, 1))
        if self.known_moments is None:
            self.known_moments = H.diagonal().reshape(self.shape).copy(), mean
        H.reshape(-1)[:: self.size + 1] += np.broadcast_to(self._ridge, self.shape).ravel()
        if self.is_shift_free is not None:
            classes, n = self.shape
            shifts = self._shift_curvature()[:, None, None] / classes
            H.reshape(classes, n, classes, n)[:, range(n), :, range(n)] += shifts
        return np.asarray(H)

    def factor(
        self, H: Array, face: Array | None, exactly: bool, null: Array | None = None
    ) -> Factor:
        """Factorise one of its matrices on a face. `exactly` measures what is in doubt."""
        metric = np.ones(self.shape)
        metric[..., -1] = _INTERCEPT_METRIC if self.design.data.intercept else 1
        if face is None:
            return Factor(H, self.measure if exactly else None, null, metric.ravel())

        def measure(V: Array) -> tuple[Array, Array]:
            HV, inner = self.measure(padded(V, face))
            return HV[face], inner

        return Factor(H[face][:, face], measure if exactly else None, None, metric.ravel()[face])

    def scales(self, H: Array | None, region: Region) -> tuple[Array, Array | None]:
        """Return the diagonal. With a free intercept, that of centred columns, and their means."""
        is_free = region.is_unconstrained(self.size).reshape(self.shape)[..., -1].all()
        if not (self.design.data.intercept and is_free):
            return self.diagonal() if H is None else H.diagonal(), None
        n = self.shape[-1]
        if H is None:
            diagonal, totals = self.diagonal(), self._mean(_column_sums)[0].reshape(-1, n)
        else:
            classes = range(self.size // n)
            diagonal, totals = H.diagonal(), H.reshape(len(classes), n, -1, n)[classes, -1, classes]
        means = totals / totals[:, -1:]
        means[:, -1] = 0
        # The floor is the rounding of that difference.
        return np.maximum(diagonal - (means * totals).ravel(), 1e-13 * diagonal), means


def _product(chunk: Chunk, columns: Array | None, k: int | None, v: Array) -> tuple[Array]:
    rows = chunk.rows_in(columns)
    return (rows.combined(chunk.bend(k, rows.times(v))),)


def _along(chunk: Chunk, columns: Array | None, k: int | None, V: Array) -> tuple[Array, Array]:
    rows = chunk.rows_in(columns)
    changes = score_changes(rows, V)
    bent = chunk.bend(k, changes)
    return rows.combined(bent), changes.reshape(len(V), -1) @ bent.reshape(len(V), -1).T


def _diagonal(chunk: Chunk, columns: Array | None, k: int | None) -> tuple[Array, float]:
    return chunk.rows_in(columns).combined_squares(chunk.weights(k)), chunk.weights(k).sum()


def _column_sums(chunk: Chunk, columns: Array | None, k: int | None) -> tuple[Array]:
    return (chunk.rows_in(columns).combined(chunk.weights(k)),)


def padded(values: Array, face: Array) -> Array:
    """Return values for the coordinates of a mask, with zeros for all others."""
    whole = np.zeros((len(face), *values.shape[1:]))
    whole[face] = values
    return whole

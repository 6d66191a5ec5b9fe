"""Approximations of the Hessian H, each with its way to solve ``H d = g``."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import scipy

from finitesum.arrays import Array, dot

_EPS = float(np.finfo(np.float64).eps)
_MOST_PRODUCTS = 500


class Curvature(ABC):
    """`free` is a mask of the coordinates that may move, or None for all. The rest of d is zero."""

    diagonal: Array
    #: The coordinates that it knows of, as a mask, or None for all.
    covered: Array | None = None
    #: Returns ``H @ d`` for one d, or for one in each row. It is None unless that is cheap.
    times: Any = None
    #: Whether L-BFGS can improve it with the steps taken since.
    learns = True
    #: Whether ``g @ solve(g) / 2`` is a sound estimate of the gap to the minimum.
    is_sound = True

    @abstractmethod
    def solve(self, g: Array, free: Array | None) -> Array:
        """Return the d for which ``H d = g`` on the free coordinates."""

    def downhill(self, free: Array | None) -> Array | None:
        """Return a direction whose curvature is -1, if there is one."""
        return None


class Diagonal(Curvature):
    """One scale for each coordinate. L-BFGS finds the common factor."""

    is_sound = False

    def __init__(self, diagonal: Array) -> None:
        self.diagonal = diagonal
        self._inverse = 1 / np.where(diagonal > 0, diagonal, np.inf)

    def solve(self, g: Array, free: Array | None) -> Array:
        return np.asarray(g * self._inverse if free is None else g * self._inverse * free)


class Matrix(Curvature):
    """A positive semidefinite matrix, scaled to a unit diagonal and factored on demand."""

    def __init__(self, H: Array, covered: Array | None = None, rounding: float = 0.0) -> None:
        self.covered, self._H, self._rounding = covered, H, rounding  # that of f
        self._places = np.arange(len(H)) if covered is None else covered.nonzero()[0]
        self.diagonal = np.zeros(len(H) if covered is None else covered.size)
        self.diagonal[self._places] = own = np.abs(H.diagonal())
        self._scales = np.where(own > 0, own, self._missing_diagonal(own)) ** -0.5
        self._key: object = ()
        self._factored: Any = None

    def times(self, d: Array) -> Array:
        product = np.zeros(d.shape)
        product[..., self._places] = d[..., self._places] @ self._H
        return product

    def solve(self, g: Array, free: Array | None) -> Array:
        places, scales, factors = self._factors(free)
        d = np.zeros(g.size)
        if places.size:
            d[places] = scales * self._apply(factors, scales * g[places])
        return self._without_drift(g, d) if free is None and self._firmer is not None else d

    @cached_property
    def _firmer(self) -> Any:
        """For a singular matrix, the factor of one that holds the flat directions still."""
        if not self._rounding or self.least_pivot() > 1e-10:
            return None
        return self._factor(self._H * self._scales * self._scales[:, None], 1e-7)

    def _without_drift(self, g: Array, d: Array) -> Array:
        """Along collinear columns, d is magnified rounding. Leave that out if f does not care."""
        firm = self._scales * self._apply(self._firmer, self._scales * g)
        return firm if dot(g, d) <= 1.01 * dot(g, firm) + self._rounding else d

    def least_pivot(self) -> float:
        """Return the least share of a coordinate's curvature that the others do not explain."""
        return float(self._factors(None)[2].diagonal().min() ** 2)

    def _factors(self, free: Array | None) -> Any:
        kept = None if free is None else free[self._places]
        key = None if kept is None or kept.all() else kept.tobytes()
        if key != self._key:
            H, places, scales = self._H, self._places, self._scales
            if key is not None:
                H, places, scales = H[kept][:, kept], places[kept], scales[kept]
            scaled = H * scales
            scaled *= scales[:, None]
            self._key, self._factored = key, (places, scales, self._factor(scaled))
        return self._factored

    def _missing_diagonal(self, diagonal: Array) -> float:
        return np.inf  # an empty column stays where it is

    def _factor(self, H: Array, jitter: float = 0.0) -> Any:
        # Collinear columns are ordinary, so add just enough to outweigh the rounding.
        diagonal, jitter = np.einsum("ii->i", H), jitter or 4 * _EPS * (len(H) + 10)
        while True:
            diagonal[:] = 1 + jitter
            try:
                return np.linalg.cholesky(H).T  # NumPy's, since SciPy's threads would fight its own
            except np.linalg.LinAlgError:
                if jitter > 1:
                    return np.eye(len(H))
                jitter *= 100

    def _apply(self, upper: Any, g: Array) -> Any:
        solve = scipy.linalg.blas.dtrsv
        return solve(upper, solve(upper, g, trans=1))


class Spectrum(Matrix):
    """Any symmetric matrix, with its eigenvalues replaced by their sizes plus a damping."""

    def __init__(self, H: Array, damping: Callable[[], float]) -> None:
        super().__init__((H + H.T) / 2)
        self._damping = damping
        # Differences of a gradient are only as symmetric as they are right.
        self._noise = float(np.abs((H - H.T) * self._scales * self._scales[:, None]).max()) / 2

    def times(self, d: Array) -> Array:
        values, vectors = self._whole
        weights = (d / self._scales) @ vectors * self._sizes(values)
        return np.asarray(weights @ vectors.T / self._scales)

    def downhill(self, free: Array | None) -> Array | None:
        places, scales, (values, vectors) = self._factors(free)
        if not places.size or values[0] > -self._noise - 1e-13:
            return None
        d = np.zeros(self.diagonal.size)
        d[places] = scales * vectors[:, 0] / np.sqrt(-values[0])
        return d

    @cached_property
    def _whole(self) -> Any:
        return self._factors(None)[2]

    def _missing_diagonal(self, diagonal: Array) -> float:
        return float(np.median(diagonal[diagonal > 0])) if diagonal.any() else 1.0

    def _sizes(self, values: Array) -> Any:
        return np.abs(values) + (self._damping() + 4 * _EPS * (len(values) + 10))

    def _factor(self, H: Array, jitter: float = 0.0) -> Any:
        return np.linalg.eigh(H)

    def _apply(self, factors: Any, g: Array) -> Any:
        values, vectors = factors
        return vectors @ (g @ vectors / self._sizes(values))


class ForEachClass(Curvature):
    """One matrix that stands in for every class's block of the Hessian."""

    def __init__(self, shared: Curvature, classes: int) -> None:
        self._shared, self._classes = shared, classes
        self.diagonal = np.repeat(shared.diagonal, classes)

    def solve(self, g: Array, free: Array | None) -> Array:
        columns = g.reshape(-1, self._classes).T
        return np.column_stack([self._shared.solve(column, None) for column in columns]).ravel()


class Products(Curvature):
    """A Hessian known only by its products, and solved by preconditioned conjugate gradients."""

    learns = False

    def __init__(
        self, product: Callable[[Array], Array], preconditioner: Curvature, negligible: float
    ) -> None:
        self._product, self._preconditioner = product, preconditioner
        self.diagonal = preconditioner.diagonal
        self._negligible = negligible

    def solve(self, g: Array, free: Array | None) -> Array:
        """Stop early, but not while the gap found is so small that it would end the run.

        SciPy's `cg` can stop only on the plain residual, which depends on the coordinates' units.
        """
        d, residual = np.zeros(g.size), g.copy() if free is None else g * free
        along = self._preconditioner.solve(residual, free)
        first = size = dot(residual, along)
        gap = 0.0
        for count in range(1, _MOST_PRODUCTS):
            if not size > 0:
                break
            bent = self._product(along)
            if not (bend := dot(along, bent)) > 0:
                return d if count > 1 else along
            d += size / bend * along
            residual -= size / bend * bent
            gap += (gain := size * size / bend / 2)
            scaled = self._preconditioner.solve(residual, free)
            size, before = dot(residual, scaled), size
            # Nash's rule, and a smaller residual. Both are stricter for a proof.
            gain_share, size_share = (0.5, 0.1) if gap > self._negligible else (0.1, 1e-3)
            if count * gain <= gain_share * gap and size <= size_share * first:
                break
            along *= size / before
            along += scaled
        else:
            self.is_sound = False
        return d

"""Approximate inverses of a linear model's Hessian, on all coordinates or on a face of them."""

import math
from typing import Any

import numpy as np

from finitesum.data.dataset import Samples
from finitesum.inputs.arrays import Array
from finitesum.newton.factor import Factor
from finitesum.newton.hessian import Hessian, padded
from finitesum.newton.quadratic import Curvature, Linear
from finitesum.newton.separation import changes_scores

#: The diagonal is helped by a block of up to so many coordinates.
_MOST_IN_BLOCK = 200
#: On wide data many eigenvalues equal mu's, and scaling by the whole diagonal would spread them.
#: So the data's part of it is cut to this share (Hsia, Chiang and Lin, 2018).
_DATA_SHARE = 0.1


def is_same(a: Array | None, b: Array | None) -> bool:
    """Compare two faces, or two sets of columns. None stands for all."""
    return a is b or (a is not None and b is not None and np.array_equal(a, b))


class Matrix:
    """The Hessian at one point, from a sample of so many rows. It keeps its last factor."""

    def __init__(
        self, hessian: Hessian, rows: float = math.inf, seed: int = 0, known: Any = None
    ) -> None:
        self.H, self.hessian = hessian.matrix(rows, seed, known), hessian
        self.is_whole = rows == math.inf
        self._factor: Factor | None = None
        self._face: Array | None = None

    def inverse(self, face: Array | None, exactly: bool) -> tuple[Linear, Array | None]:
        """Return the inverse on a face, and the directions that it leaves out."""
        factor, hessian = self._factor, self.hessian
        if factor is None or not is_same(self._face, face) or (exactly and not factor.is_sound):
            factor = self._factor = hessian.factor(self.H, face, exactly, self._known_null())
            self._face = face
        if face is None:
            return factor.solve, factor.null
        null = None if factor.null is None else padded(factor.null, face)
        return lambda r: padded(factor.solve(r[face]), face), null

    def as_hessian(self, exactly: bool) -> Curvature:
        """Take the matrix for the Hessian of a model."""

        def solve(r: Array, face: Array) -> tuple[Array, Array | None]:
            inverse, null = self.inverse(face, exactly)
            return inverse(r), null

        return Curvature(self.H.dot, solve)

    def _known_null(self) -> Array | None:
        hessian = self.hessian
        return hessian.design.null.get(hessian.size) if hessian.columns is None else None

    def lost(self) -> Array:
        """Return what the last factor left out for lack of curvature, although it moves scores."""
        hessian, design, face = self.hessian, self.hessian.design, self._face
        lost, null = np.zeros((*hessian.shape[:-1], design.shape[-1])), None
        if self._factor and self._factor.null is not self._known_null():
            null = self._factor.null
        if null is not None:
            V = np.zeros((null.shape[1], *lost.shape))
            own = slice(None) if hessian.columns is None else hessian.columns
            V[..., own] = (null if face is None else padded(null, face)).T.reshape(
                -1, *hessian.shape
            )
            design.passes += 1
            lost += np.abs(V[changes_scores(design.data, V)]).sum(0)
            if face is None and hessian.columns is None and not lost.any():
                design.null[hessian.size] = null
        return lost


class ByClass:
    """Softmax's Hessian without the terms between classes, for a step that has no walls.

    Above all those terms cancel a shift of all classes, and centring does that too.
    """

    is_whole = False

    def __init__(self, hessian: Hessian, rows: float, seed: int) -> None:
        blocks = [Hessian(hessian.at, None, k) for k in range(hessian.shape[0])]
        self.hessian, self._matrices = hessian, [Matrix(block, rows, seed) for block in blocks]
        diagonals, means = zip(*(block.moments() for block in blocks), strict=True)
        hessian.known_moments = np.array(diagonals), sum(means)

    def inverse(self, face: Array | None, exactly: bool) -> tuple[Linear, None]:
        """Return the inverse."""
        inverses = [matrix.inverse(None, exactly)[0] for matrix in self._matrices]

        def solve(r: Array) -> Array:
            r = r.reshape(self.hessian.shape)
            z = np.array([f(own) for f, own in zip(inverses, r - r.mean(0), strict=True)])
            return np.ravel(z - z.mean(0))

        return solve, None

    def lost(self) -> Array:
        """Return what each class's matrix has lost."""
        return np.array([matrix.lost() for matrix in self._matrices])


class Diagonal:
    """The Hessian's diagonal, with an exact block for the few dense columns, such as years."""

    is_whole = False

    def __init__(self, hessian: Hessian, dense_columns: Array) -> None:
        self.hessian, self._block = hessian, None
        self._diagonal = hessian.diagonal(_DATA_SHARE)
        columns = np.arange(hessian.shape[-1]) if hessian.columns is None else hessian.columns
        is_dense = np.isin(columns, dense_columns)
        if is_dense.sum() > 1:
            self._block = Matrix(Hessian(hessian.at, columns[is_dense]))
            self._places = np.flatnonzero(np.broadcast_to(is_dense, hessian.shape))

    def inverse(self, face: Array | None, exactly: bool) -> tuple[Linear, None]:
        """Return the inverse on a face."""
        is_used = self._diagonal > 0 if face is None else face & (self._diagonal > 0)
        scale = np.where(is_used, 1 / self._diagonal, 0)
        if self._block is None or not is_used[self._places].any():
            return lambda r: r * scale, None
        block, _ = self._block.inverse(is_used[self._places], exactly=True)

        def solve(r: Array) -> Array:
            z = r * scale
            z[self._places] = block(r[self._places]) / _DATA_SHARE
            return z

        return solve, None

    def lost(self) -> Array:
        """Return zeros, since conjugate gradients still see what the block leaves out."""
        return np.zeros(self.hessian.design.shape)


def dense_columns(data: Any, classes: int) -> Array:
    """Return the columns for the block: the dense ones or, of too many, those with offsets."""
    (N, width), most = data.matrix.shape, max(_MOST_IN_BLOCK // classes, 1)
    counts, totals, squares = data.total(_column_moments)
    (dense,) = (counts > N / 2).nonzero()
    if len(dense) > most:
        offsets = totals[dense] ** 2 / (N * squares[dense])
        dense = dense[np.argsort(-offsets)[: min(most, np.count_nonzero(offsets > 0.9))]]
    return np.append(dense, np.arange(width, len(totals)))


def _column_moments(samples: Samples) -> tuple[Array, Array, Array]:
    rows, ones = samples.rows, np.ones(len(samples.targets))
    return rows.column_counts(), rows.combined(ones), rows.combined_squares(ones)

"""Approximate inverses of a linear model's Hessian, on all coordinates or on a face of them."""

from typing import Any

import numpy as np

from finitesum.data.dataset import Samples
from finitesum.inputs.arrays import Array
from finitesum.newton.factor import Factor
from finitesum.newton.hessian import Hessian, padded
from finitesum.newton.quadratic import Linear

#: The diagonal is helped by a block of up to so many coordinates.
_MOST_IN_BLOCK = 200
#: On wide data many eigenvalues equal mu's, and scaling by the whole diagonal would spread them.
#: So the data's part of it is cut to this share (Hsia, Chiang and Lin, 2018).
_DATA_SHARE = 0.1


def is_same(a: Array | None, b: Array | None) -> bool:
    """Compare two faces, or two sets of columns. None stands for all."""
    return a is b or (a is not None and b is not None and np.array_equal(a, b))


class Matrix:
    """The Hessian at one point, from a share of the rows. It keeps its last factor."""

    def __init__(self, hessian: Hessian, share: float, seed: int, known: Any) -> None:
        self.H, self.hessian = hessian.matrix(share, seed, known), hessian
        self.is_whole, self.times = share == 1, self.H.dot
        #: How far the scores have moved since.
        self.drift = 0.0
        #: Directions that are known to change no score, and whether to measure doubtful ones.
        self.known_null: Array | None = None
        self.refines = False
        self.factor: Factor | None = None
        self._face: Array | None = None
        #: The directions that the last factor leaves out.
        self.null: Array | None = None

    def inverse(self, face: Array | None) -> tuple[Linear, Array | None]:
        """Return the inverse on a face, and the directions that it leaves out."""
        factor, refines = self.factor, self.refines and self.is_whole
        if factor is None or not is_same(self._face, face) or (refines and not factor.is_sound):
            factor = self.factor = self.hessian.factor(self.H, face, refines, self.known_null)
            self._face = face
        self.null = (
            factor.null if face is None or factor.null is None else padded(factor.null, face)
        )
        return factor.solve if face is None else lambda r: padded(
            factor.solve(r[face]), face
        ), self.null

    def solve(self, r: Array, face: Array | None) -> tuple[Array, Array | None]:
        """Take the matrix for the Hessian."""
        inverse, null = self.inverse(face)
        return inverse(r), null


class Diagonal:
    """The Hessian's diagonal, with an exact block for the few dense columns, such as years."""

    def __init__(self, hessian: Hessian, dense_columns: Array) -> None:
        self._hessian, self._block = hessian, None
        self._diagonal = hessian.diagonal(_DATA_SHARE)
        columns = np.arange(hessian.shape[-1]) if hessian.columns is None else hessian.columns
        is_dense = np.isin(columns, dense_columns)
        if is_dense.sum() > 1:
            self._block = Matrix(Hessian(hessian.design, hessian.at, columns[is_dense]), 1, 0, None)
            self._block.refines = True
            self._places = np.flatnonzero(np.broadcast_to(is_dense, hessian.shape))

    def inverse(self, face: Array | None) -> tuple[Linear, None]:
        """Return the inverse on a face."""
        is_used = self._diagonal > 0 if face is None else face & (self._diagonal > 0)
        scale = np.where(is_used, 1 / self._diagonal, 0)
        if self._block is None or not is_used[self._places].any():
            return lambda r: r * scale, None
        block, _ = self._block.inverse(is_used[self._places])

        def solve(r: Array) -> Array:
            z = r * scale
            z[self._places] = block(r[self._places]) / _DATA_SHARE
            return z

        return solve, None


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

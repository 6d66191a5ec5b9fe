"""Which curvature a linear model gets, and from how many rows."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from finitesum.arrays import Array
from finitesum.problems.losses import Loss
from finitesum.solvers.newton import gram
from finitesum.solvers.newton.centring import Centred, Centring
from finitesum.solvers.newton.curvature import Curvature, Diagonal, Matrix
from finitesum.solvers.newton.oracle import MOST_MATRIX_ROWS, SAMPLES_PER_COORDINATE, Iterate

#: Adds up ``job(chunk, the loss's curvature at the chunk, *arguments)`` over the chunks.
Total = Callable[..., tuple[Any, ...]]

#: The size of matrix from which float32 is worth trying. It only guides the step.
_FLOAT32_FROM = 200
#: A share of the rows above 1 still leaves out those with next to no curvature, up to this.
_MOST_SHARE = 8


class Hessians:
    """Sampled matrices and exact diagonals of the mean loss's Hessian, plus the penalty's."""

    def __init__(
        self,
        matrix: Any,
        loss: Loss,
        ridge: Array,
        centring: Centring | None,
        rng: np.random.Generator,
    ) -> None:
        self._loss, self._ridge, self._centring, self._rng = loss, ridge, centring, rng
        self._N, self._classes = matrix.shape[0], math.prod(loss.scores)
        self._per_row = matrix.entries / self._N if matrix.is_sparse else None
        # Costs are in rough nanoseconds, as in `gram`: the entries, the losses and the calls.
        per_entry = (1.5 if matrix.is_sparse else 0.4) * (1 + self._classes) / 2
        self._pass_cost = per_entry * matrix.entries + 10 * self._N * self._classes + 1.5e5
        self._effort, self._share = 1.0, math.inf
        self._dtype: type = np.float32
        self._seeks_rare = matrix.is_sparse
        self._diagonal: Array | None = None  # of the centred data alone, as last seen
        self.passes = 0.0

    def cost(self, size: int, classes: int) -> float:
        """Return the cost in passes of a matrix over so many coordinates, of so many classes."""
        return math.inf if size > MOST_MATRIX_ROWS else self._plan(size, classes)[1]

    def try_harder(self) -> bool:
        """Sample more rows, or in more precision. Return False if there is no more to have."""
        self._seeks_rare |= self._effort > 2  # which costs dense data as much as two passes
        if self._share < math.inf:
            self._effort, self._share = 2 * self._effort, 2 * self._share
            self._share = self._share if self._share <= _MOST_SHARE else math.inf
            return True
        was_float32, self._dtype = self._dtype is np.float32, np.float64
        return was_float32

    def sizes(self, total: Total) -> Array:
        """Return some diagonal of the centred Hessian, perhaps an old one."""
        return self._data_diagonal(total, anew=False) + self._ridge

    def diagonal(self, total: Total) -> Curvature:
        """Return the exact diagonal."""
        diagonal = self._data_diagonal(total, anew=True) + self._ridge
        if self._centring is None:
            return Diagonal(diagonal)
        pivot, shift = self._centring
        diagonal += self._ridge[pivot * self._classes] * np.repeat(shift**2, self._classes)
        return Centred(Diagonal(diagonal), self._centring, self._classes)

    def recipe_in_advance(self, classes: int) -> tuple[gram.Recipe, int] | None:
        """Return the recipe of the next whole matrix, unless it needs a pass of its own first."""
        if self._seeks_rare and self._diagonal is None:
            return None
        return self._recipe(None, None, classes)

    def _places(self, working: Array | None, classes: int) -> Array:
        """Return the coordinates that a matrix covers."""
        size = self._ridge.size // self._classes * classes
        return np.arange(size) if working is None else working.nonzero()[0]

    def _recipe(self, total: Any, working: Array | None, classes: int) -> tuple[gram.Recipe, int]:
        """Return what the chunks need to know for their shares of the next matrix, and a seed."""
        columns, own_class = np.divmod(self._places(working, classes), classes)
        self._share = self._plan(len(columns), classes)[0]
        diagonal = None
        if self._seeks_rare and self._share < math.inf:
            diagonal = self._data_diagonal(total, anew=False).reshape(-1, self._classes).sum(1)
            diagonal *= np.bincount(columns, minlength=len(diagonal)) > 0
        recipe = gram.Recipe(
            share=self._share,
            diagonal=diagonal,
            columns=None if working is None and classes == 1 else columns,
            classes=own_class if classes > 1 else None,
            centring=self._centring,
            dtype=self._dtype if len(columns) >= _FLOAT32_FROM and classes == 1 else np.float64,
        )
        return recipe, int(self._rng.integers(2**63))

    def matrix(
        self, total: Total, working: Array | None, classes: int, at: Iterate, ready: Any = None
    ) -> Curvature:
        """Return the sampled Hessian on the working coordinates.

        With `classes` of 1 for a loss that has several, it is one matrix that stands in for the
        block of each class. `ready` is a recipe and its sums, if they have been taken already.
        """
        is_whole, places = classes == self._classes, self._places(working, classes)
        columns, own_class = np.divmod(places, classes)
        while True:
            if ready is None:
                recipe, seed = self._recipe(total, working, classes)
                ready = recipe, *total(gram.gram_share, self._loss, recipe, seed)
            (recipe, H, count), ready = ready, None
            self.passes += count / self._N
            H /= self._N * (1 if is_whole else self._classes - 1)
            self._allow_for_rounding(H, columns)
            own = H.diagonal().copy()
            if is_whole and recipe.share < math.inf and self._has_missed(total, at, places, own):
                self._seeks_rare = True
                self.try_harder()
                continue
            self._add_penalty(H, columns, own_class)
            matrix = Matrix(H, working, 1e-15 * abs(at.f) + 1e-300)
            if recipe.dtype is np.float64 or _suits_float32(matrix, own):
                break
            self._dtype = np.float64
        is_exact = recipe.share == math.inf and recipe.dtype is np.float64
        matrix.learns = not (is_exact and self._loss.is_quadratic)
        return Centred(matrix, self._centring, classes) if self._centring else matrix

    def _has_missed(self, total: Total, at: Iterate, places: Array, sampled: Array) -> bool:
        """Note a sample's diagonal, and say whether the sample lacks a feature that matters."""
        absent = places[(sampled == 0) & (at.g != self._ridge * at.x)[places]]
        if absent.size and self._data_diagonal(total, anew=True)[absent].any():
            return True
        if self._diagonal is not None:
            self._diagonal[places] = np.where(sampled > 0, sampled, self._diagonal[places])
        return False

    def _plan(self, size: int, classes: int) -> tuple[float, float]:
        """Return the share of the rows to sample for a matrix of this size, and its cost."""
        row_cost = gram.dense_row_cost(size) * (1 if classes == 1 else 2)
        if self._per_row is not None and classes == 1:
            row_cost = min(row_cost, gram.sparse_row_cost(self._per_row)) + 5 * self._per_row
        # More rows than the least are worth it while they cost a fraction of a pass.
        least = SAMPLES_PER_COORDINATE * size / math.sqrt(classes)
        count = self._effort * max(least, 0.6 * self._pass_cost / (row_cost + 20), 500)
        cost = min(count, self._N) * row_cost + 10 * size**2 + 0.015 * size**3
        most = 0.7 if self._loss.is_quadratic else _MOST_SHARE
        is_all = count > most * self._N or self._N * row_cost < 2e5
        return math.inf if is_all else count / self._N, cost / self._pass_cost

    def _data_diagonal(self, total: Total, anew: bool) -> Array:
        if anew or self._diagonal is None:
            self.passes += 1
            (sums,) = total(gram.diagonal_share, self._loss, self._centring)
            if self._centring is not None:
                sums *= sums > self._centring.noise(sums[..., [self._centring.pivot]]) ** 2
            self._diagonal = sums.T.ravel() / self._N
        return self._diagonal

    def _allow_for_rounding(self, H: Array, columns: Array) -> None:
        """Keep the gradient's rounding, which grows with a column's offset, from causing steps."""
        if self._centring is not None:
            diagonal = np.einsum("ii->i", H)
            noise = self._centring.noise(diagonal[columns == self._centring.pivot].max())[columns]
            is_constant = diagonal <= noise**2
            H[is_constant] = H[:, is_constant] = 0
            diagonal += noise * np.sqrt(diagonal)

    def _add_penalty(self, H: Array, columns: Array, classes: Array) -> None:
        ridge = self._ridge[:: self._classes]
        own = ridge[columns]
        if self._centring is not None and ridge[self._centring.pivot]:
            pivot, shift = self._centring
            own = own * (columns != pivot)
            share = (columns == pivot) - shift[columns]  # of each centred coordinate in the pivot's
            H += ridge[pivot] * np.outer(share, share) * (classes[:, None] == classes)
        np.einsum("ii->i", H)[:] += own


def _suits_float32(matrix: Matrix, diagonal: Array) -> bool:
    sizes = diagonal[diagonal != 0]
    return bool(np.all((sizes > 1e-25) & (sizes < 1e25))) and matrix.least_pivot() > 1e-5

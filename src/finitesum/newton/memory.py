"""L-BFGS: the inverse Hessian that the last steps imply (Nocedal, 1980)."""

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.newton.quadratic import Linear


class Memory:
    """Steps s and their changes y of the gradient, on top of a first guess of the inverse.

    The two loops of L-BFGS are taken as products with the inverse of the triangle of ``S Yᵀ``
    (Byrd, Nocedal and Schnabel, 1994), so a long memory costs no more calls of NumPy.
    """

    def __init__(self, size: int, length: int) -> None:
        self._S, self._Y = np.zeros((2, length, size))
        self._inverse, self._bends = np.zeros((length, length)), np.zeros(length)
        self._count = 0
        self._guess: Linear = np.copy
        #: The factor on the first guess. Unless that is a matrix, each step sets it anew.
        self.scale, self._rescales = 1.0, True

    def start_from(self, guess: Linear, is_matrix: bool) -> None:
        """Take another first guess. A matrix knows more than the steps so far."""
        self._guess, self.scale, self._rescales = guess, 1.0, not is_matrix
        if is_matrix:
            self.clear()

    def clear(self) -> None:
        """Forget the steps."""
        self._count = 0

    def add(self, s: Array, y: Array, rescales: bool = True) -> None:
        """Learn from a step, in place of the oldest, unless f does not curve upwards along it."""
        if not 0 < (bend := float(s @ y)) < np.inf:
            return
        i, self._count = self._count % len(self._S), self._count + 1
        used = slice(min(self._count, len(self._S)))
        self._S[i], self._Y[i], self._bends[i], inverse = s, y, bend, self._inverse[used, used]
        inverse[i] = inverse[:, i] = 0
        inverse[:, i] = inverse @ (self._S[used] @ y) / -bend
        inverse[i, i] = 1 / bend
        if self._rescales and rescales:
            if (size := float(y @ self._guess(y))) == np.inf:
                size, bend = float(y / bend @ self._guess(y)), 1.0
            self.scale = bend / size if 0 < size < np.inf else self.scale

    def solve(self, g: Array) -> Array:
        """Return the inverse Hessian times g."""
        used = slice(min(self._count, len(self._S)))
        S, Y, inverse = self._S[used], self._Y[used], self._inverse[used, used]
        u = inverse @ (S @ g)
        d = self._guess(g - u @ Y)
        d *= self.scale
        d += (self._bends[used] * u - Y @ d) @ inverse @ S
        return d

"""Problems of Moré, Garbow and Hillstrom (1981), Testing unconstrained optimization software."""
# ruff: noqa: B008

import numpy as np
from numpy import arange, array, cos, exp, sin, sqrt

import finitesum as fs


def from_residuals(residuals, x0):
    """Return the mean of half the squared residuals, with exact derivatives by complex steps."""

    def terms(x):
        jacobian = array([np.imag(residuals(x + 1e-100j * e)) * 1e100 for e in np.eye(len(x))])
        return array(residuals(x)), jacobian

    def pgfun(x, idx):
        r, jacobian = terms(x)
        return jacobian[:, idx] @ r[idx] / len(idx)

    def fun(x):
        r, jacobian = terms(x)
        return r @ r / 2 / len(r), jacobian @ r / len(r)

    x0 = array(x0, float)
    return fs.Problem(x0, len(residuals(x0)), pgfun, fun)


def _helix(x):
    turn = np.arctan(x[1] / x[0]) / 2 / np.pi + 0.5 * (x[0].real < 0)
    return [10 * (x[2] - 10 * turn), 10 * (sqrt(x[0] ** 2 + x[1] ** 2) - 1), x[2]]


def _bard(x, u=arange(1, 16)):
    y = array([14, 18, 22, 25, 29, 32, 35, 39, 37, 58, 73, 96, 134, 210, 439]) / 100
    return y - x[0] - u / ((16 - u) * x[1] + np.minimum(u, 16 - u) * x[2])


def _gulf(x, t=arange(1, 100) / 100):
    gap = 25 + (-50 * np.log(t)) ** (2 / 3) - x[1]
    return exp(-((gap * np.sign(gap.real)) ** x[2]) / x[0]) - t


def _wood(x):
    a, b, c, d = x
    valleys = [10 * (b - a * a), 1 - a, 90**0.5 * (d - c * c), 1 - c]
    return [*valleys, 10**0.5 * (b + d - 2), (b - d) / 10**0.5]


def _singular(x):
    a, b, c, d = x
    return [a + 10 * b, 5**0.5 * (c - d), (b - 2 * c) ** 2, 10**0.5 * (a - d) ** 2]


def _biggs(x, t=arange(1, 14) / 10):
    y = exp(-t) - 5 * exp(-10 * t) + 3 * exp(-4 * t)
    return x[2] * exp(-t * x[0]) - x[3] * exp(-t * x[1]) + x[5] * exp(-t * x[4]) - y


def _watson(x, t=arange(1, 30) / 29):
    powers = t[:, None] ** arange(len(x))
    slopes = powers[:, :-1] @ (arange(1, len(x)) * x[1:])
    return [*(slopes - (powers @ x) ** 2 - 1), x[0], x[1] - x[0] ** 2 - 1]


def _dimensioned(x):
    total = arange(1, len(x) + 1) @ (x - 1)
    return [*(x - 1), total, total**2]


def _neighbours(x):
    return np.append(0, x[:-1]), np.append(x[1:], 0)


T, FIFTHS, TEN = arange(1, 11) / 10, arange(1, 21) / 5, arange(1, 11)
#: The residuals, the standard start, and the sums of their squares at the known local minima.
PROBLEMS = {
    "Rosenbrock": (lambda x: [10 * (x[1] - x[0] ** 2), 1 - x[0]], [-1.2, 1], [0]),
    "Freudenstein-Roth": (
        lambda x: [
            x[0] - 13 + ((5 - x[1]) * x[1] - 2) * x[1],
            x[0] - 29 + ((x[1] + 1) * x[1] - 14) * x[1],
        ],
        [0.5, -2],
        [0, 48.9842],
    ),
    "Powell badly scaled": (lambda x: [1e4 * x[0] * x[1] - 1, exp(-x).sum() - 1.0001], [0, 1], [0]),
    "Brown badly scaled": (lambda x: [x[0] - 1e6, x[1] - 2e-6, x[0] * x[1] - 2], [1, 1], [0]),
    "Beale": (lambda x: [1.5, 2.25, 2.625] - x[0] * (1 - x[1] ** arange(1, 4)), [1, 1], [0]),
    "Jennrich-Sampson": (
        lambda x: 2 + 2 * TEN - exp(TEN * x[0]) - exp(TEN * x[1]),
        [0.3, 0.4],
        [124.362],
    ),
    "helical valley": (_helix, [-1, 0, 0], [0]),
    "Bard": (_bard, [1, 1, 1], [8.21487e-3]),
    "Gulf": (_gulf, [5, 2.5, 0.15], [0]),
    "Box": (
        lambda x: exp(-T * x[0]) - exp(-T * x[1]) - x[2] * (exp(-T) - exp(-TEN)),
        [0, 10, 20],
        [0],
    ),
    "Powell singular": (_singular, [3, -1, 0, 1], [0]),
    "Wood": (_wood, [-3, -1, -3, -1], [0]),
    "Brown-Dennis": (
        lambda x, t=FIFTHS: (x[0] + t * x[1] - exp(t)) ** 2 + (x[2] + x[3] * sin(t) - cos(t)) ** 2,
        [25, 5, -5, -1],
        [85822.2],
    ),
    "Biggs": (_biggs, [1, 2, 1, 1, 1, 1], [0, 5.65565e-3]),
    "Watson 6": (_watson, [0] * 6, [2.28767e-3]),
    "Watson 9": (_watson, [0] * 9, [1.39976e-6]),
    "penalty I": (lambda x: [*(1e-5**0.5 * (x - 1)), (x * x).sum() - 0.25], TEN, [7.08765e-5]),
    "variably dimensioned": (_dimensioned, 1 - T, [0]),
    "trigonometric": (
        lambda x: 10 - cos(x).sum() + TEN * (1 - cos(x)) - sin(x),
        [0.1] * 10,
        [0, 2.79506e-5],
    ),
    "Brown almost linear": (lambda x: [*(x[:-1] + x.sum() - 11), x.prod() - 1], [0.5] * 10, [0, 1]),
    "boundary value": (
        lambda x: 2 * x - sum(_neighbours(x)) + (x + TEN / 11 + 1) ** 3 / 242,
        TEN / 11 * (TEN / 11 - 1),
        [0],
    ),
    "Broyden tridiagonal": (
        lambda x: (3 - 2 * x) * x - [1, 2] @ array(_neighbours(x)) + 1,
        [-1] * 10,
        [0],
    ),
}

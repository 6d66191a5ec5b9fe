"""Logistic regression on synthetic data, with gradients written by hand."""

import numpy as np

from finitesum import AdaDeltaOptions, Problem, adadelta, check_gradient, minimize

rng = np.random.default_rng(0)
N, n, mu = 2000, 20, 1e-4
A = rng.standard_normal((N, n))
b = np.sign(A @ rng.standard_normal(n) + rng.standard_normal(N))


def pgfun(x, idx):
    """The mean gradient of the samples in idx, with the penalty's."""
    margins = b[idx] * (A[idx] @ x)
    slopes = -b[idx] * np.exp(-np.logaddexp(0, margins))  # -b / (1 + exp(margin)), safely
    return slopes @ A[idx] / len(idx) + 2 * mu * x


def fun(x):
    """The full objective and its gradient."""
    f = np.mean(np.logaddexp(0, -b * (A @ x))) + mu * x @ x
    return f, pgfun(x, np.arange(N))


print(check_gradient(rng.standard_normal(n), N, pgfun, fun))
x, out = adadelta(np.zeros(n), N, pgfun, fun, AdaDeltaOptions(epochs=20, rng=0))
exact = minimize(Problem(np.zeros(n), N, pgfun, fun))
print(f"AdaDelta ends {out.fun - exact.fun:.1e} above the minimum")
print(f"accuracy: {np.mean(np.sign(A @ x) == b):.1%}")

"""The linear models through each interface, on synthetic data of three sizes."""

import functools
import itertools

import numpy as np
import scipy.optimize
import scipy.sparse
from scipy.special import expit, log_softmax, softmax

import direct
import finitesum as fs
from finitesum.estimators import LinearClassifier, LinearRegressor
from harness import duration, finish, header, judged, race, row, solve

SIZES = {"tiny": (50, 3), "medium": (5000, 40), "large": (400_000, 40)}
quick = functools.partial(race, rounds=9, least=0.03)

# Each loss and its slope, as a user would write them.
PLAIN = {
    "Logistic": (lambda t, b: np.logaddexp(0, t) - b * t, lambda t, b: expit(t) - b),
    "Softmax": (
        lambda t, b: -log_softmax(t, 1)[np.arange(len(b)), b],
        lambda t, b: softmax(t, 1) - np.eye(3)[b],
    ),
    "Poisson": (lambda t, b: np.exp(t) - b * t, lambda t, b: np.exp(t) - b),
    "Huber": (lambda t, b: scipy.special.huber(1, t - b), lambda t, b: np.clip(t - b, -1, 1)),
}


def sample(kind, N, n):
    rng = np.random.default_rng(2)
    A = rng.standard_normal((N, n))
    noisy = A[:, 0] + rng.logistic(size=N)
    return A, noisy if kind == "Huber" else np.digitize(
        noisy, [0] if kind == "Logistic" else [-1, 1]
    )


def plain_problem(kind, A, b, p):
    loss, slope = PLAIN[kind]

    def pgfun(x, idx):
        return A[idx].T @ slope(A[idx] @ x, b[idx]) / len(idx) + 2 * p.mu * x

    def fun(x):
        t = A @ x
        return loss(t, b).mean() + p.mu * np.sum(x * x), A.T @ slope(t, b) / len(b) + 2 * p.mu * x

    return fs.Problem(p.x0, p.N, pgfun, fun)


def by_scipy(q):
    def flat(x):
        f, g = q.fun(x.reshape(q.x0.shape))
        return f, g.ravel()

    return scipy.optimize.minimize(flat, q.x0.ravel(), jac=True, method="L-BFGS-B", tol=1e-10)


def compare(kind, size):
    A, b = sample(kind, *SIZES[size])
    own = {"delta": 1} if kind == "Huber" else {}
    make, silent = functools.partial(getattr(fs, kind), A, b, **own), fs.Options(verbose=0)
    p = make()
    q = plain_problem(kind, A, b, p)
    np.testing.assert_allclose(fs.minimize(p, silent).fun, by_scipy(q).fun, rtol=1e-7)
    is_classifier = hasattr(p, "classes")
    estimator = LinearClassifier() if is_classifier else LinearRegressor(kind.lower(), **own)
    estimator.fit_intercept = False
    grid = [fs.AdaDeltaOptions(rho=rho, maxit=200, verbose=0) for rho in np.linspace(0.5, 0.9, 8)]
    steps = quick(
        {
            0: lambda: solve("adadelta", p, maxit=2000),
            1: lambda: q.fun(direct.run("adadelta", q, 2000)[0]),
        }
    )
    sweeps = race(
        {
            0: lambda: fs.sweep(p.x0, p.N, p.pgfun, p.fun, grid, True),
            1: lambda: [q.fun(direct.run("adadelta", q, 200)[0]) for _ in grid],
        },
        3,
    )
    fits = quick(
        {"ours": lambda: fs.minimize(make(), silent), "estimator": lambda: estimator.fit(A, b)}
    )
    others = race(
        {
            "ours": lambda: fs.minimize(make(), silent),
            "own": lambda: fs.minimize(q, silent),
            "scipy": lambda: by_scipy(q),
        },
        3,
        rest=0.1,
    )
    extra = fits["estimator"] - fits["ours"]
    row(
        kind,
        size,
        judged(f"{kind}, {size}, AdaDelta", steps[1] / steps[0], at_least=1),
        f"{sweeps[1] / sweeps[0]:.2f}x",
        duration(fits["ours"]),
        f"{others['scipy'] / others['ours']:.2f}x",
        f"{others['scipy'] / others['own']:.2f}x",
        judged(
            f"{kind}, {size}, estimator",
            1e3 * extra,
            at_most=max(2, 100 * fits["ours"]),
            form="{:.1f} ms",
        ),
    )


if __name__ == "__main__":
    columns = (
        "adadelta",
        "sweep of 8",
        "minimize",
        "over L-BFGS-B",
        "with own functions",
        "estimator adds",
    )
    header("Speed-ups over plain NumPy and SciPy", "problem", "size", *columns)
    for kind, size in itertools.product(PLAIN, SIZES):
        compare(kind, size)
    finish()

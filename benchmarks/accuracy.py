"""How close variance reduction gets, at equal passes over the data, beside SAGA and L-BFGS."""

import warnings

import numpy as np
import scipy.optimize
import scipy.sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression

import finitesum as fs
from harness import data_folder, duration, finish, header, judged, load, race, row, seconds, solve

# The most that the median f - f* may be after 30 epochs. None: a fifth of plain AdaDelta's.
TARGETS = {"a9a": 2e-5, "mushrooms": 1e-5, "heart_scale": 1e-5, "w8a": None, "breast cancer": None}


def lbfgs(p, **options):
    options = {"ftol": 0, "gtol": 1e-11} | options
    return scipy.optimize.minimize(p.fun, p.x0, jac=True, method="L-BFGS-B", options=options).x


def saga(A, b, epochs):
    # alpha = 2 mu N gives the same objective.
    model = LogisticRegression(
        alpha=0.02, solver="saga", fit_intercept=False, tol=0, max_iter=epochs, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(A, b).coef_[0]


class Case:
    """A problem with its minimum."""

    def __init__(self, A, b, problem=fs.Logistic):
        self.A = scipy.sparse.csr_array(
            (A.data, A.indices.astype("i4"), A.indptr.astype("i4")), A.shape
        )
        self.b, self.p = b, problem(A, b, 0.01 / len(b) * (problem is fs.Logistic))
        self.best = fs.minimize(self.p, fs.Options(verbose=0)).x

    def gap(self, x):
        return self.p.fun(x)[0] - self.p.fun(self.best)[0]

    def reduced(self, **fields):
        return solve("adadelta", self.p, **{"epochs": 30, "variance_reduction": True} | fields).x

    def median_gap(self, **fields):
        return np.median([self.gap(self.reduced(rng=seed, **fields)) for seed in range(5)])


def written(gap):
    return f"{gap:.1e}" if gap > 1e-14 else "< 1e-14"


def timed(case, fit, epochs):
    return f"{written(case.gap(fit(epochs)))} in {duration(seconds(lambda: fit(epochs)))}"


def targets(cases):
    header(
        "f - f* after 30 epochs, median of five seeds", "data", "plain", "reduced", "cost of a step"
    )
    for name, case in cases.items():
        plain = case.median_gap(variance_reduction=False)
        most = TARGETS.get(name, np.inf) or plain / 5
        times = race(
            {
                on: lambda on=on, case=case: case.reduced(epochs=5, variance_reduction=on)
                for on in (0, 1)
            }
        )
        gap = judged(name, case.median_gap(), at_most=most, form="{:.1e}")
        row(name, f"{plain:.1e}", gap, judged(f"{name}, cost", times[1] / times[0], at_most=2.2))


def peers(cases):
    budgets = 30, 90, 300
    header("f - f* and time", "data", "solver", *(f"{passes} passes" for passes in budgets))
    for name, case in cases.items():
        solvers = {
            "AdaDelta, reduced": lambda passes, case=case: case.reduced(epochs=passes // 3),
            "SAGA": lambda passes, case=case: saga(case.A, case.b, passes),
            "L-BFGS": lambda passes, case=case: lbfgs(case.p, maxfun=passes),
        }
        for solver, fit in solvers.items():
            row(name, solver, *(timed(case, fit, passes) for passes in budgets))


if __name__ == "__main__":
    folder = data_folder(__doc__)
    cases = {name: Case(*load(folder, name)) for name in TARGETS}
    squares = Case(*load(folder, "a9a"), fs.LeastSquares)
    targets(cases | {"a9a, least squares": squares})
    peers({name: cases[name] for name in ("a9a", "w8a", "mushrooms")})
    finish()

"""How close variance reduction gets, by epochs and by seconds, beside SAGA and L-BFGS."""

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
    # C = 1 / (2 mu N) gives the same objective.
    model = LogisticRegression(
        C=50, solver="saga", fit_intercept=False, tol=0, max_iter=epochs, random_state=0
    )
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        return model.fit(A, b).coef_[0]


class Case:
    """A problem with its minimum."""

    def __init__(self, A, b, problem=fs.Logistic):
        self.A = scipy.sparse.csr_array(
            (A.data, A.indices.astype("i4"), A.indptr.astype("i4")), A.shape
        )
        self.b, self.p = b, problem(A, b)
        self.best = lbfgs(self.p, maxcor=50)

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
    budgets = 10, 30, 100
    header("f - f* and time", "data", "solver", *(f"{epochs} epochs" for epochs in budgets))
    for name, case in cases.items():
        solvers = {
            "AdaDelta, reduced": lambda epochs, case=case: case.reduced(epochs=epochs),
            "the same, batch 100": lambda epochs, case=case: case.reduced(
                epochs=epochs, batchsize=100
            ),
            "SAGA": lambda epochs, case=case: saga(case.A, case.b, epochs),
            "L-BFGS": lambda epochs, case=case: lbfgs(case.p, maxfun=epochs),
            "the same, 10x the epochs": lambda epochs, case=case: lbfgs(case.p, maxfun=10 * epochs),
        }
        for solver, fit in solvers.items():
            row(name, solver, *(timed(case, fit, epochs) for epochs in budgets))


def remedies(cases):
    header(
        "What helps ill-conditioned data",
        "data",
        "condition",
        "epochs undone",
        "as is",
        "300 epochs",
        "batch 1",
        "batch 100",
        "thres 1e-4",
        "unit columns",
        "mu 100x",
    )
    for name, case in cases.items():
        A, p = case.A.toarray(), case.p
        curvatures = 0.25 / np.cosh(np.clip(A @ case.best / 2, -300, 300)) ** 2
        hessian = (A.T * curvatures) @ A / p.N + 2 * p.mu * np.eye(A.shape[1])
        changes = {}, {"epochs": 300}, {"batchsize": 1}, {"batchsize": 100}, {"thres": 1e-4}
        gaps = [case.gap(case.reduced(**change)) for change in changes]
        scaled = Case(scipy.sparse.csr_array(A / np.sqrt(np.mean(A**2, axis=0))), case.b)
        penalised = Case(case.A, case.b, lambda A, b: fs.Logistic(A, b, mu=1 / len(b)))
        gaps += [other.gap(other.reduced()) for other in (scaled, penalised)]
        fvec = solve("adadelta", p, epochs=30, variance_reduction=True).fvec
        undone = f"{np.sum(np.diff(fvec) == 0)} of 30"
        row(name, f"{np.linalg.cond(hessian):.0e}", undone, *(written(gap) for gap in gaps))


if __name__ == "__main__":
    folder = data_folder(__doc__)
    cases = {name: Case(*load(folder, name)) for name in TARGETS}
    squares = Case(*load(folder, "a9a"), fs.LeastSquares)
    targets(cases | {"a9a, least squares": squares})
    peers({name: cases[name] for name in ("a9a", "w8a", "mushrooms")})
    remedies({name: cases[name] for name in ("heart_scale", "w8a", "breast cancer")})
    finish()

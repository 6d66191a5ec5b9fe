"""Other libraries' fits of our objectives. Each takes a tolerance and returns x."""

import functools

import cyanure.estimators
import glum
import numpy as np
import scipy.optimize
import scipy.sparse
import skglm
from liblinear import liblinearutil
from sklearn import linear_model

MANY = 100_000  # iterations, so that only the tolerance stops a peer


def logistic(A, b, mu):
    """Return the fits of ``mean(log(1 + exp(-b * (A @ x)))) + mu * x @ x``."""
    N, n = A.shape
    C = 1 / (2 * mu * N)

    def by_sklearn(solver, tol):
        model = linear_model.LogisticRegression(
            alpha=1 / C, solver=solver, tol=tol, fit_intercept=False, max_iter=MANY, random_state=0
        )
        return model.fit(A, b).coef_[0]

    def by_glum(tol):
        model = glum.GeneralizedLinearRegressor(
            family="binomial",
            alpha=2 * mu,
            l1_ratio=0,
            fit_intercept=False,
            gradient_tol=tol,
            max_iter=MANY,
        )
        return model.fit(A, b > 0).coef_

    def by_cyanure(tol):
        model = cyanure.estimators.Classifier(
            loss="logistic",
            penalty="l2",
            lambda_1=2 * mu,
            fit_intercept=False,
            tol=tol,
            max_iter=MANY,
            verbose=False,
            n_threads=2,
            random_state=0,
        )
        model.fit(_as_matrix(A), b)
        return np.ravel(model.coef_)

    # The likeliest to be quick come first, and set the patience.
    fits = {"glum": by_glum, "newton-cholesky": functools.partial(by_sklearn, "newton-cholesky")}
    fits = (fits if n < 4000 else {}) | {"LIBLINEAR": _liblinear(A, b, 0, C), "Cyanure": by_cyanure}
    fits |= {
        s: functools.partial(by_sklearn, s) for s in ("lbfgs", "newton-cg", "liblinear", "saga")
    }
    return fits | {"LIBLINEAR, dual": _liblinear(A, b, 7, C)}


def _as_matrix(A):
    return scipy.sparse.csr_matrix(A) if scipy.sparse.issparse(A) else A


def _liblinear(A, b, solver, C):
    A = _as_matrix(A)

    def fit(tol):
        model = liblinearutil.train(b, A, f"-s {solver} -c {C!r} -e {tol} -q")
        w = np.ctypeslib.as_array(model.w, (model.nr_feature,)) * model.label[0]
        return np.pad(w, (0, A.shape[1] - len(w)))

    return fit


def lbfgsb(fun, x0):
    """Return SciPy's L-BFGS-B, stopped by either of its two tolerances."""

    def fit(name, tol):
        options = {"ftol": 0, "gtol": 0, "maxiter": MANY, "maxfun": MANY, name: tol}
        return scipy.optimize.minimize(fun, x0, jac=True, method="L-BFGS-B", options=options).x

    return {f"L-BFGS-B, {name}": functools.partial(fit, name) for name in ("ftol", "gtol")}


def least_squares(A, b, mu):
    """Return scikit-learn's fits with an intercept, which comes last."""

    def fit(make, tol):
        model = make(tol=tol).fit(A, b)
        return np.append(model.coef_, model.intercept_)

    ridge = functools.partial(linear_model.Ridge, alpha=2 * mu * len(b), max_iter=MANY)
    models = {"Ridge": ridge} | (
        {"LinearRegression": linear_model.LinearRegression} if mu == 0 else {}
    )
    return {name: functools.partial(fit, make) for name, make in models.items()}


def softmax(A, b, mu):
    """Return scikit-learn's multinomial fits with an intercept. The other peers have none."""

    def fit(solver, tol):
        model = linear_model.LogisticRegression(
            alpha=2 * mu * len(b), solver=solver, tol=tol, max_iter=MANY, random_state=0
        ).fit(A, b)
        return np.vstack([model.coef_.T, model.intercept_])

    solvers = ["lbfgs", "saga"]
    solvers = ["newton-cholesky"] * (A.shape[1] < 100) + ["newton-cg", *solvers]
    return {solver: functools.partial(fit, solver) for solver in solvers}


def _with_intercept(make, A, b):
    def fit(tol):
        model = make(tol).fit(A, b)
        return np.append(model.coef_, model.intercept_)

    return fit


def _by_skglm(datafit, solver):
    def make(tol):
        penalty = skglm.penalties.L1(1e-300)  # its solvers with an intercept need a proximal one
        return skglm.GeneralizedLinearEstimator(
            datafit, penalty, solver(tol=tol, max_iter=MANY, fit_intercept=True)
        )

    return make


def poisson(A, b):
    """Return the unpenalised fits with an intercept."""
    models = {
        solver: lambda tol, solver=solver: linear_model.PoissonRegressor(
            alpha=0, solver=solver, tol=tol, max_iter=MANY
        )
        for solver in ("lbfgs", "newton-cholesky")
    }
    models["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
        family="poisson", alpha=0, gradient_tol=tol, max_iter=MANY
    )
    models["skglm"] = _by_skglm(skglm.datafits.Poisson(), skglm.solvers.ProxNewton)
    return {name: _with_intercept(make, A, b) for name, make in models.items()}


def huber(A, b, delta):
    """Return skglm's fit. scikit-learn's HuberRegressor also fits a scale, which is another f."""
    make = _by_skglm(skglm.datafits.Huber(delta), skglm.solvers.AndersonCD)
    return {"skglm": _with_intercept(make, A, b)}


def l1_logistic(A, b, l1):
    """Return the fits of ``mean(log(1 + exp(-b * (A @ x)))) + l1 * sum(abs(x))``."""
    C, free = 1 / (l1 * len(b)), {"fit_intercept": False, "max_iter": MANY}
    models = {
        solver: lambda tol, solver=solver: linear_model.LogisticRegression(
            alpha=1 / C, l1_ratio=1, solver=solver, tol=tol, random_state=0, **free
        )
        for solver in ("liblinear", "saga")
    }
    models["skglm"] = lambda tol: skglm.SparseLogisticRegression(alpha=l1, tol=tol, **free)
    if A.shape[1] < 4000:
        models["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            family="binomial", alpha=l1, l1_ratio=1, gradient_tol=tol, **free
        )
    fits = {
        name: lambda tol, make=make: np.ravel(make(tol).fit(A, 1 * (b > 0)).coef_)
        for name, make in models.items()
    }
    return dict(reversed(fits.items())) | {"LIBLINEAR": _liblinear(A, b, 6, C)}


def lasso(A, b, l1):
    """Return the fits of the LASSO with an intercept."""
    models = {
        "Lasso": lambda tol: linear_model.Lasso(l1, tol=tol, max_iter=MANY),
        "skglm": lambda tol: skglm.Lasso(l1, tol=tol, max_iter=MANY),
    }
    if A.shape[1] < 4000:
        models["glum"] = lambda tol: glum.GeneralizedLinearRegressor(
            alpha=l1, l1_ratio=1, gradient_tol=tol, max_iter=MANY
        )
    if not scipy.sparse.issparse(A) and len(A) > A.shape[1]:
        models["Lasso, Gram"] = lambda tol: linear_model.Lasso(
            l1, tol=tol, max_iter=MANY, precompute=True
        )
    # The likeliest to be quick come first, and set the patience.
    return {name: _with_intercept(make, A, b) for name, make in reversed(models.items())}

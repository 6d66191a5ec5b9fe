"""`path` over 30 weights, beside the peers' paths, to 1e-7 of the first f at every weight."""

import functools
import importlib.util
import statistics
import warnings

import glum
import numpy as np
import scipy.sparse
import skglm
from sklearn import linear_model
from threadpoolctl import ThreadpoolController

import data
import finitesum as fs
from arrival import in_child, loosest
from harness import data_folder, duration, finish, header, judged, race, row
from peers import MANY


def by_glum(family, A, b, l1, tol):
    how = {"alpha_search": True, "alphas": l1, "l1_ratio": 1, "max_iter": MANY}
    model = glum.GeneralizedLinearRegressor(family=family, gradient_tol=tol, **how).fit(A, b)
    return np.column_stack([model.coef_path_, model.intercept_path_])


def by_lasso_path(A, b, l1, tol):
    means, more = np.ravel(A.mean(0)), {}
    if scipy.sparse.issparse(A):
        A, more = A.tocsc(), {"X_offset": means, "X_scale": np.ones(len(means))}
    else:
        A = np.subtract(A, means, order="F")
    x = linear_model.lasso_path(A, b - b.mean(), alphas=l1, tol=tol, max_iter=MANY, **more)[1].T
    return np.column_stack([x, b.mean() - x @ means])


def by_skglm(kind, A, b, l1, tol):
    A = scipy.sparse.csc_matrix(A) if scipy.sparse.issparse(A) else np.asfortranarray(A)
    model = kind(tol=tol, max_iter=MANY, warm_start=True)
    fits = (model.set_params(alpha=weight).fit(A, b) for weight in l1)
    return np.array([np.append(fit.coef_, fit.intercept_) for fit in fits])


def by_adelie(is_logistic, A, b, l1, tol):
    import adelie

    A = scipy.sparse.csc_matrix(A) if scipy.sparse.issparse(A) else np.asfortranarray(A)
    A = adelie.matrix.sparse(A) if scipy.sparse.issparse(A) else A
    glm = (adelie.glm.binomial if is_logistic else adelie.glm.gaussian)(b)
    how = {"tol": tol, "irls_tol": tol, "early_exit": False, "progress_bar": False}
    state = adelie.grpnet(A, glm, lmda_path=l1, **how)
    return np.column_stack([state.betas.toarray(), state.intercepts])


def compare(problem, A, b):
    """Yield our time, the fastest peer with its time, and adelie's."""
    p, is_logistic = problem(A, b, intercept=True), problem is fs.Logistic
    l1 = fs.path(p).l1

    def values(path):
        return np.array(
            [p.fun(x)[0] + w * abs(x[:-1]).sum() for w, x in zip(l1, path, strict=True)]
        )

    def ours():
        return fs.path(problem(A, b, intercept=True), l1).x

    least = values(ours())

    def has_arrived(path):
        gaps = (values(path) - least) / least[0]
        if gaps.min() < -1e-7:
            raise RuntimeError("a peer found a lower f than ours")
        return gaps.max() <= 1e-7

    kind = skglm.SparseLogisticRegression if is_logistic else skglm.Lasso
    peers = {} if is_logistic else {"lasso_path": functools.partial(by_lasso_path, A, b, l1)}
    if A.shape[1] < 4000:
        peers["glum"] = functools.partial(
            by_glum, "binomial" if is_logistic else "normal", A, b, l1
        )
    peers["skglm"] = functools.partial(by_skglm, kind, A, b, l1)
    by_skglm(kind, A, b, l1[:8], 1e-6)  # it compiles each part when that is first needed
    found, patience = {}, 8
    for name, fit in peers.items():
        if arrival := loosest(fit, has_arrived, patience):
            found[name], patience = arrival, min(patience, 0.5 + 1.5 * arrival[1])
    chosen = [min(found, key=lambda name: found[name][1])] if found else []
    # Importing adelie pins threads to cores, so it stays in its child, on one thread.
    adelie = functools.partial(by_adelie, is_logistic, A, b, l1)
    adelie = importlib.util.find_spec("adelie") and loosest(adelie, has_arrived, 3)
    jobs = {"ours": ours}
    for name in chosen:
        jobs[name, "threads"] = job = functools.partial(peers[name], found[name][0])
        jobs[name, "one"] = ThreadpoolController().wrap(limits=1)(job)
    times = race(jobs, rounds=3 if patience < 2 else 1, rest=0.1)
    yield (
        times["ours"],
        {name: min(times[name, "threads"], times[name, "one"]) for name in chosen},
        adelie and adelie[1],
    )


def cases(folder):
    tables = {"tall": data.tall(50_000), "wide": data.wide()}
    tables |= {name: data.two_classes(folder, name) for name in ("a9a", "short texts")}
    A, b = data.dense("ISLR", "Caravan", "Purchase")
    tables["Caravan"] = (A - A.mean(0)) / A.std(0), b == "Yes"
    for problem in fs.LeastSquares, fs.Logistic:
        for name, (A, b) in tables.items():
            yield problem, name, A, 1.0 * (b > 0 if problem is fs.Logistic else b)


def table(folder, names=None):
    warnings.simplefilter("ignore")
    gains = []
    header("Paths", "problem", "data", "ours", "fastest peer", "speed-up", "over adelie")
    for problem, name, A, b in cases(folder):
        if names and name not in names:
            continue
        ((ours, times, adelie),) = in_child(functools.partial(compare, problem, A, b), None)
        cells = "none arrives", ""
        for peer, time in times.items():
            gains.append(time / ours)
            cells = peer, judged(f"{problem.__name__}, {name}", gains[-1], at_least=0.7)
        row(
            problem.__name__,
            name,
            duration(ours),
            *cells,
            f"{adelie / ours:.2f}x" if adelie else "",
        )
    row(
        "geometric mean",
        "",
        "",
        "",
        judged("paths", statistics.geometric_mean(gains), at_least=2),
        "",
    )


if __name__ == "__main__":
    table(data_folder(__doc__))
    finish()

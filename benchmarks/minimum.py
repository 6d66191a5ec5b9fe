"""`minimize` beside the fastest peer on each problem."""

import argparse
import functools
from pathlib import Path

import numpy as np
from scipy.optimize import rosen, rosen_der

import data
import direct
import finitesum as fs
import peers
from arrival import table
from harness import finish

FSTAR = {
    "a9a": 0.32265521382052403,
    "w8a": 0.11191419357206796,
    "mushrooms": 0.0008875896461226695,
    "raw cancer": 0.072185399437,
    "flights": 0.484526709110,
    "fertility": 0.644825627026,
    "mnist": 0.254366980482,
    "tall": None,
    "ratings": 0.572957130493,
    "news20": 0.041356085194,
    "short texts": None,
    "wide": None,
    "easy": None,
}


def _logistic_case(name, A, b):
    make = functools.partial(fs.Logistic, A, b, 0.01 / len(b))
    return name, make, peers.logistic(A, b, 0.01 / len(b)), {"fstar": FSTAR.get(name)}


def logistic(folder, names=FSTAR):
    cases = (_logistic_case(name, *data.two_classes(folder, name)) for name in names)
    table("Logistic", cases, 3, 0.8)


def untuned(folder):
    def cases():
        for package, name, target in (
            ("ISLR", "Default", "default"),
            ("ISLR", "Caravan", "Purchase"),
            ("DAAG", "spam7", "yesno"),
            ("AER", "HealthInsurance", "insurance"),
            ("modeldata", "lending_club", "Class"),
            ("carData", "Arrests", "released"),
            ("MASS", "Pima.te", "type"),
        ):
            A, b = data.dense(package, name, target)
            signs = np.where(b == b[0], 1.0, -1.0)
            yield _logistic_case(name, np.column_stack([A, np.ones(len(A))]), signs)

    table("Logistic, on tables that played no part in tuning", cases())


def _rosenbrock(x):
    return rosen(x), rosen_der(x)


def own(folder):
    def cases():
        for name, fstar in FSTAR.items():
            q = direct.Logistic(*data.two_classes(folder, name))
            make = functools.partial(fs.Problem, q.x0, q.N, q.pgfun, q.fun)
            if name not in ("flights", "tall"):  # on which L-BFGS-B takes minutes
                yield name, make, peers.lbfgsb(q.fun, q.x0), {"fstar": fstar}
        for n in 100, 1000:
            x0 = np.resize([-1.2, 1], n)
            make = functools.partial(fs.Problem, x0, 1, lambda x, idx: rosen_der(x), _rosenbrock)
            yield f"Rosenbrock, {n}", make, peers.lbfgsb(_rosenbrock, x0), {}

    table("Problem, with plain NumPy functions", cases(), 2, 0.5)


def _regressions(folder):
    A, _ = data.tall()
    rng = np.random.default_rng(1)
    yield (
        "tall",
        A,
        A @ (rng.standard_normal(100) * (rng.random(100) < 0.3)) + rng.standard_normal(len(A)),
    )
    yield "flights", *data.flights()
    yield "a9a", *data.two_classes(folder, "a9a")


def squares(folder):
    def cases():
        for name, A, b in _regressions(folder):
            for mu in 0, 0.5 / len(b):
                make = functools.partial(fs.LeastSquares, A, b, mu, intercept=True)
                yield name + ", ridge" * (mu > 0), make, peers.least_squares(A, b, mu), {}

    table("LeastSquares", cases(), 1, 1)


def softmax(folder):
    def cases():
        for name in "raw digits", "raw wine", "easy", "mnist":
            A, b = data.easy(50_000, 20, 10) if name == "easy" else data.classes(folder, name)
            make = functools.partial(fs.Softmax, A, b, 0.01 / len(b), intercept=True)
            yield name, make, peers.softmax(A, b, 0.01 / len(b)), {}

    table("Softmax", cases(), 2, 0.8)


def regression(folder):
    def cases():
        repeated = "edlevel", "edlevel1"  # with these collinear columns no peer arrives
        for package, name, target, drop in (
            ("AER", "NMES1988", "visits", ()),
            ("COUNT", "rwm5yr", "docvis", repeated),
        ):
            A, b = data.dense(package, name, target, drop)
            make = functools.partial(fs.Poisson, A, b, intercept=True)
            yield f"Poisson, {name}", make, peers.poisson(A, b.astype(float)), {}
        for package, name, target, delta in (
            ("ggplot2", "diamonds", "price", 1000.0),
            ("AER", "CPS1988", "wage", 300.0),
        ):
            A, b = data.dense(package, name, target)
            make = functools.partial(fs.Huber, A, b, intercept=True, delta=delta)
            yield f"Huber, {name}", make, peers.huber(A, b.astype(float), delta), {}

    table("Poisson and Huber", cases(), 1.5, 0.8)


def l1(folder):
    def cases():
        for name in "a9a", "w8a", "ratings", "news20", "short texts", "wide":
            (A, b), weight = data.two_classes(folder, name), 0.02 if name == "wide" else 1e-4
            yield (
                name,
                functools.partial(fs.Logistic, A, b, 0),
                peers.l1_logistic(A, b, weight),
                {"l1": weight},
            )
        for name, A, b in [*_regressions(folder), ("wide", *data.wide())]:
            make = functools.partial(fs.LeastSquares, A, b, intercept=True)
            weight = (0.02 if name == "wide" else 1e-3) * b.std()
            yield f"LASSO, {name}", make, peers.lasso(A, b, weight), {"l1": weight}

    table("L1", cases(), 2, 0.8)


if __name__ == "__main__":
    parts = {
        part.__name__: part for part in (logistic, untuned, own, squares, softmax, regression, l1)
    }
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="a folder with a9a, w8a, mushrooms and news20.bz2")
    parser.add_argument("parts", nargs="*", default=list(parts), help=", ".join(parts))
    arguments = parser.parse_args()
    for part in arguments.parts:
        parts[part](arguments.data)
    finish()

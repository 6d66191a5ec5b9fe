"""Calls of `fun` on CUTEst's small unconstrained problems, beside L-BFGS-B with ftol=1e-15.

The problems are S2MPJ's translations (Gratton and Toint, 2024), which come with optiprofiler.
"""

import csv
import importlib
import importlib.util
import statistics
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import scipy.optimize

import finitesum as fs
from harness import finish, header, judged, row

FOLDER = Path(importlib.util.find_spec("optiprofiler").origin).parent / "problem_libs" / "s2mpj"
sys.path += [str(FOLDER / "src"), str(FOLDER / "src" / "python_problems")]
#: The translations are slow, so a problem may have so many coordinates and terms, and calls.
MOST_COORDINATES, MOST_TERMS, MOST_CALLS = 50, 100, 3000


class Spent(Exception):
    pass


def names():
    with (FOLDER / "probinfo_python.csv").open() as file:
        rows = [entry for entry in csv.DictReader(file) if entry["ptype"] == "u"]
    return [entry["problem_name"] for entry in rows if int(entry["dim"]) <= MOST_COORDINATES]


def ours(fun, x0):
    out = fs.minimize(fs.Problem(x0, 1, lambda x, idx: fun(x)[1], fun), fs.Options(verbose=0))
    return out.success, out.x, out.message


def lbfgsb(fun, x0):
    options = {"ftol": 1e-15, "gtol": 0, "maxfun": MOST_CALLS, "maxiter": MOST_CALLS}
    return (
        None,
        scipy.optimize.minimize(fun, x0, jac=True, method="L-BFGS-B", options=options).x,
        "",
    )


def trace(problem, method, x0=None):
    """Return f at each call, and what the method returned."""
    values = []

    def fun(x):
        if len(values) == MOST_CALLS:
            raise Spent
        f, g = problem.fgx(x[:, None])
        values.append(float(np.squeeze(f)))
        return values[-1], np.ravel(g)

    try:
        ending = method(fun, problem.x0.ravel().astype(float) if x0 is None else x0)
    except (Spent, ArithmeticError, ValueError) as error:
        ending = False, None, repr(error)
    return np.nan_to_num(values, nan=np.inf, posinf=np.inf), ending


def compare(name):
    """Return each side's calls to arrive and in all, and whether our success was true or false."""
    warnings.simplefilter("ignore")
    problem = getattr(importlib.import_module(name), name)()
    if len(getattr(problem, "objgrps", ())) > MOST_TERMS:
        return None
    (own, (success, x, _)), (peer, _) = trace(problem, ours), trace(problem, lbfgsb)
    least = min(own.min(), peer.min())
    goal = least + 1e-9 * (own[0] - least)
    is_false = False
    if success:  # then the peer must find nothing much lower from there
        further = trace(problem, lbfgsb, x)[0]
        is_false = further[0] - further.min() > 1e-7 * abs(further[0]) + 1e-15 * abs(own[0])
    counts = [(1 + np.argmax(f <= goal) if f.min() <= goal else None, len(f)) for f in (own, peer)]
    return *counts, success, is_false


if __name__ == "__main__":
    with ProcessPoolExecutor() as pool:
        found = [result for result in pool.map(compare, names()) if result]
    both = [(own, peer) for own, peer, *_ in found if own[0] and peer[0]]
    ratios = [statistics.geometric_mean(own[i] / peer[i] for own, peer in both) for i in (0, 1)]
    solved = [sum(result[i][0] is not None for result in found) for i in (0, 1)]
    columns = "we solve", "L-BFGS-B solves", "our successes", "false ones"
    header("CUTEst", "problems", *columns, "our calls over its, to arrive", "in all")
    row(
        len(found),
        judged("solved", solved[0], at_least=solved[1] + 1, form="{}"),
        solved[1],
        sum(result[2] for result in found),
        judged("false successes", sum(result[3] for result in found), at_most=0, form="{}"),
        judged("calls to arrive", ratios[0], at_most=1),
        judged("calls in all", ratios[1], at_most=1.4),
    )
    finish()

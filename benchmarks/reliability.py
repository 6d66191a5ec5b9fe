"""`minimize` on NIST's nonlinear regressions, and on the Moré-Garbow-Hillstrom set."""

import re
import sys
import warnings
from pathlib import Path

import numpy as np
import scipy.optimize
from numpy import exp

import finitesum as fs
from harness import data_folder, finish, header, judged, row

sys.path.append(str(Path(__file__).parents[1] / "tests"))
import mgh

MODELS = {
    "Bennett5": lambda b, x: b[0] * (b[1] + x) ** (-1 / b[2]),
    "BoxBOD": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Eckerle4": lambda b, x: b[0] / b[1] * exp(-0.5 * ((x - b[2]) / b[1]) ** 2),
    "Lanczos3": lambda b, x: b[::2] @ exp(-np.outer(b[1::2], x)),
    "MGH10": lambda b, x: b[0] * exp(b[1] / (x + b[2])),
    "Misra1a": lambda b, x: b[0] * (1 - exp(-b[1] * x)),
    "Thurber": lambda b, x: np.polyval(b[3::-1], x) / (1 + x * np.polyval(b[:3:-1], x)),
}


def nist(folder):
    """Yield each start's name, residuals and certified sum of squares."""
    for name, model in MODELS.items():
        text = (folder / "nist" / f"{name}.dat").read_text()
        starts = np.array(re.findall(r"b\d+ = +(\S+) +(\S+) ", text), float).T
        y, x = np.loadtxt(text.split("Data:")[-1].splitlines()[1:]).T
        least = float(re.search(r"Residual Sum of Squares: +(\S+)", text)[1])
        for i, start in enumerate(starts, 1):
            yield f"{name}, start {i}", (lambda b, m=model, x=x, y=y: m(b, x) - y, start, [least])


def is_local_minimum(residuals, x, squares):
    """Ask MINPACK's Levenberg-Marquardt whether it can do better from x."""
    found = scipy.optimize.least_squares(residuals, x, method="lm", x_scale="jac", ftol=1e-14)
    return 2 * found.cost >= squares * (1 - 1e-7) - 1e-20


def score(title, problems):
    solved = false = by_scipy = 0
    for name, (residuals, x0, minima) in problems.items():
        p = mgh.from_residuals(residuals, x0)

        def is_least(f, p=p, minima=minima):
            return np.isclose(2 * p.N * f, minima, rtol=1e-5, atol=1e-14).any()

        out = fs.minimize(p, fs.Options(verbose=0))
        solved += out.success and is_least(out.fun)
        false += out.success and not is_local_minimum(residuals, out.x, 2 * p.N * out.fun)
        by_scipy += is_least(scipy.optimize.minimize(p.fun, p.x0, jac=True, method="L-BFGS-B").fun)
        if not (out.success and is_least(out.fun)):
            print(f"{name}: {out.message}", file=sys.stderr)
    share = judged(title, solved / len(problems), at_least=0.9, form="{:.0%}")
    row(
        title,
        len(problems),
        solved,
        share,
        judged(f"{title}, false", false, at_most=0, form="{}"),
        by_scipy,
    )


def table(folder):
    warnings.simplefilter("ignore")
    header(
        "Default options", "set", "starts", "solved", "share", "false successes", "L-BFGS-B solves"
    )
    score("NIST", dict(nist(folder)))
    score("Moré-Garbow-Hillstrom", mgh.PROBLEMS)


if __name__ == "__main__":
    table(data_folder(__doc__))
    finish()

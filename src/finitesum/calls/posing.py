"""From what a call was given to what a run takes: a flat start, an objective and its options."""

import math
from collections.abc import Collection
from typing import Any

from finitesum.inputs.objective import Objective
from finitesum.inputs.structure import Layout, is_structure
from finitesum.options.shared import RunOptions
from finitesum.problems.linear_model import LinearModel
from finitesum.problems.problem import Problem
from finitesum.results.result import Result, record_of


def is_problem(candidate: object) -> bool:
    """Say whether this is a problem: one of ours, or any object with the same names."""
    return all(hasattr(candidate, name) for name in ("x0", "N", "pgfun"))


def objective_of(problem: Any) -> Objective:
    """Return what a problem says of f."""
    is_checked = isinstance(problem, LinearModel | Problem)
    make = Objective if is_checked else Objective.checked
    objective = make(problem.N, problem.pgfun, getattr(problem, "fun", None))
    is_model = isinstance(problem, LinearModel) and problem.is_plain()
    return objective._replace(
        hessian=getattr(problem, "hessian", None), model=problem if is_model else None
    )


def flat_start(x0: Any, objective: Objective, name: str = "x0") -> tuple[Any, Objective]:
    """Return x0 as an array or a run, and the objective as functions of that."""
    if isinstance(x0, Result):
        return x0, objective.flattened(record_of(x0).layout)
    if not is_structure(x0):
        return x0, objective
    layout = Layout.of(x0, name)
    return layout.flattened(x0, name), objective.flattened(layout)


def posed(problem: Any, x0: Any = None) -> tuple[Any, Objective]:
    """Return a problem's flat start, which `x0` replaces, and its objective."""
    objective = objective_of(problem)
    if isinstance(x0, Result) and (saved := record_of(x0).layout) and is_structure(problem.x0):
        # A file has only stand-ins for the user's named tuples.
        own = Layout.of(problem.x0, "x0")
        return x0, objective.flattened(own if own.leaves == saved.leaves else saved)
    if isinstance(problem, LinearModel) and not isinstance(x0, Result | None):
        x0 = problem.as_start(x0)
    return flat_start(problem.x0 if x0 is None else x0, objective)


def fitted_options(problem: Any, options: RunOptions, names: Collection[str]) -> RunOptions:
    """Let the problem say how a number for `l1` or a bound meets x, if it is among `names`."""
    if not (isinstance(problem, LinearModel) and problem.intercept):
        return options
    if "l1" in names:
        options.l1 = problem.spread(options.l1, 0.0)
    if "bounds" in names and isinstance(options.bounds, tuple) and len(options.bounds) == 2:
        options.bounds = tuple(
            map(problem.spread, options.bounds, (-math.inf, math.inf), strict=True)
        )
    return options.checked()

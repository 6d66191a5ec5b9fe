"""`sweep`: sorting runs into tasks, and gathering their results."""

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Sequence
from concurrent.futures import Executor, Future

from finitesum.failures import attach
from finitesum.methods import Start
from finitesum.running.labels import labels
from finitesum.running.objective import BatchGradient, FullObjective, Objective
from finitesum.running.options import MethodOptions, Options
from finitesum.running.reporting import say
from finitesum.running.result import Result, make_result
from finitesum.running.run import Run
from finitesum.running.sampling import draw_seed
from finitesum.running.starting import start_from
from finitesum.running.state import RunState, Status
from finitesum.settings import switch
from finitesum.sweeping.probe import can_stack
from finitesum.sweeping.stack import Stack, most_runs, stack_key


def sweep(
    x0: Start,
    N: int,
    pgfun: BatchGradient,
    fun: FullObjective,
    options: Iterable[Options],
    vectorized: bool = False,
    executor: Executor | None = None,
) -> list[Result]:
    """Run several methods or settings on one problem.

    Runs with the same `rng`, None included, see the same batches. A run that diverges gets
    ``Status.DIVERGED`` and ``fun = inf``. If one raises, or on Ctrl-C, the finished results are in
    the exception's ``results``.

    Parameters
    ----------
    x0, N, pgfun, fun
        As for `adadelta`.
    options : iterable of AdaDeltaOptions, SGDOptions, ...
        One per run. Its class chooses the method.
    vectorized : bool, default False
        Whether `pgfun` and `fun` also take K points as one array of shape ``(K, *x0.shape)``.
        Runs that differ only in their rule's numbers then advance together, which is much faster.
    executor : concurrent.futures.Executor, optional
        A process pool or Dask's ``client.get_executor()``. Each run or stack is one task.

    Returns
    -------
    list of Result
        One per options object, in order.

    Examples
    --------
    >>> from finitesum import LeastSquares, SGDOptions, sweep
    >>> p = LeastSquares([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]], [1.0, 2.0, 2.0])
    >>> grid = [SGDOptions(alpha=alpha, maxit=500, verbose=0) for alpha in (0.01, 100)]
    >>> [out.status.name for out in sweep(p.x0, p.N, p.pgfun, p.fun, grid, vectorized=True)]
    ['MAXIT', 'DIVERGED']
    """
    objective, runs = Objective.checked(N, pgfun, fun), _checked(options)
    seeds = {id(rng): draw_seed(rng) for rng in {id(o.rng): o.rng for o in runs}.values()}
    for o in runs:
        if len(runs) > 1:
            o.checkpoint = o.checkpoint  # branches of one run do not take over its file
    starts = [start_from(x0, objective, o, seeds[id(o.rng)]) for o in runs]
    stacking = switch("vectorized", vectorized) and bool(runs) and can_stack(objective, starts[0])
    tasks = _tasks(starts) if stacking else [[i] for i in range(len(runs))]

    names = labels(runs)
    results: dict[int, Result] = {}
    futures: list[Future[list[Result]]] = []
    try:
        if executor is not None:
            for task in tasks:
                futures.append(executor.submit(_perform, [starts[i] for i in task], objective))
        for t, task in enumerate(tasks):
            done = (
                futures[t].result() if futures else _perform([starts[i] for i in task], objective)
            )
            results.update(zip(task, done, strict=True))
            for i in task:
                if runs[i].verbose:
                    say(_summary(names[i].ljust(max(map(len, names))), results[i]))
    except BaseException as error:
        for task, future in zip(tasks, futures, strict=False):
            if not future.cancel() and future.done() and future.exception() is None:
                results.update(zip(task, future.result(), strict=True))
        cut_short = getattr(error, "unfinished", [error.result] if hasattr(error, "result") else [])
        note = (
            f"The {len(results)} finished runs are in this exception's .results, and the "
            f"{len(cut_short)} that it cut short are in .unfinished."
        )
        attach(error, note, results=[results[i] for i in sorted(results)], unfinished=cut_short)
        raise
    return [results[i] for i in range(len(runs))]


def _checked(options: Iterable[Options]) -> list[MethodOptions]:
    demand = "options must be a list such as [AdaDeltaOptions(...), AdamOptions(...)]"
    if not isinstance(options, Iterable):
        raise TypeError(f"{demand}; got {type(options).__name__}")
    runs, paths = [], set()
    for entry in options:
        if not isinstance(entry, MethodOptions):
            raise TypeError(f"{demand}, whose classes name the methods; got {type(entry).__name__}")
        runs.append(entry.checked())
        if entry.checkpoint is not None:
            if (path := os.path.realpath(entry.checkpoint)) in paths:
                raise ValueError(f"two runs have the checkpoint {path}; give each its own")
            paths.add(path)
    return runs


def _tasks(starts: Sequence[RunState]) -> list[list[int]]:
    """Sort the runs' numbers into stacks of even size, and single runs."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for i, start in enumerate(starts):
        groups[stack_key(start) or i].append(i)
    tasks = []
    for group in groups.values():
        size = math.ceil(len(group) / math.ceil(len(group) / most_runs(starts[group[0]])))
        tasks += [group[i : i + size] for i in range(0, len(group), size)]
    return tasks


def _perform(starts: Sequence[RunState], objective: Objective) -> list[Result]:
    if len(starts) == 1:
        results = [Run(starts[0], objective, tables=False).complete()]
    else:
        results = Stack(starts, objective).complete()
    return [_ranked_last(out) if out.status is Status.DIVERGED else out for out in results]


def _ranked_last(out: Result) -> Result:
    point = out._outcome.point._replace(f=math.inf)
    return make_result(out._state, out._outcome._replace(point=point))


def _summary(name: str, out: Result) -> str:
    return (
        f"{name}  f = {out.fun:<14.8g} gradient norm = {out.grad_norm:<9.2e} "
        f"{out.nit} steps  {out.status.name}"
    )

"""`sweep`: sorting runs into tasks, and gathering their results."""

import math
import os
from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from concurrent.futures import Executor, Future
from typing import Any

from finitesum.calls.posing import fitted_options, flat_start, is_problem, posed
from finitesum.calls.stack import Stack, most_runs, stack_key
from finitesum.calls.stack_check import can_stack
from finitesum.display.reporters import say
from finitesum.errors import attach
from finitesum.inputs.checks import switch
from finitesum.inputs.objective import Objective
from finitesum.options.labels import labels
from finitesum.options.shared import RunOptions
from finitesum.results.record import Record, Status
from finitesum.results.result import Result, make_result, record_of
from finitesum.running.run import Run
from finitesum.running.starting import start_from


def sweep(
    x0: Any,
    N: Any = None,
    pgfun: Any = None,
    fun: Any = None,
    options: Any = None,
    vectorized: bool = False,
    executor: Executor | None = None,
) -> list[Result]:
    """Run several methods or settings on one problem.

    Call it as ``sweep(problem, options)``, or as ``sweep(x0, N, pgfun, fun, options)``.
    Runs with the same `rng`, None included, see the same batches. A run that diverges gets
    ``Status.DIVERGED`` and ``fun = inf``. If one raises, or on Ctrl-C, the exception's ``results``
    lists the finished runs, and its ``unfinished`` those that were cut short.

    Parameters
    ----------
    x0, N, pgfun, fun
        As for `adadelta`.
    options : iterable of AdaDeltaOptions, NewtonOptions, ...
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
    >>> [out.status.name for out in sweep(p, grid, vectorized=True)]
    ['MAXIT', 'DIVERGED']
    """
    if is_problem(problem := x0) and pgfun is fun is None:
        runs = _checked(N if options is None else options)
        runs = [fitted_options(problem, o, o.named()) for o in runs]
        x0, objective = posed(problem)
    elif pgfun is None or is_problem(x0):
        raise TypeError(
            "call sweep(problem, options, vectorized=...) or sweep(x0, N, pgfun, fun, options)"
        )
    else:
        objective, runs = Objective.checked(N, pgfun, fun), _checked(options)
        x0, objective = flat_start(x0, objective)
    # One seed for each rng. The Newton method has its own way to draw one.
    sources = [(id(o.rng), type(o).draw_seed) for o in runs]
    seeds = {source: o.draw_seed() for source, o in dict(zip(sources, runs, strict=True)).items()}
    for o in runs:
        if len(runs) > 1:
            o.checkpoint = o.checkpoint  # branches of one run do not take over its file
    starts = [start_from(x0, objective, o, seeds[s]) for o, s in zip(runs, sources, strict=True)]
    first = next(filter(stack_key, starts), None) if switch("vectorized", vectorized) else None
    stacking = first is not None and objective.fun is not None and can_stack(objective, first)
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
            results.update(_labelled(task, done, starts))
            for i in task:
                if runs[i].verbose:
                    say(_summary(names[i].ljust(max(map(len, names))), results[i]))
    except BaseException as error:
        for task, future in zip(tasks, futures, strict=False):
            if not future.cancel() and future.done() and future.exception() is None:
                results.update(_labelled(task, future.result(), starts))
        cut_short = getattr(error, "unfinished", [error.result] if hasattr(error, "result") else [])
        note = (
            f"The {len(results)} finished runs are in this exception's .results, and the "
            f"{len(cut_short)} that it cut short are in .unfinished."
        )
        attach(error, note, results=[results[i] for i in sorted(results)], unfinished=cut_short)
        raise
    return [results[i] for i in range(len(runs))]


def _checked(options: Iterable[RunOptions]) -> list[RunOptions]:
    demand = "options must be a list such as [AdaDeltaOptions(...), AdamOptions(...)]"
    if not isinstance(options, Iterable):
        raise TypeError(f"{demand}; got {type(options).__name__}")
    runs, paths = [], set()
    for entry in options:
        if not isinstance(entry, RunOptions) or not hasattr(entry, "title"):
            raise TypeError(f"{demand}, whose classes name the methods; got {type(entry).__name__}")
        runs.append(entry.checked())
        if entry.checkpoint is not None:
            if (path := os.path.realpath(entry.checkpoint)) in paths:
                raise ValueError(f"two runs have the checkpoint {path}; give each its own")
            paths.add(path)
    return runs


def _tasks(starts: Sequence[Record]) -> list[list[int]]:
    """Sort the runs' numbers into stacks of even size, and single runs."""
    groups: defaultdict[Hashable, list[int]] = defaultdict(list)
    for i, start in enumerate(starts):
        groups[stack_key(start) or i].append(i)
    tasks = []
    for group in groups.values():
        size = math.ceil(len(group) / math.ceil(len(group) / most_runs(starts[group[0]])))
        tasks += [group[i : i + size] for i in range(0, len(group), size)]
    return tasks


def _perform(starts: Sequence[Record], objective: Objective) -> list[Result]:
    if len(starts) == 1:
        return [Run(starts[0], objective, tables=False).complete()]
    return Stack(starts, objective).complete()


def _labelled(
    task: list[int], done: list[Result], starts: list[Record]
) -> Iterator[tuple[int, Result]]:
    """Yield each result with its number, and with the functions that may not have travelled."""
    for i, record in zip(task, map(record_of, done), strict=True):
        if record.status is Status.DIVERGED:  # it ranks last
            record = record._replace(end=record.reported._replace(f=math.inf), chosen=None)
        yield i, make_result(record._replace(options=starts[i].options))


def _summary(name: str, out: Result) -> str:
    return (
        f"{name}  f = {out.fun:<14.8g} gradient norm = {out.grad_norm:<9.2e} "
        f"{out.nit} steps  {out.status.name}"
    )

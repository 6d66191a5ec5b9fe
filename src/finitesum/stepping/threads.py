"""Helper threads, shared by all steppers and started on first use.

A ThreadPoolExecutor's futures cost several more hand-overs of the GIL, which makes a step on 1e5
parameters over 10% slower. These helpers are daemons, so they never hold up Python's exit.
"""

import contextlib
import contextvars
import functools
import itertools
import os
import queue
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any

Job = Callable[[], None]


def default_threads() -> int:
    """Follow OMP_NUM_THREADS, else count the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    return os.process_cpu_count() or 1


class _Task:
    """A job for whichever thread comes first, so that the caller never waits for a busy helper."""

    def __init__(self, job: Job) -> None:
        # The context carries the caller's np.errstate.
        self._job: Job | None = functools.partial(contextvars.copy_context().run, job)
        self._running = threading.Lock()
        self.error: BaseException | None = None

    def run(self) -> None:
        """Do the job if no thread has; either way it is over on return."""
        with self._running:
            job, self._job = self._job, None
            try:
                if job is not None:
                    job()
            except BaseException as error:
                self.error = error

    def cancel(self) -> None:
        """Cancel the job, or wait for it if it has begun."""
        with self._running:
            self._job = None


class _Pool:
    def __init__(self) -> None:
        self.tasks: queue.SimpleQueue[_Task] = queue.SimpleQueue()
        self._count = 0

    def grow_to(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # where no thread can start, the caller does all
            while self._count < count:
                threading.Thread(target=self._work, name="finitesum", daemon=True).start()
                self._count += 1

    def _work(self) -> None:
        while True:
            self.tasks.get().run()


_pool = functools.cache(_Pool)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)  # threads do not survive a fork


def run_together(jobs: Sequence[Job]) -> None:
    """Run the first job here and the others on helpers. None is still running on return."""
    pool, tasks = _pool(), [_Task(job) for job in jobs[1:]]
    pool.grow_to(len(tasks))
    try:
        for task in tasks:
            pool.tasks.put(task)
        jobs[0]()
        for task in tasks:
            task.run()
            if task.error is not None:
                raise task.error
    except BaseException:
        for task in tasks:
            task.cancel()
        raise


def in_turns(jobs: Iterable[Callable[[], Any]]) -> Iterator[Any]:
    """Yield the jobs' results in order, running as many at a time as there are threads."""
    waiting, count = iter(jobs), default_threads()
    while turn := list(itertools.islice(waiting, count)):
        results: list[Any] = [None] * len(turn)

        def keep(i: int, turn: Any = turn, results: Any = results) -> None:
            results[i] = turn[i]()

        run_together([functools.partial(keep, i) for i in range(len(turn))])
        yield from results

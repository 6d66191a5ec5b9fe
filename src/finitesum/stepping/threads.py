"""Helper threads, shared by all steppers and started on first use.

A ThreadPoolExecutor's futures cost several more hand-overs of the GIL, which makes a step on 1e5
parameters a quarter slower. These helpers are daemons, so they never hold up Python's exit.
"""

import contextlib
import contextvars
import functools
import os
import queue
import threading
from collections.abc import Callable, Sequence

Job = Callable[[], None]


def default_threads() -> int:
    """Follow OMP_NUM_THREADS, else count the cores that this process may use."""
    asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
    if asked.isdecimal() and int(asked) > 0:
        return int(asked)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


class _Offer:
    """A job for whichever thread comes first, so that the caller never waits for a busy helper."""

    def __init__(self, job: Job) -> None:
        # The context carries the caller's np.errstate.
        self._job: Job | None = functools.partial(contextvars.copy_context().run, job)
        self._running = threading.Lock()
        self.error: BaseException | None = None

    def take(self) -> None:
        """Do the job if no thread has; either way it is over on return."""
        with self._running:
            job, self._job = self._job, None
            try:
                if job is not None:
                    job()
            except BaseException as error:
                self.error = error

    def withdraw(self) -> None:
        """Cancel the job, or wait for it if it has begun."""
        with self._running:
            self._job = None


class _Helpers:
    def __init__(self) -> None:
        self.offers: queue.SimpleQueue[_Offer] = queue.SimpleQueue()
        self._count = 0

    def hire(self, count: int) -> None:
        with contextlib.suppress(RuntimeError):  # where no thread can start, the caller does all
            while self._count < count:
                threading.Thread(target=self._serve, name="finitesum", daemon=True).start()
                self._count += 1

    def _serve(self) -> None:
        while True:
            self.offers.get().take()


_helpers = functools.cache(_Helpers)
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_helpers.cache_clear)  # threads do not survive a fork


def run_together(jobs: Sequence[Job]) -> None:
    """Run the first job here and the others on helpers. None is still running on return."""
    helpers, offers = _helpers(), [_Offer(job) for job in jobs[1:]]
    helpers.hire(len(offers))
    try:
        for offer in offers:
            helpers.offers.put(offer)
        jobs[0]()
        for offer in offers:
            offer.take()
            if offer.error is not None:
                raise offer.error
    except BaseException:
        for offer in offers:
            offer.withdraw()
        raise

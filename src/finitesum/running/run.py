"""One run: it logs, stops and saves, and leaves the steps to its solver."""

import contextlib
from time import perf_counter

import numpy as np

from finitesum.display.reporters import reporter_for
from finitesum.errors import Unsound, attach
from finitesum.inputs.arrays import real_array
from finitesum.inputs.objective import Objective
from finitesum.options.shared import MethodOptions
from finitesum.options.table import NewtonOptions
from finitesum.results.checkpoint import Checkpoint
from finitesum.results.record import Logbook, Point, Record, Status, better, preferred
from finitesum.results.result import Result, make_result
from finitesum.running import endings
from finitesum.solvers.base import Ending, Solver
from finitesum.solvers.minibatch import Minibatch
from finitesum.solvers.newton import Newton
from finitesum.solvers.svrg import SVRG, GuardedSVRG


def _solver_for(start: Record, objective: Objective) -> Solver:
    options = start.flat_options()
    if isinstance(options, NewtonOptions):
        return Newton(start, options, objective)
    assert isinstance(options, MethodOptions)
    kind = {False: Minibatch, "plain": SVRG, True: GuardedSVRG}[options.variance_reduction]
    return kind(start, options, objective)


class Run:
    """A live run. `record` is replaced in one assignment, so it is never half a step."""

    def __init__(self, start: Record, objective: Objective, *, tables: bool = True) -> None:
        with contextlib.ExitStack() as on_failure:
            self._checkpoint = None
            if start.options.checkpoint is not None:
                self._checkpoint = Checkpoint(start)
                on_failure.callback(self._checkpoint.close)
                start = self._checkpoint.start
            self.solver = _solver_for(start, objective)
            self._reporter = reporter_for(start, tables)
            on_failure.pop_all()
        self.record, self._options = start.unfinished(), start.options
        self._validation = getattr(start.options, "validation", None)
        self._logbook = Logbook(start.log)
        self._clock_zero = perf_counter() - start.seconds

    def complete(self) -> Result:
        """Run to the end. An exception leaves with the run so far as its ``result``."""
        try:
            while self.record.status is Status.RUNNING and self.attend():
                self._advance()
            if self._checkpoint and self.record.status is not Status.DIVERGED:
                self._checkpoint.save(self._report())
        except BaseException as error:
            self.rescue(error)
            raise
        finally:
            if self._checkpoint:
                self._checkpoint.close()
            self._reporter.close(self._report())
        return self.result()

    def result(self) -> Result:
        """Return the run as it stands."""
        return make_result(self._report())

    def attend(self) -> bool:
        """Do what is due after the solver's steps so far. Say whether to go on."""
        solver = self.solver
        try:
            is_stopped = False
            if solver.is_due_to_log():
                self._log()
                is_stopped = self._options.callback is not None and self._callback_stops()
            elif solver.is_due_to_keep():
                self._keep()
            if ending := endings.by_options(self.record, solver.k, is_stopped) or solver.ending():
                self._end(ending)
            else:
                self._watch_clock()
        except Unsound as fault:
            self.record = endings.diverged(self.record, solver, str(fault))
        return self.record.status is Status.RUNNING

    def rescue(self, error: BaseException) -> None:
        """Keep every finished step, in the exception and in the checkpoint."""
        if self.record.status is Status.RUNNING:
            if not self.solver.is_torn() and self.solver.k > self.record.snapshot.k:
                with contextlib.suppress(Unsound):
                    self._keep()
            self.record = self.record.unfinished(Status.INTERRUPTED)
        note = (
            f"The run up to step {self.record.snapshot.k} is in this exception's .result; "
            "pass that in place of x0 to resume."
        )
        attach(error, note, result=self.result())
        if self._checkpoint and self.record.log.size:
            try:
                self._checkpoint.save(self.record)
            except (OSError, TypeError) as failure:
                attach(error, f"The checkpoint could not be written: {failure}")

    def _advance(self) -> None:
        due = self._reporter.due
        try:
            self.solver.advance(min(due, self._checkpoint.due) if self._checkpoint else due)
        except Unsound as fault:
            self.record = endings.diverged(self.record, self.solver, str(fault))

    def _report(self) -> Record:
        return self.record.unfinished() if self.record.status is Status.RUNNING else self.record

    def _log(self) -> None:
        if self._validation is not None:
            self._keep()  # if it raises, the run goes on from before the solver's logging
        point, snapshot = self.solver.log()
        point, record = self._validated(point), self.record
        seconds = perf_counter() - self._clock_zero
        self.record = record._replace(
            snapshot=snapshot,
            log=self._logbook.add(point, seconds),
            last=point,
            best=better(record.best, point),
            chosen=preferred(record.chosen, point),
            seconds=seconds,
        )
        self._reporter.logged(self.record)

    def _validated(self, point: Point) -> Point:
        if self._validation is None:
            return point
        x, layout = point.x.copy(), self.record.layout
        demand = "validation(x) must return one real number"
        value = real_array(self._validation(layout.unflattened(x) if layout else x), demand)
        if value.size != 1:
            raise ValueError(f"{demand}; got shape {value.shape}")
        return point._replace(validation=float(value.item()))

    def _keep(self) -> None:
        seconds = perf_counter() - self._clock_zero
        self.record = self.record._replace(snapshot=self.solver.snapshot(), seconds=seconds)

    def _callback_stops(self) -> bool:
        assert self._options.callback is not None
        try:
            answer = self.solver.k > 0 and self._options.callback(self.result())
        except StopIteration:
            return True
        return answer is True or answer is np.True_

    def _end(self, ending: Ending) -> None:
        point = self.record.last
        if point.k != self.solver.k:
            point = self.solver.last_point()
            self._keep()
            # Variance reduction may fall back on the last logged point.
            point = self._validated(point) if point.k == self.solver.k else self.record.last
        self.record = endings.ended(self.record, self.solver, ending, point)

    def _watch_clock(self) -> None:
        now = perf_counter()
        if now >= self._reporter.due:
            self._reporter.tick(self.solver.k)
        if self._checkpoint and now >= self._checkpoint.due:
            if self.record.snapshot.k != self.solver.k:
                self._keep()
            self._checkpoint.save(self._report())

"""One run: it logs, stops and saves, and leaves the steps to its solver."""

import contextlib
from time import perf_counter

import numpy as np

from finitesum.display.reporters import reporter_for
from finitesum.failures import attach
from finitesum.objective import Objective
from finitesum.record import Logbook, Outcome, RunState, Status, better
from finitesum.result import Result, make_result
from finitesum.running import endings
from finitesum.saving.checkpoint import Checkpoint
from finitesum.solvers.base import Ending, Unsound
from finitesum.solvers.choice import solver_for


class Run:
    """A live run. `state` is replaced in one assignment, so it is never half a step."""

    def __init__(self, start: RunState, objective: Objective, *, tables: bool = True) -> None:
        with contextlib.ExitStack() as on_failure:
            self._checkpoint = None
            if start.options.checkpoint is not None:
                self._checkpoint = Checkpoint(start)
                on_failure.callback(self._checkpoint.close)
                start = self._checkpoint.start
            self.solver = solver_for(start, objective)
            self._reporter = reporter_for(start, tables)
            on_failure.pop_all()
        self.state, self._options = start, start.options
        self.outcome: Outcome | None = None
        self._logbook = Logbook(start.log)
        self._clock_zero = perf_counter() - start.seconds

    def complete(self) -> Result:
        """Run to the end. An exception leaves with the run so far as its ``result``."""
        try:
            while self.attend():
                due = self._reporter.due
                self.solver.advance(min(due, self._checkpoint.due) if self._checkpoint else due)
            if self._checkpoint and self._report().status is not Status.DIVERGED:
                self._checkpoint.save(self.state, self._report())
        except BaseException as error:
            self.rescue(error)
            raise
        finally:
            if self._checkpoint:
                self._checkpoint.close()
            self._reporter.close(self.state, self._report())
        return self.result()

    def result(self) -> Result:
        """Return the run as it stands."""
        return make_result(self.state, self._report())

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
            if ending := endings.by_options(self.state, solver.k, is_stopped) or solver.ending():
                self._end(ending)
            else:
                self._watch_clock()
        except Unsound as fault:
            self.outcome = endings.diverged(self.state, solver, str(fault))
        return self.outcome is None

    def rescue(self, error: BaseException) -> None:
        """Keep every finished step, in the exception and in the checkpoint."""
        if self.outcome is None:
            if not self.solver.is_torn() and self.solver.k > self.state.snapshot.k:
                with contextlib.suppress(Unsound):
                    self._keep()
            self.outcome = Outcome.unfinished(self.state, Status.INTERRUPTED)
        note = (
            f"The run up to step {self.state.snapshot.k} is in this exception's .result; "
            "pass that in place of x0 to resume."
        )
        attach(error, note, result=self.result())
        if self._checkpoint and self.state.log.size:
            try:
                self._checkpoint.save(self.state, self.outcome)
            except (OSError, TypeError) as failure:
                attach(error, f"The checkpoint could not be written: {failure}")

    def _report(self) -> Outcome:
        return self.outcome or Outcome.unfinished(self.state)

    def _log(self) -> None:
        point, snapshot = self.solver.log()
        seconds, state = perf_counter() - self._clock_zero, self.state
        log, best = self._logbook.add(point, seconds), better(state.best, point)
        self.state = RunState(state.setup, snapshot, log, point, best, seconds)
        self._reporter.logged(self.state)

    def _keep(self) -> None:
        seconds = perf_counter() - self._clock_zero
        self.state = self.state._replace(snapshot=self.solver.snapshot(), seconds=seconds)

    def _callback_stops(self) -> bool:
        assert self._options.callback is not None
        try:
            answer = self.solver.k > 0 and self._options.callback(self.result())
        except StopIteration:
            return True
        return answer is True or answer is np.True_

    def _end(self, ending: Ending) -> None:
        point = self.state.last
        if point.k != self.solver.k:
            point = self.solver.last_point()
            self._keep()
        self.outcome = endings.outcome(self.state, self.solver, ending, point)

    def _watch_clock(self) -> None:
        now = perf_counter()
        if now >= self._reporter.due:
            self._reporter.tick(self.solver.k)
        if self._checkpoint and now >= self._checkpoint.due:
            if self.state.snapshot.k != self.solver.k:
                self._keep()
            self._checkpoint.save(self.state, self._report())

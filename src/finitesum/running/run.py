"""One run: what happens at each point where the loop pauses."""

from time import perf_counter

import numpy as np

from finitesum.arrays import quiet
from finitesum.failures import attach
from finitesum.running import endings, variance
from finitesum.running.checkpoint import Checkpoint
from finitesum.running.loop import drive
from finitesum.running.measuring import NotFinite, measure, require_finite
from finitesum.running.objective import Objective, Value
from finitesum.running.reporting import reporter_for
from finitesum.running.result import Result, make_result
from finitesum.running.sampling import batches
from finitesum.running.state import Logbook, Outcome, Point, RunState, Status, better
from finitesum.running.timetable import Timetable
from finitesum.stepping.stepper import Stepper

#: Dense steps between looks for NaN and infinity.
_CHECK_EVERY = 1000


class Run:
    """A live run. `state` is replaced in one assignment, so it is never half a step."""

    def __init__(self, start: RunState, objective: Objective, *, tables: bool = True) -> None:
        self._checkpoint = None
        if start.options.checkpoint is not None:
            self._checkpoint = Checkpoint(start)
            start = self._checkpoint.start
        self.state = start
        self.outcome: Outcome | None = None
        self.is_torn = self._is_random = self._has_asked_twice = False
        self._options = options = start.options
        self._objective = objective
        k = start.snapshot.k

        self.stepper = Stepper(start.snapshot.x.copy(), options, bounds=options.bounds)
        self.stepper.source = "pgfun"
        self.stepper.restore(start.snapshot)
        self.batches = batches(options.sampling, start.N, options.batchsize, start.seed, k)
        self.gradient = objective.pgfun
        self._follow_anchor()

        self._timetable = Timetable(options, start.N)
        self._next_log = self._timetable.next_log(start.last.k) if start.log.size else 0
        self._logbook = Logbook(start.log)
        self._reporter = reporter_for(start, self._timetable.end, tables)
        self._clock_zero = perf_counter() - start.seconds

    def complete(self) -> Result:
        """Run to the end. An exception leaves with the run so far as its ``result``."""
        try:
            drive(self)
            result = self.result()
            if self._checkpoint and result.status is not Status.DIVERGED:
                self._checkpoint.save(self.state, result._outcome)
        except BaseException as error:
            self.rescue(error)
            raise
        finally:
            if self._checkpoint:
                self._checkpoint.close()
            self._reporter.close(self.state, self.outcome or Outcome.unfinished(self.state))
        return result

    def result(self) -> Result:
        """Return the run as it stands."""
        return make_result(self.state, self.outcome or Outcome.unfinished(self.state))

    def next_pause(self) -> tuple[int, float]:
        """Return the step, and the clock reading, at which to be judged again."""
        k, deadline = self.stepper.k, self._reporter.due
        if self._checkpoint:
            deadline = min(deadline, self._checkpoint.due)
        next_check = k - k % _CHECK_EVERY + _CHECK_EVERY
        return min(self._next_log, self._timetable.end, next_check), deadline

    def evaluates_at(self, k: int) -> bool:
        """Say whether `judge` needs the value of `fun` after step k."""
        return k == self._next_log or k >= self._timetable.end

    def judge(self, known: Value | None = None) -> bool:
        """Evaluate, log, stop or save, as this step calls for. Say whether to go on."""
        k = self.stepper.k
        try:
            stopped = False
            if k == self._next_log:
                self._log(known)
                stopped = k > 0 and self._options.callback is not None and self._callback_stops()
            elif k % _CHECK_EVERY == 0 and not self.stepper.is_lazy:
                if not self.state.anchor:
                    require_finite(self.stepper)
                self._catch_state_up()
            if self.state.last.k == k:
                self.outcome = endings.at_logged_point(self.state, stopped, self._is_random)
            if self.outcome is None:
                if k >= self._timetable.end:
                    self._end(known)
                else:
                    self._attend_to_clock()
        except NotFinite as fault:
            self.outcome = endings.diverged(self.state, k, str(fault))
        return self.outcome is None

    def _log(self, known: Value | None) -> None:
        options, N, seed, _, _, last, best, anchor, _, call = self.state
        k = self.stepper.k
        measured = measure(self.stepper, self._objective, self.state, known)
        if measured is None:
            assert anchor is not None
            if not self._has_asked_twice or anchor.misses + 1 == variance.PATIENCE:
                self._is_random = self._objective.is_random(last.x, last.f, self.state.log[0, 0])
                self._has_asked_twice = anchor.snapshot.k > 0  # noise may vanish at x0
            self.is_torn = True
            anchor = variance.rejected(anchor, self.stepper)
            snapshot, point = self.stepper.snapshot(), last._replace(k=k)
        else:
            f, size, g = measured
            snapshot = self.stepper.snapshot()
            point = Point(k, snapshot.x, f, size)
            if options.variance_reduction and g is not None:
                anchor = quiet().run(variance.accepted, anchor, snapshot, g, f < last.f)
        seconds = perf_counter() - self._clock_zero
        log = self._logbook.add(point.f, point.norm, k * options.batchsize / N, seconds)
        best = better(best, point)
        self.state = RunState(options, N, seed, snapshot, log, point, best, anchor, seconds, call)
        self._next_log = self._timetable.next_log(k)
        self._follow_anchor()
        self.is_torn = False
        self._reporter.logged(self.state)

    def _follow_anchor(self) -> None:
        if anchor := self.state.anchor:
            self.gradient = variance.corrected(self._objective.pgfun, anchor)
            self.stepper.rescale(anchor.scale)

    def _callback_stops(self) -> bool:
        assert self._options.callback is not None
        try:
            answer = self._options.callback(self.result())
        except StopIteration:
            return True
        return answer is True or answer is np.True_

    def _end(self, known: Value | None) -> None:
        """End at the last step. A point between logged ones is reported, but leaves no trace."""
        point = self.state.last
        if point.k != self.stepper.k:
            measured = measure(self.stepper, self._objective, self.state, known)
            self._catch_state_up()
            if measured:
                point = Point(self.stepper.k, self.state.snapshot.x, measured.f, measured.norm)
        self.outcome = endings.out_of_steps(self.state, point)

    def _attend_to_clock(self) -> None:
        now = perf_counter()
        if now >= self._reporter.due:
            self._reporter.tick(self.stepper.k)
        if self._checkpoint and now >= self._checkpoint.due:
            if self.state.snapshot.k != self.stepper.k:
                if self.state.anchor is None:
                    require_finite(self.stepper)
                self._catch_state_up()
            self._checkpoint.save(self.state, Outcome.unfinished(self.state))

    def _catch_state_up(self) -> None:
        seconds = perf_counter() - self._clock_zero
        self.state = self.state._replace(snapshot=self.stepper.snapshot(), seconds=seconds)

    def rescue(self, error: BaseException) -> None:
        """Keep every finished step, in the exception and in the checkpoint."""
        if not (self.is_torn or self.outcome or self.stepper.fault()):
            self._catch_state_up()
        self.outcome = self.outcome or Outcome.unfinished(self.state, Status.INTERRUPTED)
        note = (
            f"The run up to step {self.state.snapshot.k} is in this exception's .result; "
            "pass that in place of x0 to resume."
        )
        attach(error, note, result=self.result())
        if self._checkpoint and self.state.log.size:
            try:
                self._checkpoint.save(self.state, self.outcome)
            except OSError as failure:
                attach(error, f"The checkpoint could not be written: {failure}")

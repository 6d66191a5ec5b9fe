"""The plain record of a run, from which it can go on. Nothing in it is ever written to."""

import enum
from typing import NamedTuple

import numpy as np

from finitesum.arrays import Array
from finitesum.named import Layout
from finitesum.options.shared import RunOptions
from finitesum.stepping.updater import Snapshot

#: The columns of the log, by their names in a file.
COLUMNS = "f", "gradient_norm", "epoch", "seconds", "passes"


class Status(enum.Enum):
    """How a run ended.

    Attributes
    ----------
    MAXIT
        It took all the steps that `maxit` or `epochs` allow.
    CONVERGED
        The gradient norm reached `gtol`, or the Newton method met `ftol`.
    STALLED
        Variance reduction or the Newton method can go no further. The point need not be a minimum.
    STOPPED
        The callback ended it.
    DIVERGED
        A NaN or infinity appeared, or f ended far above its first value.
    INTERRUPTED
        Ctrl-C or an exception cut it short.
    RUNNING
        It has not ended: this is a callback's snapshot or a checkpoint.
    """

    MAXIT = enum.auto()
    CONVERGED = enum.auto()
    STALLED = enum.auto()
    STOPPED = enum.auto()
    DIVERGED = enum.auto()
    INTERRUPTED = enum.auto()
    RUNNING = enum.auto()


class Point(NamedTuple):
    """What `fun` gave for x, noted after step k."""

    k: int
    x: Array
    f: float
    norm: float
    epoch: float
    passes: float


def better(best: Point, new: Point) -> Point:
    """Return the point with the lower f. The new one wins a tie, and wins over an unknown f."""
    return best if best.f < new.f else new


class Setup(NamedTuple):
    """What does not change while a run goes."""

    options: RunOptions
    N: int
    seed: int
    call: str = ""  # names the call that started it, so that a retry knows its own checkpoint
    layout: Layout | None = None  # of the named parameters that x stands for


class RunState(NamedTuple):
    """All that a run needs to go on."""

    setup: Setup
    snapshot: Snapshot
    log: Array  # one row for each of COLUMNS. Empty until x0 is evaluated
    last: Point  # the last logged point; `snapshot` may be later
    best: Point
    seconds: float

    @property
    def options(self) -> RunOptions:
        return self.setup.options

    @property
    def N(self) -> int:
        return self.setup.N

    @property
    def first_f(self) -> float:
        return float(self.log[0, 0]) if self.log.size else np.nan

    def with_options(self, options: RunOptions) -> "RunState":
        """Return the same record with other options."""
        return self._replace(setup=self.setup._replace(options=options))


class Outcome(NamedTuple):
    """What a run reports. It may rest on a last evaluation that `RunState` knows nothing of."""

    status: Status
    message: str
    nit: int
    point: Point
    best: Point
    warning: str = ""  # for the caller, if the ending could be mistaken for a good one

    @classmethod
    def unfinished(cls, state: RunState, status: Status = Status.RUNNING) -> "Outcome":
        """Report a run as it stands, with no further evaluation."""
        k = state.snapshot.k
        return cls(status, f"{status.name.capitalize()} at step {k}.", k, state.last, state.best)


class Logbook:
    """A growing log. Its views stay valid, so a snapshot costs the same however long the log is."""

    def __init__(self, log: Array) -> None:
        self._rows = log.shape[1]
        self._table = log  # it has no spare room, so it is copied before the first write

    def add(self, point: Point, seconds: float) -> Array:
        """Add a row, and return a view of the log so far."""
        rows = self._rows
        if rows == self._table.shape[1]:
            self._table = np.hstack((self._table, np.empty((len(COLUMNS), rows + 16))))
        self._table[:, rows] = point.f, point.norm, point.epoch, seconds, point.passes
        self._rows = rows + 1
        return self._table[:, : rows + 1]

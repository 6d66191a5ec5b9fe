"""The plain record of a run, from which it can go on. Nothing in it is ever written to."""

import enum
from typing import NamedTuple

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.inputs.structure import Layout
from finitesum.options.shared import RunOptions
from finitesum.stepping.updater import Snapshot

#: The columns of the log, by their names in a file.
COLUMNS = "f", "gradient_norm", "epoch", "seconds", "passes", "validation"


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
        The callback or `patience` ended it.
    DIVERGED
        A NaN or infinity appeared, or f ended far above its first value.
    INTERRUPTED
        Ctrl-C or an exception cut it short.
    RUNNING
        It has not ended: this is a callback's snapshot or a checkpoint.

    Examples
    --------
    >>> import finitesum as fs
    >>> fs.minimize(fs.LeastSquares([[1.0]], [2.0]), verbose=0).status is fs.Status.CONVERGED
    True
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
    validation: float = np.nan

    def row(self, seconds: float) -> tuple[float, ...]:
        """Return the point's values for the log."""
        return self.f, self.norm, self.epoch, seconds, self.passes, self.validation


def better(best: Point, new: Point) -> Point:
    """Return the point with the lower f. The new one wins a tie, and wins over an unknown f."""
    return best if best.f < new.f else new


def preferred(chosen: Point | None, new: Point) -> Point | None:
    """Return the point with the lower validation. The old one wins a tie, and NaN never wins."""
    return new if new.validation < (chosen.validation if chosen else np.inf) else chosen


class Record(NamedTuple):
    """All that a run needs to go on, and what it reports."""

    options: RunOptions
    N: int
    seed: int
    layout: Layout | None  # of the structure that x stands for
    call: str  # names the call that started it, so that a retry knows its own checkpoint

    snapshot: Snapshot
    log: Array  # one row for each of COLUMNS. Empty until x0 is evaluated
    last: Point  # the last logged point; `snapshot` may be later
    best: Point  # the logged point with the lowest f
    chosen: Point | None = None  # the logged point with the least validation
    seconds: float = 0.0

    status: Status = Status.RUNNING
    message: str = ""
    warning: str = ""  # for the caller, if the ending could be mistaken for a good one
    nit: int = 0
    #: Where a finished run ended. If that is between logged points, resuming forgets it.
    end: Point | None = None

    @property
    def first_f(self) -> float:
        return float(self.log[0, 0]) if self.log.size else np.nan

    @property
    def reported(self) -> Point:
        """The point that the run returns."""
        end = self.end or self.last
        return end if self.status is Status.RUNNING else preferred(self.chosen, end) or end

    def full_log(self) -> Array:
        """Return a copy of the log, with the end point if that lies between logged points."""
        if self.end is None or self.end.k <= self.last.k:
            return self.log.copy()
        return np.column_stack([self.log, self.end.row(self.seconds)])

    def flat_options(self) -> RunOptions:
        """Return the options as the solver takes them."""
        return self.options.flattened(self.layout)

    def unfinished(self, status: Status = Status.RUNNING) -> Record:
        """Report the run as it stands, with no further evaluation."""
        k = self.snapshot.k
        message = f"{status.name.capitalize()} at step {k}."
        return self._replace(status=status, message=message, warning="", nit=k, end=None)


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
        self._table[:, rows] = point.row(seconds)
        self._rows = rows + 1
        return self._table[:, : rows + 1]

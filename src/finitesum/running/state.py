"""The plain record of a run, from which it can go on. Nothing in it is ever written to."""

import enum
from typing import NamedTuple

import numpy as np

from finitesum.arrays import Array
from finitesum.running.options import MethodOptions
from finitesum.stepping.stepper import Snapshot


class Status(enum.Enum):
    """How a run ended.

    Attributes
    ----------
    MAXIT
        It took all the steps that `maxit` or `epochs` allow.
    CONVERGED
        The gradient norm reached `gtol`.
    STALLED
        With variance reduction, f no longer falls. The point need not be a minimum.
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


def better(best: Point, new: Point) -> Point:
    """Return the point with the lower f. The new one wins a tie, and wins over an unknown f."""
    return best if best.f < new.f else new


class Anchor(NamedTuple):
    """What variance reduction keeps between logged points."""

    snapshot: Snapshot
    gradient: Array
    scale: float
    misses: int  # logged points in a row without a fall


class RunState(NamedTuple):
    """All that a run needs to go on."""

    options: MethodOptions
    N: int
    seed: int
    snapshot: Snapshot
    log: Array  # of shape (4, rows): f, gradient norm, epoch, seconds. Empty until x0 is evaluated
    last: Point  # the last logged point; `snapshot` may be later
    best: Point
    anchor: Anchor | None
    seconds: float
    call: str = ""  # names the call that made this record, so that a retry knows its checkpoint


class Outcome(NamedTuple):
    """What a run reports. It may rest on a last evaluation that `RunState` knows nothing of."""

    status: Status
    message: str
    nit: int
    point: Point
    best: Point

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

    def add(self, f: float, norm: float, epoch: float, seconds: float) -> Array:
        """Add a row, and return a view of the log so far."""
        rows = self._rows
        if rows == self._table.shape[1]:
            self._table = np.hstack((self._table, np.empty((4, rows + 16))))
        self._table[:, rows] = f, norm, epoch, seconds
        self._rows = rows + 1
        return self._table[:, : rows + 1]

"""What a run asks of a solver."""

from abc import ABC, abstractmethod
from typing import NamedTuple

from finitesum.results.record import Point, Status
from finitesum.stepping.updater import Snapshot


class Ending(NamedTuple):
    """Why a run ends, and what the user can do next."""

    status: Status
    cause: str
    advice: str = ""
    warns: bool = False


class Solver(ABC):
    """Takes x from one logged point to the next. It is built from a `Record`."""

    #: What to try after a divergence.
    cure = "Check fun and the data, or try another x0."

    @property
    @abstractmethod
    def k(self) -> int:
        """The steps taken."""

    @abstractmethod
    def advance(self, deadline: float) -> None:
        """Take steps until a point is due to be logged or kept, the end, or this clock reading."""

    @abstractmethod
    def is_due_to_log(self) -> bool:
        """Say whether the live point is to be logged."""

    def is_due_to_keep(self) -> bool:
        """Say whether a `snapshot` is worth its cost now, between logged points."""
        return False

    def is_torn(self) -> bool:
        """Say whether an exception has left the live state half changed."""
        return False

    @abstractmethod
    def log(self) -> tuple[Point, Snapshot]:
        """Return the next point of the log, and the state to go on from. It may raise Unsound."""

    @abstractmethod
    def snapshot(self) -> Snapshot:
        """Return the state to go on from, without calling the user. It may raise Unsound."""

    @abstractmethod
    def ending(self) -> Ending | None:
        """Return why the solver goes no further, if that is so."""

    @abstractmethod
    def last_point(self) -> Point:
        """Return the point to report at the end. It leaves no trace, and may raise Unsound."""

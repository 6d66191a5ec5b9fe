"""A file that follows a run, and that never replaces another run's work."""

import os
import time

import numpy as np

from finitesum.running import storage
from finitesum.running.options import FilePath
from finitesum.running.state import Outcome, RunState


class Checkpoint:
    """Where a run saves itself, and when it next should."""

    def __init__(self, path: FilePath, start: RunState) -> None:
        self._path = os.path.abspath(path)  # the user's functions may change directory
        self._every = start.options.checkpoint_every
        self.due = 0.0  # at once, so that a bad path fails before the first step
        if os.path.exists(self._path) and not _holds(self._path, start):
            raise FileExistsError(
                f"the checkpoint {os.fspath(path)} exists and does not hold the state that this "
                f"run starts from. To resume from it, call {start.options.title.lower()}"
                f"(Result.load({os.fspath(path)!r}), N, pgfun, fun). To start from something "
                "else, delete it or choose another path."
            )

    def save(self, state: RunState, outcome: Outcome) -> None:
        """Write the file, and start the wait for the next time."""
        storage.write(self._path, state, outcome)
        self.due = time.perf_counter() + self._every


def _holds(path: str, start: RunState) -> bool:
    try:
        saved, _ = storage.read(path)
    except (ValueError, IsADirectoryError):
        return False
    # The log has clock readings, so not even a fresh run with the same seed passes for the old one.
    ours, theirs = ((s.log, s.snapshot.x, s.snapshot.state) for s in (start, saved))
    return (
        (saved.options.title, saved.N, saved.seed, saved.snapshot.k)
        == (start.options.title, start.N, start.seed, start.snapshot.k)
    ) and all(np.array_equal(a, b, equal_nan=True) for a, b in zip(ours, theirs, strict=True))

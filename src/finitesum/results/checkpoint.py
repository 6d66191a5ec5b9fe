"""A file that follows a run, and that never replaces another run's work."""

import contextlib
import glob
import os
import time

import numpy as np

from finitesum.results import schema
from finitesum.results.archive import blaming, hidden_beside, regular_file_mode
from finitesum.results.lock import Lock
from finitesum.results.record import Record


class Checkpoint:
    """Where a run saves itself, and when it next should. It holds the file until `close`."""

    def __init__(self, start: Record) -> None:
        assert start.options.checkpoint is not None
        self._path = os.fspath(start.options.checkpoint)
        self._every = start.options.checkpoint_every
        self.due = 0.0  # at once, so that a bad path fails before the first step
        self._lock = Lock(hidden_beside(self._path, "lock"))
        try:
            with blaming(self._path):
                regular_file_mode(self._path)
                is_free = self._lock.acquire()
            if not is_free:
                raise FileExistsError(f"the checkpoint {self._path} is in use by another run")
            self._stamp = self._current_stamp()
            #: The record to go on from. It is the file's own if this call is being tried again.
            self.start = start if self._stamp is None else self._claim(start)
        except BaseException:
            self.close()
            raise
        for draft in glob.glob(glob.escape(str(hidden_beside(self._path, ""))) + "*.tmp"):
            with contextlib.suppress(OSError):
                os.unlink(draft)  # left by a kill in mid-write

    def save(self, record: Record) -> None:
        """Write the file, and start the wait for the next time."""
        if self._current_stamp() not in (None, self._stamp):
            self._claim(record)  # it was written past the lock, or where locks do not work
        schema.write(self._path, record, is_checkpoint=True)
        self._stamp = self._current_stamp()
        self.due = time.perf_counter() + self._every

    def close(self) -> None:
        """Let another run have the file."""
        self._lock.release()

    def _current_stamp(self) -> tuple[int, ...] | None:
        try:
            found = os.stat(self._path)
        except FileNotFoundError:
            return None
        return found.st_ino, found.st_mtime_ns, found.st_size

    def _claim(self, ours: Record) -> Record:
        """Return the record to go on from, or refuse a file that holds other work."""
        with contextlib.suppress(ValueError):
            saved = schema.read(self._path)
            if saved.call == ours.call:
                return saved._replace(options=ours.options)
            if _leads_to(saved, ours):
                return ours
        load, call = f"Result.load({self._path!r})", getattr(ours.options, "call", "")
        is_textbooks = "(x0, " in call
        call = call.replace("x0", load) if is_textbooks else f"minimize(problem, x0={load})"
        call = call.replace(", {}", "")
        raise FileExistsError(
            f"the checkpoint {self._path} exists and does not hold the state that this run starts "
            f"from. To resume from it, call {call}. To start from something else, delete it, or "
            "set checkpoint to another path or to None."
        )


def _leads_to(saved: Record, ours: Record) -> bool:
    """Say whether the file holds our state or an earlier one of it, as after a failed write."""
    # The log has clock readings, so not even a fresh run with the same seed passes for the old one.
    is_one_run = len({(s.options.title, s.N, s.seed) for s in (saved, ours)}) == 1
    start_of_log = ours.log[:, : saved.log.shape[1]]
    if not (is_one_run and np.array_equal(saved.log, start_of_log, equal_nan=True)):
        return False
    before, now = saved.snapshot, ours.snapshot
    return before.k < now.k or (before.k == now.k and np.array_equal(before.x, now.x))

"""A lock on a path, which the operating system lifts when its process dies."""

import errno
import os
import sys
from pathlib import Path

if sys.platform == "win32":
    import msvcrt

    def _lock(descriptor: int) -> None:
        msvcrt.locking(descriptor, msvcrt.LK_NBLCK, 1)
else:
    import fcntl

    def _lock(descriptor: int) -> None:
        # Unlike flock, this is not handed on to forked children, who might outlive the run.
        fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)


#: The system's lock does not keep out the threads of one process.
_held: dict[tuple[int, Path], Lock] = {}


class Lock:
    """A lock file. `acquire` does not wait."""

    def __init__(self, path: Path) -> None:
        self._path, self._key = path, (os.getpid(), path)
        self._descriptor: int | None = None

    def acquire(self) -> bool:
        """Take the lock, or return False if another has it. Call `release` either way."""
        if _held.setdefault(self._key, self) is not self:
            return False
        descriptor = os.open(self._path, os.O_RDWR | os.O_CREAT, 0o666)
        try:
            _lock(descriptor)
            # The last holder may have deleted this file just before it let go.
            is_ours = os.path.samestat(os.fstat(descriptor), os.stat(self._path))
        except OSError as error:  # any other error means a file system without locks
            is_ours = error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT)
        if is_ours:
            self._descriptor = descriptor
        else:
            os.close(descriptor)
        return is_ours

    def release(self) -> None:
        """Let go, and leave no file behind."""
        if self._descriptor is not None:
            # Deleting first keeps others from locking a file that is about to go. Windows refuses
            # to delete an open file, which protects them as well, so there it is closed first.
            is_deleted = self._delete()
            os.close(self._descriptor)
            self._descriptor = None
            if not is_deleted:
                self._delete()
        if _held.get(self._key) is self:
            del _held[self._key]

    def _delete(self) -> bool:
        try:
            self._path.unlink(missing_ok=True)
        except OSError:
            return False
        return True

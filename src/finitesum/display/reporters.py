"""What a run shows while it goes: nothing, a table or a bar."""

import contextlib
import math
import sys
import time
from typing import Any, TextIO

from finitesum.errors import require
from finitesum.results.record import Record


class _Harmless:
    """A text stream whose failure, such as a closed pipe, never costs a run."""

    def __init__(self, stream: TextIO) -> None:
        self._stream = stream

    def write(self, text: str) -> None:
        with contextlib.suppress(OSError, ValueError, AttributeError):  # closed, or None
            self._stream.write(text)
            self._stream.flush()

    def flush(self) -> None:
        """Do nothing, since each write is flushed."""

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def say(line: str) -> None:
    """Print a line, if that is possible."""
    _Harmless(sys.stdout).write(f"{line}\n")


def progress_bar(title: str, unit: str, total: int, **how: Any) -> Any:
    """Return a tqdm bar."""
    tqdm, file = require("tqdm.auto", "progress").tqdm, _Harmless(sys.stderr)
    return tqdm(desc=title, unit=unit, total=total, file=file, dynamic_ncols=True, **how)


class Reporter:
    """The silent reporter, and the calls that every reporter gets."""

    #: The clock reading at which the run should pause to call `tick`.
    due = math.inf

    def logged(self, record: Record) -> None:
        """Note a new row of the log."""

    def tick(self, k: int) -> None:
        """Note that `due` has passed, at step k."""

    def close(self, record: Record) -> None:
        """Note the end, however it came."""


class Table(Reporter):
    """Rows of the log on stdout, at least `gap` seconds apart but for the last."""

    def __init__(self, gap: float) -> None:
        self._gap = gap
        self._shown_at = -math.inf
        self._owes_last_row = False

    def logged(self, record: Record) -> None:
        self._owes_last_row = True
        if record.seconds - self._shown_at >= self._gap:
            self._show(record)

    def close(self, record: Record) -> None:
        if self._owes_last_row:
            self._show(record)
        if record.log.size:
            say(f"{record.options.title}: {record.message}")

    def _show(self, record: Record) -> None:
        is_validated = getattr(record.options, "validation", None) is not None
        if self._shown_at == -math.inf:
            head = f"{'step':>10} {'epoch':>10} {'f':>16} {'gradient norm':>14} {'seconds':>9}"
            say(head + f" {'validation':>14}" * is_validated)
        f, norm, epoch, seconds, _, validation = record.log[:, -1]
        row = f"{record.last.k:10d} {epoch:10.2f} {f:16.8e} {norm:14.3e} {seconds:9.2f}"
        say(row + f" {validation:14.6g}" * is_validated)
        self._shown_at, self._owes_last_row = record.seconds, False


class Bar(Reporter):
    """A tqdm bar over steps."""

    def __init__(self, start: Record) -> None:
        total, k = start.options.last_step(start.N), start.snapshot.k
        # `due` sets the pace.
        self._bar = progress_bar(
            start.options.title, "step", total, initial=k, mininterval=0, miniters=1
        )
        self._f = start.last.f
        self.due = 0.0

    def logged(self, record: Record) -> None:
        self._f = record.last.f

    def tick(self, k: int) -> None:
        self._bar.set_postfix_str(f"f={self._f:.6g}", refresh=False)
        self._bar.update(k - self._bar.n)
        self.due = time.perf_counter() + 0.1

    def close(self, record: Record) -> None:
        self._f = record.reported.f
        self.tick(max(record.nit, self._bar.n))
        self._bar.close()


def reporter_for(start: Record, tables: bool) -> Reporter:
    """Choose by the options. With `tables` false, only a bar is shown."""
    if start.options.progress:
        return Bar(start)
    if tables and start.options.verbose:
        return Table(gap=1.0 if start.options.verbose == 1 else 0.0)
    return Reporter()

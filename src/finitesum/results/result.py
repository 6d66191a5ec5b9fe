"""What a run returns."""

import copy
import html
import os
import pickle
from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import Any

from finitesum.inputs.arrays import Array
from finitesum.options.labels import changed_fields
from finitesum.options.shared import RunOptions
from finitesum.results import schema
from finitesum.results.archive import FilePath
from finitesum.results.record import Record, Status, better
from finitesum.settings import traits_of


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The log and the end point of a run. Pass it in place of x0 to go on from it.

    Attributes
    ----------
    fvec, nrmG, epoch, time, passes : ndarray
        For each logged point: f, the gradient norm, the epoch, seconds since the start, and the
        passes over the data that the method has needed. A call of `fun` for the log alone is free.
    validation : ndarray or None
        For each logged point, the value of the option `validation`, if that was given.
    x : ndarray or dict
        The returned point. Of an unfinished run it is the last logged point, and with `validation`
        the one with the least value.
    fun, grad_norm : float
        The objective and the gradient norm at `x`.
    x_best : ndarray or dict
        The point with the lowest f among those evaluated.
    fun_best : float
        The objective at `x_best`.
    nit : int
        The steps taken.
    options : Options
        The options used.
    status : Status
        How the run ended.
    success : bool
        Whether the status is ``CONVERGED``.
    message : str
        How it ended in words, with how far it got and what to do next.

    Examples
    --------
    >>> from finitesum import LeastSquares, Options, adadelta
    >>> p = LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> _, half = adadelta(p.x0, p.N, p.pgfun, p.fun, Options(maxit=50, verbose=0))
    >>> _, out = adadelta(half, p.N, p.pgfun, p.fun, Options(maxit=100, verbose=0))
    >>> out.nit, out.status.name
    (100, 'MAXIT')
    """

    fvec: Array
    nrmG: Array
    epoch: Array
    time: Array
    passes: Array
    validation: Array | None
    x: Any
    fun: float
    grad_norm: float
    x_best: Any
    fun_best: float
    nit: int
    options: Any
    status: Status
    message: str
    # Held apart from the fields above, which the user may change.
    _record: Record

    @property
    def success(self) -> bool:
        """Whether the run converged."""
        return self.status is Status.CONVERGED

    def save(self, path: FilePath) -> None:
        """Write the run to one ``.npz`` file, which is replaced whole or not at all.

        Parameters
        ----------
        path : str or Path
            The file's exact name; no suffix is added.
        """
        own = self._record.options.checkpoint
        is_checkpoint = own is not None and os.path.realpath(own) == os.path.realpath(path)
        schema.write(path, self._record, is_checkpoint)

    @staticmethod
    def load(path: FilePath) -> Result:
        """Read a run from `save` or a checkpoint. No code in the file is ever run.

        Parameters
        ----------
        path : str or Path
            The file.

        Returns
        -------
        Result
            The run, without its callback, validation or schedule: functions are not saved.

        Raises
        ------
        ValueError
            If the file is damaged, foreign, or of a newer format.
        """
        return make_result(schema.read(path))

    def __getstate__(self) -> dict[str, Any]:
        record = self._record._replace(options=_able_to_travel(self._record.options))
        return vars(self) | {"options": _able_to_travel(self.options), "_record": record}

    def __copy__(self) -> Result:
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Result:
        return Result(**copy.deepcopy(vars(self), memo))  # unlike a pickle, with its functions

    def __repr__(self) -> str:
        return (
            f"Result({self.options.title}, status={self.status.name}, nit={self.nit}, "
            f"fun={self.fun:.6g}, grad_norm={self.grad_norm:.3g})"
        )

    def _repr_html_(self) -> str:
        layout, x, seconds = self._record.layout, self._record.snapshot.x, self._record.seconds
        rows = {
            "method": self.options.title,
            "status": f"{self.status.name}: {self.message}",
            "f": f"{self.fun:.8g} (best {self.fun_best:.8g})",
            "gradient norm": f"{self.grad_norm:.3g}",
            "run": f"{self.nit} steps, {self.fvec.size} logged points, {seconds:.3g} s",
            "x": f"{len(layout.leaves)} named arrays, {x.size} numbers"
            if layout
            else f"shape {x.shape}, {x.dtype}",
            "options": ", ".join(changed_fields(self.options)) or "defaults",
        }
        return html_table(rows.items(), "left")


def html_table(rows: Iterable[Iterable[str]], align: str) -> str:
    """Return a table for a notebook, in which each row starts with its name. Text stays text."""
    lines = []
    for name, *cells in (map(html.escape, row) for row in rows):
        tail = "".join(f'<td style="text-align:{align}">{cell}</td>' for cell in cells)
        lines.append(f'<tr><th style="text-align:left">{name}</th>{tail}</tr>')
    # The classes keep Jupyter from reading text between dollar signs as mathematics.
    return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(lines)}</table>'


def _able_to_travel(options: RunOptions) -> RunOptions:
    """Return the options with each function that does not pickle left out, as in a file."""
    options = copy.copy(options)
    for name, traits in traits_of(type(options)).items():
        if callable(value := getattr(options, name)):
            try:
                pickle.dumps(value)
            except Exception:  # each kind of object refuses in its own way
                setattr(options, name, traits.saved(value))
    return options


def point_of(x: Any) -> Any:
    """Return a result's x, and anything else as it is."""
    return x.x if isinstance(x, Result) else x


def record_of(out: Result) -> Record:
    """Return the record behind a Result."""
    return out._record


def make_result(record: Record) -> Result:
    """Dress a record as a Result."""
    status, point = record.status, record.reported
    best = better(record.best, record.end or record.last)
    is_validated = getattr(record.options, "validation", None) is not None
    if status is Status.RUNNING:  # a callback's cost must not grow with the log
        log = record.log.view()
        log.flags.writeable = False
    else:  # a validated end point may be the one returned, so it shows in the log
        log = record.full_log() if is_validated else record.log.copy()
    layout = record.layout
    named = layout.unflattened if layout else lambda x: x
    return Result(
        fvec=log[0],
        nrmG=log[1],
        epoch=log[2],
        time=log[3],
        passes=log[4],
        validation=log[5] if is_validated else None,
        x=named(point.x.copy()),
        fun=point.f,
        grad_norm=point.norm,
        x_best=named(best.x.copy()),
        fun_best=best.f,
        nit=record.nit,
        options=copy.copy(record.options),
        status=status,
        message=record.message,
        _record=record,
    )


class ConvergenceWarning(UserWarning):
    """A run ended in a way that could be mistaken for a good one.

    Attributes
    ----------
    result : Result
        The run.

    Examples
    --------
    >>> import warnings
    >>> import finitesum as fs
    >>> with warnings.catch_warnings(action="ignore", category=fs.ConvergenceWarning):
    ...     fs.minimize(fs.Logistic([[1.0], [-1.0]], ["yes", "no"]), verbose=0).success
    False
    """

    result: Result

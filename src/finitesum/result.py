"""What a run returns."""

import copy
import html
import os
import pickle
from dataclasses import dataclass, replace
from typing import Any

from finitesum.arrays import Array
from finitesum.options.labels import changed_fields
from finitesum.options.shared import RunOptions
from finitesum.record import Outcome, RunState, Status
from finitesum.saving import schema
from finitesum.saving.archive import FilePath
from finitesum.settings import traits_of


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The log and the end point of a run. Pass it in place of x0 to go on from it.

    Attributes
    ----------
    fvec, nrmG, epoch, time, passes : ndarray
        For each logged point: f, the gradient norm, the epoch, seconds since the start, and the
        passes over the data that the method has needed. A call of `fun` for the log alone is free.
    x : ndarray or dict
        The returned point. Of an unfinished run, the last logged point.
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
    _state: RunState
    _outcome: Outcome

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
        own = self._state.options.checkpoint
        is_checkpoint = own is not None and os.path.realpath(own) == os.path.realpath(path)
        schema.write(path, self._state, self._outcome, is_checkpoint)

    @staticmethod
    def load(path: FilePath) -> "Result":
        """Read a run from `save` or a checkpoint. No code in the file is ever run.

        Parameters
        ----------
        path : str or Path
            The file.

        Returns
        -------
        Result
            The run, without its callback or schedule: functions are not saved.

        Raises
        ------
        ValueError
            If the file is damaged, foreign, or of a newer format.
        """
        return make_result(*schema.read(path))

    def __getstate__(self) -> dict[str, Any]:
        state = self._state.with_options(_able_to_travel(self._state.options))
        return vars(self) | {"options": _able_to_travel(self.options), "_state": state}

    def __copy__(self) -> "Result":
        return replace(self)

    def __deepcopy__(self, memo: dict[int, Any]) -> "Result":
        return Result(**copy.deepcopy(vars(self), memo))  # unlike a pickle, with its functions

    def __repr__(self) -> str:
        return (
            f"Result({self.options.title}, status={self.status.name}, nit={self.nit}, "
            f"fun={self.fun:.6g}, grad_norm={self.grad_norm:.3g})"
        )

    def _repr_html_(self) -> str:
        layout, x = self._state.setup.layout, self._state.snapshot.x
        rows = {
            "method": self.options.title,
            "status": f"{self.status.name}: {self.message}",
            "f": f"{self.fun:.8g} (best {self.fun_best:.8g})",
            "gradient norm": f"{self.grad_norm:.3g}",
            "run": f"{self.nit} steps, {self.fvec.size} logged points, {self._state.seconds:.3g} s",
            "x": f"{len(layout.leaves)} named arrays, {x.size} numbers"
            if layout
            else f"shape {x.shape}, {x.dtype}",
            "options": ", ".join(changed_fields(self.options)) or "defaults",
        }
        left = 'style="text-align:left"'
        cells = (
            f"<tr><th {left}>{k}</th><td {left}>{html.escape(v)}</td></tr>" for k, v in rows.items()
        )
        # The classes keep Jupyter from reading text between dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(cells)}</table>'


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


def record_of(out: Result) -> tuple[RunState, Outcome]:
    """Return the record behind a Result."""
    return out._state, out._outcome


def make_result(state: RunState, outcome: Outcome) -> Result:
    """Dress a record as a Result."""
    status, message, nit, point, best, _ = outcome
    if status is Status.RUNNING:  # a callback's cost must not grow with the log
        log = state.log.view()
        log.flags.writeable = False
    else:
        log = state.log.copy()
    layout = state.setup.layout
    named = layout.unflattened if layout else lambda x: x
    return Result(
        fvec=log[0],
        nrmG=log[1],
        epoch=log[2],
        time=log[3],
        passes=log[4],
        x=named(point.x.copy()),
        fun=point.f,
        grad_norm=point.norm,
        x_best=named(best.x.copy()),
        fun_best=best.f,
        nit=nit,
        options=copy.copy(state.options),
        status=status,
        message=message,
        _state=state,
        _outcome=outcome,
    )


class ConvergenceWarning(UserWarning):
    """A run ended in a way that could be mistaken for a good one.

    Attributes
    ----------
    result : Result
        The run.
    """

    result: Result


class DivergenceError(FloatingPointError):
    """A NaN or infinity appeared, or f ended above its first value by ``100 * (1 + |first f|)``.

    Attributes
    ----------
    result : Result
        The run up to its last good logged point, with the log and ``x_best``.
    """

    result: Result

"""What a run returns."""

import copy
import html
from dataclasses import dataclass

from finitesum.arrays import Array
from finitesum.running import storage
from finitesum.running.labels import changed_fields
from finitesum.running.options import FilePath, MethodOptions
from finitesum.running.state import Outcome, RunState, Status


@dataclass(frozen=True, eq=False, repr=False)
class Result:
    """The log and the end point of a run. Pass it in place of x0 to go on from it.

    Attributes
    ----------
    fvec, nrmG, epoch, time : ndarray
        For each logged point: f, the gradient norm, the epoch, and seconds since the start.
    x : ndarray
        The returned point. Of an unfinished run, the last logged point.
    fun, grad_norm : float
        The objective and the gradient norm at `x`.
    x_best : ndarray
        The point with the lowest f among those evaluated.
    fun_best : float
        The objective at `x_best`.
    nit : int
        The steps taken.
    options : Options
        The options used.
    status : Status
        How the run ended.
    message : str
        The same, as a sentence.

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
    x: Array
    fun: float
    grad_norm: float
    x_best: Array
    fun_best: float
    nit: int
    options: MethodOptions
    status: Status
    message: str
    # Held apart from the fields above, which the user may change.
    _state: RunState
    _outcome: Outcome

    def save(self, path: FilePath) -> None:
        """Write the run to one ``.npz`` file, which is replaced whole or not at all.

        Parameters
        ----------
        path : str or Path
            The file's exact name; no suffix is added.
        """
        storage.write(path, self._state, self._outcome)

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
        return make_result(*storage.read(path))

    def __repr__(self) -> str:
        return (
            f"Result({self.options.title}, status={self.status.name}, nit={self.nit}, "
            f"fun={self.fun:.6g}, grad_norm={self.grad_norm:.3g})"
        )

    def _repr_html_(self) -> str:
        rows = {
            "method": self.options.title,
            "status": f"{self.status.name}: {self.message}",
            "f": f"{self.fun:.8g} (best {self.fun_best:.8g})",
            "gradient norm": f"{self.grad_norm:.3g}",
            "run": f"{self.nit} steps, {self.fvec.size} logged points, {self._state.seconds:.3g} s",
            "x": f"shape {self.x.shape}, {self.x.dtype}",
            "options": ", ".join(changed_fields(self.options)) or "defaults",
        }
        left = 'style="text-align:left"'
        cells = (
            f"<tr><th {left}>{k}</th><td {left}>{html.escape(v)}</td></tr>" for k, v in rows.items()
        )
        # The classes keep Jupyter from reading text between dollar signs as mathematics.
        return f'<table class="tex2jax_ignore mathjax_ignore">{"".join(cells)}</table>'


def make_result(state: RunState, outcome: Outcome) -> Result:
    """Dress a record as a Result."""
    status, message, nit, point, best = outcome
    if status is Status.RUNNING:  # a callback's cost must not grow with the log
        log = state.log.view()
        log.flags.writeable = False
    else:
        log = state.log.copy()
    return Result(
        fvec=log[0],
        nrmG=log[1],
        epoch=log[2],
        time=log[3],
        x=point.x.copy(),
        fun=point.f,
        grad_norm=point.norm,
        x_best=best.x.copy(),
        fun_best=best.f,
        nit=nit,
        options=copy.copy(state.options),
        status=status,
        message=message,
        _state=state,
        _outcome=outcome,
    )


class DivergenceError(FloatingPointError):
    """A NaN or infinity appeared in x, in the method's state, or from `fun`.

    Attributes
    ----------
    result : Result
        The run up to its last good logged point, with the log and ``x_best``.
    """

    result: Result

"""Convergence curves and penalty paths, on Matplotlib."""

import math
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

import numpy as np

from finitesum.errors import require
from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import number, one_of, optional
from finitesum.options.labels import labels
from finitesum.results.path import PenaltyPath
from finitesum.results.record import Status
from finitesum.results.result import Result, record_of

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Okabe and Ito's palette for colour-blind readers, without the yellow that is faint on white.
_COLOURS = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_LEGEND_INSIDE_UP_TO = 4
_LEGEND_ROWS = 20
_ALONG = {"epoch": "epoch", "time": "seconds", "passes": "passes over the data"}
#: What y can be: its row in the log, its label, and why a run may lack it.
_DRAWN = {
    "fun": (0, "f", "f: their problem has no fun"),
    "grad": (1, "gradient norm", "gradient norms: fun returned (f, None)"),
    "validation": (5, "validation", "validation: give that option a function"),
}
_RUN = "finitesum run"


def plot(
    results: Result | Iterable[Result] | Mapping[Any, Result] | PenaltyPath,
    y: Literal["fun", "grad", "validation"] = "fun",
    x: Literal["epoch", "time", "passes"] = "epoch",
    fstar: float | None = None,
    ax: "Axes | None" = None,  # noqa: UP037  # quoted, or inspect.signature would fail
) -> "Axes":  # noqa: UP037
    """Draw the logs of runs, or a `path`. It needs the extra ``plot``, and never calls ``show``.

    Parameters
    ----------
    results : Result, list of Result, dict of label to Result, or what `path` returns
        A list is labelled by method and the options that differ. A diverged run ends in a cross.
        Of a path it draws the coefficients, or with ``y="validation"`` the held-out loss.
    y : {"fun", "grad", "validation"}, default "fun"
        The objective, the gradient norm on a log axis, or the values of the option `validation`.
    x : {"epoch", "time", "passes"}, default "epoch"
        Epochs, seconds, or the passes over the data that the method has needed.
    fstar : float, optional
        The minimum. With it, ``f - fstar`` is drawn on a log axis. Values that reach zero are
        drawn on a dotted floor.
    ax : matplotlib.axes.Axes, optional
        Where to draw. The default is a new figure.

    Returns
    -------
    matplotlib.axes.Axes
        The axes drawn on.

    Examples
    --------
    >>> from finitesum import AdaDeltaOptions, LeastSquares, plot, sweep
    >>> p = LeastSquares([[1.0, 0.0], [0.0, 2.0], [1.0, 1.0]], [1.0, 2.0, 2.0])
    >>> grid = [AdaDeltaOptions(rho=rho, maxit=500, verbose=0) for rho in (0.9, 0.99)]
    >>> ax = plot(sweep(p, grid), fstar=0)
    >>> [line.get_label() for line in ax.lines]
    ['AdaDelta rho=0.9', 'AdaDelta rho=0.99']
    """
    one_of(*_DRAWN)("y", y)
    one_of(*_ALONG)("x", x)
    fstar = optional(number("a finite number", math.isfinite))("fstar", fstar)
    if isinstance(results, PenaltyPath):
        return _plot_path(results, y == "validation", ax)
    runs = _named(results)
    logs = [record_of(out).full_log() for _, out in runs]
    column, label, lack = _DRAWN[y]
    curves = [log[column] - (fstar or 0) * (y == "fun") for log in logs]
    if any(log.size for log in logs) and all(np.isnan(curve).all() for curve in curves):
        raise ValueError(f"these runs logged no {lack}")
    ax = ax or _new_axes(len(runs))

    logarithmic = y == "grad" or (y == "fun" and fstar is not None)
    floor = _floor(curves) if logarithmic else -math.inf
    top = _top(curves, [out for _, out in runs], logarithmic)
    first = len(_entries(ax))  # a second call goes on to new colours
    for i, ((name, out), curve, log) in enumerate(zip(runs, curves, logs, strict=True), first):
        _draw(ax, log[2 + list(_ALONG).index(x)], np.maximum(curve, floor), top, name, out, i)
    if logarithmic:
        ax.set_yscale("log")
        if any((curve <= 0).any() for curve in curves):
            ax.axhline(floor, color="grey", linestyle="dotted", linewidth=1, zorder=1)
            corner = {"xycoords": ("axes fraction", "data"), "textcoords": "offset points"}
            ax.annotate("zero or below", (0, floor), (4, 3), color="grey", size="small", **corner)  # type: ignore[arg-type]
    ax.set_xlabel(_ALONG[x])
    ax.set_ylabel("f - f*" if y == "fun" and fstar is not None else label)
    ax.grid(alpha=0.25)
    _add_legend(ax)
    return ax


def _new_axes(entries: int) -> Axes:
    width = 6.4 if entries <= _LEGEND_INSIDE_UP_TO else 6.4 + 3 * _columns(entries)
    figure = require("matplotlib.pyplot", "plot").figure(figsize=(width, 4.4), layout="constrained")
    return figure.add_subplot()  # type: ignore[no-any-return]


def _plot_path(found: PenaltyPath, held_out: bool, ax: Axes | None) -> Axes:
    order = np.argsort(-found.l1)
    l1 = found.l1[order]
    if held_out:
        if found.loss is None or found.standard_error is None:
            raise ValueError("this path has no held-out loss: give it folds")
        ax = ax or _new_axes(1)
        ax.errorbar(l1, found.loss[order], found.standard_error[order], color=_COLOURS[0])
    else:
        names = np.reshape(found.names, found.penalized.T.shape).T.ravel()
        curves = np.moveaxis((found.x * found.penalized)[order], 0, -1).reshape(-1, len(l1))
        # The coefficients that last longest get a colour and a name. Unused ones are left out.
        lasting = np.count_nonzero(curves, 1)
        drawn = np.argsort(-lasting, kind="stable")[: np.count_nonzero(lasting)]
        ax = ax or _new_axes(min(len(drawn), len(_COLOURS)))
        for j, colour in zip(drawn, _COLOURS, strict=False):
            ax.plot(l1, curves[j], color=colour, label=names[j], gid=_RUN)
        ax.plot(l1, curves[drawn[len(_COLOURS) :]].T, color="silver", linewidth=0.8, zorder=1)
    if found.best is not None:
        ax.axvline(found.best, color="grey", linestyle="dotted", label="best")
    ax.set(
        xscale="log" if l1[-1] else "linear",
        xlabel="l1",
        ylabel="held-out loss" if held_out else "coefficient",
    )
    ax.xaxis.set_inverted(True)
    ax.grid(alpha=0.25)
    _add_legend(ax)
    return ax


def _named(results: Any) -> list[tuple[str, Result]]:
    given = results.values() if isinstance(results, Mapping) else results
    runs = list(given) if isinstance(given, Iterable) else [given]
    if not all(isinstance(out, Result) for out in runs):
        raise TypeError("plot takes a Result, or a list or dict of them; of (x, out), pass out")
    if not runs:
        raise ValueError("plot needs at least one Result")
    names = results if isinstance(results, Mapping) else labels([out.options for out in runs])
    return list(zip(map(str, names), runs, strict=True))


def _floor(curves: list[Array]) -> float:
    """Return where a log axis shows zero: a little under the least positive value."""
    values = np.concatenate(curves)
    positive = values[values > 0]
    return float(positive.min()) / 3 if positive.size else 1e-16


def _top(curves: list[Array], runs: list[Result], logarithmic: bool) -> float:
    """Return where diverged runs leave the picture, so that they do not flatten the others."""
    pairs = zip(curves, runs, strict=True)
    sound = [curve for curve, out in pairs if out.status is not Status.DIVERGED]
    values = np.concatenate([*sound, *(curve[:1] for curve in curves)])
    if not sound or not np.isfinite(values).any():
        return 1e100  # Matplotlib's own arithmetic overflows near the largest floats
    low, high = float(np.nanmin(values)), float(np.nanmax(values))
    return 100 * max(high, 1e-300) if logarithmic else high + 0.5 * (high - low or 1)


def _draw(ax: Axes, along: Array, curve: Array, top: float, name: str, out: Result, i: int) -> None:
    style: dict[str, Any] = {"marker": "o"} if curve.size == 1 else {}
    if out.status is Status.DIVERGED:
        above = np.flatnonzero(curve > top)
        end = above[0] + 1 if above.size else curve.size
        along, curve, name = along[:end], np.minimum(curve[:end], top), f"{name} (diverged)"
        style = {"marker": "X", "markersize": 9, "markevery": slice(-1, None)}
    lap, colour = divmod(i, len(_COLOURS))
    dashes = _DASHES[lap % len(_DASHES)]
    ax.plot(along, curve, color=_COLOURS[colour], linestyle=dashes, label=name, gid=_RUN, **style)


def _columns(entries: int) -> int:
    return math.ceil(entries / _LEGEND_ROWS)


def _entries(ax: Axes) -> list[Any]:
    """Return what belongs in the legend. Matplotlib would leave out a run labelled "_base"."""
    runs = [line for line in ax.lines if line.get_gid() == _RUN]
    return runs + [handle for handle in ax.get_legend_handles_labels()[0] if handle not in runs]


def _add_legend(ax: Axes) -> None:
    entries = _entries(ax)
    style: dict[str, Any] = {"loc": "best"}
    if len(entries) > _LEGEND_INSIDE_UP_TO:
        style = {"loc": "upper left", "bbox_to_anchor": (1.01, 1), "ncols": _columns(len(entries))}
        style |= {"frameon": False, "handlelength": 3}
    legend = ax.legend(entries, [""] * len(entries), fontsize="small", **style)
    for text, entry in zip(legend.get_texts(), entries, strict=True):
        text.set(text=entry.get_label(), parse_math=entry.get_gid() != _RUN)

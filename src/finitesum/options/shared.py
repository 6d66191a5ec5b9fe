"""The options that every method shares."""

import copy
import math
import os
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, ClassVar, Literal, Self

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import (
    function,
    non_negative,
    one_of,
    optional,
    positive,
    switch,
    whole,
)
from finitesum.inputs.structure import Layout
from finitesum.rules.base import BaseRule, Unsaved, check_usable
from finitesum.settings import Settings, fitted_weights, setting, weights
from finitesum.stepping.region import checked_bounds

# The traits of a field that steers one call and has no effect on the path of x.
_OF_THE_CALL: dict[str, Any] = {"resuming": "fresh", "labelled": False}


def _rng(name: str, value: Any) -> Any:
    try:
        np.random.default_rng(value)  # draws nothing from a Generator
    except (TypeError, ValueError) as error:
        demand = f"{name} must be a seed of 0 or more, or whatever else default_rng takes"
        raise type(error)(f"{demand}; got {value!r}") from None
    return value


def _path(name: str, value: object) -> object:
    if not isinstance(value, str | os.PathLike):
        raise TypeError(f"{name} must be a path; got {value!r}")
    return value


def _saved_rng(rng: object) -> int | None:
    return int(rng) if isinstance(rng, int | np.integer) else None


def _validation(name: str, value: object) -> object:
    return value if value is Unsaved.VALIDATION else function(name, value)


def _saved_validation(value: object) -> object:
    return None if value is None else Unsaved.VALIDATION


def _left_out(value: object) -> None:
    return None


@dataclass(kw_only=True)
class RunOptions(Settings):
    """The fields that a run itself reads, whatever its solver. `Options` describes them."""

    title: ClassVar[str]

    maxit: int = setting(5000, whole(0), resuming="fresh", stacking="same")
    verbose: int = setting(1, one_of(0, 1, 2), stacking="ignores", **_OF_THE_CALL)
    rng: Any = setting(None, optional(_rng), resuming="fresh", stacking="ignores", saved=_saved_rng)
    gtol: float | None = setting(None, optional(non_negative), resuming="fresh")
    callback: Callable[[Any], object] | None = setting(
        None, optional(function), saved=_left_out, **_OF_THE_CALL
    )
    bounds: Any = setting(None, optional(checked_bounds))
    l1: Any = setting(0.0, weights)
    checkpoint: str | os.PathLike[str] | None = setting(
        None, optional(_path), resuming="free", labelled=False, saved=_left_out
    )
    checkpoint_every: float = setting(
        60, non_negative, resuming="free", stacking="ignores", labelled=False
    )
    progress: bool = setting(False, switch, **_OF_THE_CALL)

    def fill_in(self, N: int) -> None:
        """Set the defaults that depend on the number of samples."""

    def last_step(self, N: int) -> int:
        """Return the step after which a run on N samples ends."""
        return self.maxit

    def draw_seed(self) -> int:
        """Draw the one number that a run takes from `rng`."""
        return int(np.random.default_rng(self.rng).integers(2**63))

    def check_for(self, x: Array) -> None:
        """Refuse settings that cannot work on this x."""

    def flattened(self, layout: Layout | None) -> Self:
        """Return the options with what is given in x's structure as flat vectors."""
        if layout is None:
            return self
        flat = copy.copy(self)
        for name in {"l1", "weight_decay"} & vars(self).keys():
            setattr(flat, name, layout.joined(layout.values(getattr(self, name), name)))
        if self.bounds is not None:
            flat.bounds = tuple(map(layout.joined, layout.sides(self.bounds)))
        return flat.checked()


@dataclass(kw_only=True)
class Options(RunOptions):
    """The options that all methods share. Every method accepts one of these.

    A field can be set afterwards; a misspelt one raises. Values are checked when the object is made
    and when a run starts.

    Parameters
    ----------
    maxit : int, default 5000
        The number of steps. A whole float such as 1e4 counts.
    batchsize : int, default 10
        Samples per step. It may exceed N.
    verbose : {0, 1, 2}, default 1
        0 is silent. 1 prints the first logged row, the last, and at most one a second between.
        2 prints them all.
    epochs : float, optional
        Take ``ceil(epochs * N / batchsize)`` steps, in place of `maxit`. The decimal is taken as
        it is written, so 1.1 epochs of 100 samples in tens are exactly 11 steps.
    log_every : float, default 1
        Epochs between logged points, which under variance reduction are the anchors.
    rng : int or numpy.random.Generator, optional
        Anything that `numpy.random.default_rng` takes. A run draws one seed from it.
    sampling : {"replacement", "shuffle", "cyclic"}, default "replacement"
        Uniform draws, successive permutations, or 0, 1, 2, ... Each is one endless stream that
        is cut into full batches.
    gtol : float, optional
        Stop at a logged point whose gradient norm is at most this.
    callback : callable, optional
        Called with a `Result` at each logged point after the start; its log is read-only.
        Returning True or raising StopIteration ends the run.
    bounds : tuple or scipy.optimize.Bounds, optional
        ``(lower, upper)``, each a number, an array of x's shape or None. x0 and every step are
        clipped, and norms are of the projected gradient, ``clip(g, x - upper, x - lower)``. SciPy's
        list of ``(low, high)`` pairs works too, unless it could also be ``(lower, upper)``.
    l1 : float, array or dict, default 0
        Add ``sum(l1 * |x|)`` to f. A coordinate that would cross zero stops there, so the zeros are
        exact, and norms are of the smallest subgradient. A number, here or as a bound, leaves
        a ready-made problem's intercept free.
    variance_reduction : {False, True, "plain"}, default False
        Correct each gradient with the full one of the last logged point (SVRG), and undo any
        epoch in which f rose. "plain" is the textbook's SVRG, which undoes nothing and can diverge.
    validation : callable, optional
        ``validation(x)`` returns a number, such as a held-out loss. It is called at each logged
        point and kept in the result, whose x is then the point with the least value.
    patience : int, optional
        End the run after so many logged points in a row without a new least value.
    checkpoint : path, optional
        Save the run here as it goes, on an interrupt, and at the end.
    checkpoint_every : float, default 60
        Seconds between checkpoints.
    progress : bool, default False
        Show a tqdm bar in place of the table. It needs the extra ``progress``.

    Examples
    --------
    >>> from finitesum import Options
    >>> opts = Options(batchsize=32, rng=0)
    >>> opts.maxiter = 200
    Traceback (most recent call last):
    AttributeError: Options has no field 'maxiter'. Did you mean 'maxit'?
    """

    batchsize: int = setting(10, whole(1, 10**9), stacking="same")
    epochs: float | None = setting(None, optional(non_negative), resuming="fresh", stacking="same")
    log_every: float = setting(1, positive, stacking="same")
    sampling: Literal["replacement", "shuffle", "cyclic"] = setting(
        "replacement", one_of("replacement", "shuffle", "cyclic"), stacking="same"
    )
    variance_reduction: bool | Literal["plain"] = setting(
        False, one_of(False, True, "plain"), labelled=False
    )
    validation: Callable[[Any], float] | None = setting(
        None, optional(_validation), resuming="free", labelled=False, saved=_saved_validation
    )
    patience: int | None = setting(None, optional(whole(1)), resuming="free")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.epochs is not None and self.maxit != Options.maxit:
            raise ValueError(
                f"give epochs or maxit, not both; got epochs={self.epochs} and maxit={self.maxit}"
            )

    def last_step(self, N: int) -> int:
        if self.epochs is None:
            return self.maxit
        return math.ceil(Fraction(str(self.epochs)) * N / self.batchsize)  # exactly as written

    def given(self) -> dict[str, Any]:
        """Return the fields that the user chose. The defaults of a subclass count as chosen."""
        names = self.named() if type(self) is Options else vars(self)
        return {name: getattr(self, name) for name in names}


@dataclass(kw_only=True)
class MethodOptions(BaseRule, Options):
    """A rule's fields together with the shared ones. Each method has one subclass."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variance_reduction and self.has_weight_decay():
            raise ValueError(
                "weight_decay is no part of f, so it cannot go with variance_reduction. "
                "Add a penalty to your functions, such as the ready-made problems' mu."
            )

    def check_for(self, x: Array) -> None:
        check_usable(self, x.dtype)
        if isinstance(self.validation, Unsaved):
            raise ValueError(
                "this run had a validation function, and functions are not saved: resume it with "
                "validation= that function, or with validation=None and patience=None"
            )
        if self.patience is not None and self.validation is None:
            raise ValueError("patience needs validation, a function that scores each logged point")
        fitted_weights("weight_decay", self.weight_decay, x)


def options_for(kind: type[MethodOptions], opts: object) -> MethodOptions:
    """Return a run's own checked copy of what the user passed as `opts`."""
    if opts is None:
        return kind()
    if isinstance(opts, kind):
        return opts.checked()
    if isinstance(opts, Options) and not isinstance(opts, BaseRule):
        return kind(**opts.given())
    fields = "**opts" if isinstance(opts, dict) else "..."
    raise TypeError(
        f"opts must be {kind.__name__} or Options; got {type(opts).__name__}. "
        f"Call {kind.call.format(f'{kind.__name__}({fields})')}."
    )

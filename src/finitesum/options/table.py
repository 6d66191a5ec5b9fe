"""The options class of each method, and the one table of methods."""

import copy
import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import non_negative, optional, refuse_unknown, whole
from finitesum.options.shared import MethodOptions, Options, RunOptions
from finitesum.rules.adadelta import AdaDelta
from finitesum.rules.adagrad import AdaGrad
from finitesum.rules.adam import Adam
from finitesum.rules.rmsprop import RMSProp
from finitesum.rules.sgd import SGD
from finitesum.rules.tuning_free import NO_L1, TuningFree
from finitesum.settings import setting, traits_of


@dataclass(kw_only=True)
class AdaDeltaOptions(AdaDelta, MethodOptions):
    """The options of `adadelta`: the fields of `AdaDelta` and of `Options`.

    Examples
    --------
    >>> import finitesum as fs
    >>> opts = fs.AdaDeltaOptions(rho=0.9, maxit=300, batchsize=2, verbose=0)
    >>> fs.minimize(fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0]), opts).nit
    300
    """


@dataclass(kw_only=True)
class SGDOptions(SGD, MethodOptions):
    """The options of `sgd`: the fields of `SGD` and of `Options`.

    Examples
    --------
    >>> import finitesum as fs
    >>> opts = fs.SGDOptions(alpha=0.1, maxit=300, batchsize=2, verbose=0)
    >>> fs.minimize(fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0]), opts).nit
    300
    """


@dataclass(kw_only=True)
class AdaGradOptions(AdaGrad, MethodOptions):
    """The options of `adagrad`: the fields of `AdaGrad` and of `Options`.

    Examples
    --------
    >>> import finitesum as fs
    >>> opts = fs.AdaGradOptions(alpha=1, maxit=300, batchsize=2, verbose=0)
    >>> fs.minimize(fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0]), opts).nit
    300
    """


@dataclass(kw_only=True)
class RMSPropOptions(RMSProp, MethodOptions):
    """The options of `rmsprop`: the fields of `RMSProp` and of `Options`.

    Examples
    --------
    >>> import finitesum as fs
    >>> opts = fs.RMSPropOptions(rho=0.99, maxit=300, batchsize=2, verbose=0)
    >>> fs.minimize(fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0]), opts).nit
    300
    """


@dataclass(kw_only=True)
class AdamOptions(Adam, MethodOptions):
    """The options of `adam`: the fields of `Adam` and of `Options`.

    Examples
    --------
    >>> import finitesum as fs
    >>> opts = fs.AdamOptions(alpha=0.01, maxit=300, batchsize=2, verbose=0)
    >>> fs.minimize(fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0]), opts).nit
    300
    """


#: By default `train` takes batches of an epoch's eighth, up to so many samples. Below that size a
#: gradient usually costs less than the step. It takes at least so many epochs and steps.
_BATCHES, _LARGEST_BATCH, _LEAST_EPOCHS, _LEAST_STEPS = 8, 128, 10, 2000


@dataclass(kw_only=True)
class TuningFreeOptions(TuningFree, MethodOptions):
    """The options of `train`: the fields of `TuningFree` and of `Options`.

    Three defaults differ. `sampling` is "shuffle". `batchsize` is an eighth of N, and at most 128.
    Without `epochs` or `maxit`, a run takes 10 epochs, or as many as make 2,000 steps.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> fs.train(p, fs.TuningFreeOptions(epochs=50, verbose=0)).nit
    100
    """

    batchsize: Any = setting(None, optional(traits_of(Options)["batchsize"].check))
    sampling: Any = setting("shuffle", traits_of(Options)["sampling"].check)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.variance_reduction:
            raise ValueError(
                "TuningFree takes no variance_reduction, since its average already removes the "
                "noise. For the exact minimum, call minimize."
            )

    def fill_in(self, N: int) -> None:
        values = vars(self)  # so that neither counts as named
        values["batchsize"] = self.batchsize or min(math.ceil(N / _BATCHES), _LARGEST_BATCH)
        if self.epochs is None and "maxit" not in self.named():
            values["epochs"] = max(_LEAST_EPOCHS, math.ceil(_LEAST_STEPS * self.batchsize / N))

    def check_for(self, x: Array) -> None:
        super().check_for(x)
        if np.any(self.l1):
            raise ValueError(NO_L1)


@dataclass(kw_only=True)
class NewtonOptions(RunOptions):
    """The options of the sampled Newton method, which `minimize` uses by default.

    It also has these fields of `Options`: `maxit`, which here counts iterations, `gtol`, `bounds`,
    `l1`, `callback`, `verbose`, `progress`, `rng`, `checkpoint` and `checkpoint_every`. With
    ``rng=None`` the seed is fixed, so the same call gives the same bits.

    Parameters
    ----------
    ftol : float, default 1e-10
        A ready-made problem has converged when an exact step moves no score by over
        ``10 * sqrt(ftol)`` units. Your own functions have when ``f - f*`` is at most `ftol` times
        the smaller of ``|f|`` and the fall from x0. docs/newton.md has the details.

    Examples
    --------
    >>> import finitesum as fs
    >>> p = fs.LeastSquares([[1.0], [2.0]], [1.0, 2.0])
    >>> fs.minimize(p, fs.NewtonOptions(bounds=(None, 0.5), verbose=0)).x
    array([0.5])
    """

    title = "Newton"

    maxit: int = setting(100_000, whole(0), resuming="fresh", stacking="same")
    ftol: float = setting(1e-10, non_negative, resuming="fresh")

    def draw_seed(self) -> int:
        return 0 if self.rng is None else super().draw_seed()


#: By the name that saved runs and `scipy_method` use.
METHODS: dict[str, type[RunOptions]] = {
    "adadelta": AdaDeltaOptions,
    "sgd": SGDOptions,
    "adagrad": AdaGradOptions,
    "rmsprop": RMSPropOptions,
    "adam": AdamOptions,
    "tuningfree": TuningFreeOptions,
    "newton": NewtonOptions,
}


def chosen_options(
    call: str, opts: object, fields: dict[str, Any], default: RunOptions
) -> RunOptions:
    """Return a run's own checked options: `opts`, with `fields` in place of its own.

    None stands for `default`, and plain `Options` for the method of `default`.
    """
    kind = type(default)
    if opts is None or isinstance(opts, MethodOptions | NewtonOptions):
        options = copy.copy(opts or default)
    elif isinstance(opts, Options):
        own, traits = opts.checked().given(), traits_of(type(opts))
        unused = [n for n in own if n not in traits_of(kind) and not traits[n].is_default(own[n])]
        _refuse_batch_settings(unused)
        options = kind(**{name: value for name, value in own.items() if name in traits_of(kind)})
    else:
        raise TypeError(
            f"opts must be options such as {kind.__name__}(...); got {type(opts).__name__}. "
            f"A start goes in the keyword x0, as in {call}(problem, x0=start)."
        )
    known = traits_of(type(options))
    _refuse_batch_settings([n for n in fields if n in traits_of(Options) and n not in known])
    refuse_unknown(f"{call} with {type(options).__name__}", fields, known)
    if "epochs" in known and fields.keys() & {"epochs", "maxit"}:  # either replaces the other
        fields = {"epochs": None, "maxit": known["maxit"].default} | fields
    for name, value in fields.items():
        setattr(options, name, value)
    return options.checked()


def _refuse_batch_settings(names: list[str]) -> None:
    if names:
        name = names[0]
        raise ValueError(
            f"{name} is a setting of the batch methods, and the Newton method has none. "
            f"Leave it out, call train, or choose a method, as in AdaDeltaOptions({name}=...)."
        )

"""The options class of each method, and the one table of methods."""

from dataclasses import dataclass

from finitesum.options.shared import MethodOptions, Options, RunOptions, options_for
from finitesum.rules.adadelta import AdaDelta
from finitesum.rules.adagrad import AdaGrad
from finitesum.rules.adam import Adam
from finitesum.rules.rmsprop import RMSProp
from finitesum.rules.sgd import SGD
from finitesum.settings import non_negative, setting, traits_of, whole


@dataclass(kw_only=True)
class AdaDeltaOptions(AdaDelta, MethodOptions):
    """The options of `adadelta`: the fields of `AdaDelta` and of `Options`."""


@dataclass(kw_only=True)
class SGDOptions(SGD, MethodOptions):
    """The options of `sgd`: the fields of `SGD` and of `Options`."""


@dataclass(kw_only=True)
class AdaGradOptions(AdaGrad, MethodOptions):
    """The options of `adagrad`: the fields of `AdaGrad` and of `Options`."""


@dataclass(kw_only=True)
class RMSPropOptions(RMSProp, MethodOptions):
    """The options of `rmsprop`: the fields of `RMSProp` and of `Options`."""


@dataclass(kw_only=True)
class AdamOptions(Adam, MethodOptions):
    """The options of `adam`: the fields of `Adam` and of `Options`."""


@dataclass(kw_only=True)
class NewtonOptions(RunOptions):
    """The options of the sampled Newton method, which `minimize` uses by default.

    It also has these fields of `Options`: `maxit`, which here counts iterations, `gtol`, `bounds`,
    `l1`, `callback`, `verbose`, `progress`, `rng`, `checkpoint` and `checkpoint_every`. With
    ``rng=None`` the seed is fixed, so the same call gives the same bits.

    Parameters
    ----------
    ftol : float, default 1e-10
        The run has converged when the estimate of ``f - f*`` is at most `ftol` times the smaller
        of ``|f|`` and the fall from x0, or is too small for the rounding of f to show.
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
    "newton": NewtonOptions,
}


def options_for_minimize(opts: object, saved: RunOptions | None) -> RunOptions:
    """Return a run's own checked copy of `opts`, as the options of the method that they choose."""
    if opts is None:
        return NewtonOptions() if saved is None else saved.checked()
    if isinstance(opts, MethodOptions | NewtonOptions):
        return opts.checked()
    if not isinstance(opts, Options):
        raise TypeError(
            "opts must be options such as NewtonOptions(...) or AdaDeltaOptions(...); "
            f"got {type(opts).__name__}. A start goes in the keyword x0."
        )
    if isinstance(saved, MethodOptions):
        return options_for(type(saved), opts)
    opts, known = opts.checked(), traits_of(NewtonOptions)
    for name, traits in traits_of(type(opts)).items():
        if name not in known and not traits.is_default(getattr(opts, name)):
            raise ValueError(
                f"{name} is a setting of the batch methods, and the Newton method has none. "
                f"Leave it out, or choose a method, as in AdaDeltaOptions({name}=...)."
            )
    return NewtonOptions(**{name: value for name, value in opts.given().items() if name in known})

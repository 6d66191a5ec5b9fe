"""The options class of each method, and the one table of methods."""

from dataclasses import dataclass

from finitesum.options.shared import MethodOptions, RunOptions
from finitesum.rules.adadelta import AdaDelta
from finitesum.rules.adagrad import AdaGrad
from finitesum.rules.adam import Adam
from finitesum.rules.rmsprop import RMSProp
from finitesum.rules.sgd import SGD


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


#: By the name that saved runs and `scipy_method` use.
METHODS: dict[str, type[RunOptions]] = {
    "adadelta": AdaDeltaOptions,
    "sgd": SGDOptions,
    "adagrad": AdaGradOptions,
    "rmsprop": RMSPropOptions,
    "adam": AdamOptions,
}

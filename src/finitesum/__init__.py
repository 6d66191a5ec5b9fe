"""Stochastic optimisers for ``f(x) = (1/N) sum f_i(x)``, in NumPy. Start with `adadelta`."""

from finitesum.gradient_check import check_gradient
from finitesum.methods import (
    AdaDeltaOptions,
    AdaGradOptions,
    AdamOptions,
    RMSPropOptions,
    SGDOptions,
    adadelta,
    adagrad,
    adam,
    rmsprop,
    sgd,
)
from finitesum.plotting import plot
from finitesum.problems.least_squares import LeastSquares
from finitesum.problems.logistic import Logistic
from finitesum.rules.adadelta_rule import AdaDelta
from finitesum.rules.adagrad_rule import AdaGrad
from finitesum.rules.adam_rule import Adam
from finitesum.rules.rmsprop_rule import RMSProp
from finitesum.rules.sgd_rule import SGD
from finitesum.running.options import Options
from finitesum.running.result import ConvergenceWarning, DivergenceError, Result
from finitesum.running.state import Status
from finitesum.scipy_adapter import scipy_method
from finitesum.stepping.sparse_gradient import SparseGradient
from finitesum.stepping.stepper import Stepper
from finitesum.sweeping.comparison import sweep

__all__ = [
    "SGD",
    "AdaDelta",
    "AdaDeltaOptions",
    "AdaGrad",
    "AdaGradOptions",
    "Adam",
    "AdamOptions",
    "ConvergenceWarning",
    "DivergenceError",
    "LeastSquares",
    "Logistic",
    "Options",
    "RMSProp",
    "RMSPropOptions",
    "Result",
    "SGDOptions",
    "SparseGradient",
    "Status",
    "Stepper",
    "adadelta",
    "adagrad",
    "adam",
    "check_gradient",
    "plot",
    "rmsprop",
    "scipy_method",
    "sgd",
    "sweep",
]

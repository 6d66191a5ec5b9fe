"""Optimisers for ``f(x) = (1/N) sum f_i(x)``. Start with `adadelta`, `train` or `minimize`."""

from finitesum.analysis.path import path
from finitesum.analysis.summary import summary
from finitesum.calls.gradient_check import check_gradient
from finitesum.calls.methods import adadelta, adagrad, adam, minimize, rmsprop, sgd, train
from finitesum.calls.scipy_adapter import scipy_method
from finitesum.calls.sweep import sweep
from finitesum.display.plotting import plot
from finitesum.errors import DivergenceError
from finitesum.inputs.sparse_gradient import SparseGradient
from finitesum.options.shared import Options
from finitesum.options.table import (
    AdaDeltaOptions,
    AdaGradOptions,
    AdamOptions,
    NewtonOptions,
    RMSPropOptions,
    SGDOptions,
    TuningFreeOptions,
)
from finitesum.problems.models import Huber, LeastSquares, Logistic, Poisson, Softmax, Tweedie
from finitesum.problems.problem import Problem
from finitesum.results.record import Status
from finitesum.results.result import ConvergenceWarning, Result
from finitesum.rules.adadelta import AdaDelta
from finitesum.rules.adagrad import AdaGrad
from finitesum.rules.adam import Adam
from finitesum.rules.rmsprop import RMSProp
from finitesum.rules.schedules import cosine
from finitesum.rules.sgd import SGD
from finitesum.rules.tuning_free import TuningFree
from finitesum.stepping.stepper import Stepper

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
    "Huber",
    "LeastSquares",
    "Logistic",
    "NewtonOptions",
    "Options",
    "Poisson",
    "Problem",
    "RMSProp",
    "RMSPropOptions",
    "Result",
    "SGDOptions",
    "Softmax",
    "SparseGradient",
    "Status",
    "Stepper",
    "TuningFree",
    "TuningFreeOptions",
    "Tweedie",
    "adadelta",
    "adagrad",
    "adam",
    "check_gradient",
    "cosine",
    "minimize",
    "path",
    "plot",
    "rmsprop",
    "scipy_method",
    "sgd",
    "summary",
    "sweep",
    "train",
]

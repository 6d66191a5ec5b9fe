"""Optimisers for ``f(x) = (1/N) sum f_i(x)``, in NumPy. Start with `minimize`."""

from finitesum.display.plotting import plot
from finitesum.gradient_check import check_gradient
from finitesum.methods import adadelta, adagrad, adam, minimize, rmsprop, sgd
from finitesum.options.shared import Options
from finitesum.options.table import (
    AdaDeltaOptions,
    AdaGradOptions,
    AdamOptions,
    NewtonOptions,
    RMSPropOptions,
    SGDOptions,
)
from finitesum.problems.models import Huber, LeastSquares, Logistic, Poisson, Softmax
from finitesum.problems.problem import Problem
from finitesum.record import Status
from finitesum.result import ConvergenceWarning, DivergenceError, Result
from finitesum.rules.adadelta import AdaDelta
from finitesum.rules.adagrad import AdaGrad
from finitesum.rules.adam import Adam
from finitesum.rules.rmsprop import RMSProp
from finitesum.rules.schedules import cosine
from finitesum.rules.sgd import SGD
from finitesum.scipy_adapter import scipy_method
from finitesum.stepping.sparse_gradient import SparseGradient
from finitesum.stepping.stepper import Stepper
from finitesum.sweeping.sweep import sweep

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
    "adadelta",
    "adagrad",
    "adam",
    "check_gradient",
    "cosine",
    "minimize",
    "plot",
    "rmsprop",
    "scipy_method",
    "sgd",
    "sweep",
]

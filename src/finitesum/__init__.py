"""Stochastic optimisers for ``f(x) = (1/N) sum f_i(x)``, in NumPy. Start with `adadelta`."""

from finitesum.rules.adadelta_rule import AdaDelta
from finitesum.rules.adagrad_rule import AdaGrad
from finitesum.rules.adam_rule import Adam
from finitesum.rules.rmsprop_rule import RMSProp
from finitesum.rules.sgd_rule import SGD
from finitesum.stepping.sparse_gradient import SparseGradient
from finitesum.stepping.stepper import Stepper

__all__ = ["SGD", "AdaDelta", "AdaGrad", "Adam", "RMSProp", "SparseGradient", "Stepper"]

"""What the stepper needs to know of a rule."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from finitesum.arrays import Array
from finitesum.settings import Settings, checks_of, number, positive, setting

Arrays = Sequence[Array]
StepSize = float | Callable[[int], float]

_constant_step = number("a finite number above 0, or a function of k", lambda v: v > 0)


def step_size(name: str, value: object) -> object:
    """Check `alpha`, which is a number or a schedule."""
    return value if callable(value) else _constant_step(name, value)


class Slot(NamedTuple):
    """One state array of a rule.

    It starts at `rest`. Where g is zero, its distance from `rest` shrinks by `decay` each step.
    A `momentum` array goes on moving x there.
    """

    rest: float
    decay: float
    momentum: bool = False


@dataclass(kw_only=True)
class Rule(Settings, ABC):
    """An elementwise step ``x -= gain * direction``.

    In a stack of runs the numeric fields are arrays, so the methods do arithmetic on them and never
    branch on them.
    """

    title: ClassVar[str]  # in lower case, the name of the method's function

    alpha: StepSize = setting(1e-2, step_size)

    def __new__(cls, *args: object, **fields: object) -> Self:
        if args or "x0" in fields:
            raise TypeError(
                f"{cls.__name__} only holds settings, given by keyword. To run the method, "
                f"call {cls.title.lower()}(x0, N, pgfun, fun, opts)."
            )
        return super().__new__(cls, **fields)

    @abstractmethod
    def slots(self) -> tuple[Slot, ...]:
        """Declare the state arrays."""

    @abstractmethod
    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        """Return the gain of step k, and then the numbers that `direction` takes."""

    @abstractmethod
    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        """Update `state` in place and return the direction. Two scratch arrays are on loan."""

    def varies_until(self) -> float:
        """Return the step after which `coefficients` no longer depends on k."""
        return 0

    def ceiling(self, limits: "np.finfo[Any]") -> float:
        """Return the largest state value with which the step can still be computed."""
        return float(limits.max)

    @property
    def pays_for_nonzeros_only(self) -> bool:
        """Whether x rests where g is zero, so that a sparse gradient makes a cheaper step."""
        return not any(slot.momentum for slot in self.slots())


def own_fields(rule: Rule) -> list[str]:
    """Name the fields of the formula, without those of a run that the object may also hold."""
    formula = next(kind for kind in type(rule).__mro__ if "title" in vars(kind))
    return list(checks_of(formula))


def check_precision(rule: Rule, dtype: np.dtype[Any]) -> None:
    """Refuse a positive setting that `dtype` would turn into zero or infinity."""
    limits = np.finfo(dtype)
    low, high = float(limits.tiny), float(limits.max)
    for name in own_fields(rule):
        value = getattr(rule, name)
        must_be_positive = checks_of(type(rule))[name] in (positive, step_size)
        if must_be_positive and not callable(value) and not low <= value <= high:
            raise ValueError(
                f"{name} must lie between {low:.2g} and {high:.2g} when x is {dtype}; got {value}"
            )


@dataclass(kw_only=True)
class AdaptiveRule(Rule):
    """A rule that divides by the root of squared gradients, with `thres` inside the root."""

    thres: float = setting(1e-7, positive)

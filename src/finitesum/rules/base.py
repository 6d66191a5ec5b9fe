"""What a rule declares. Each default is the safe one; a rule asks for the short cuts."""

import enum
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from finitesum.inputs.arrays import Array
from finitesum.inputs.checks import non_negative, number, optional, positive
from finitesum.inputs.structure import is_structure
from finitesum.rules.schedules import Cosine
from finitesum.settings import Settings, setting, traits_of, weights

Arrays = Sequence[Array]
StepSize = float | Callable[[int], float]

_constant_step = number("a finite number above 0, or a function of k", lambda v: v > 0)


class Unsaved(enum.Enum):
    """What a loaded run has in place of a function."""

    SCHEDULE = "schedule"
    VALIDATION = "validation"


def _step_size(name: str, value: object) -> object:
    return value if callable(value) or value is Unsaved.SCHEDULE else _constant_step(name, value)


def step_size(default: float) -> Any:
    """Declare `alpha`, which is a number or a schedule."""
    return setting(default, _step_size, resuming="free", stacking="varies", saved=_saved_step_size)


def threshold() -> Any:
    """Declare `thres`, which stands inside a root."""
    return setting(1e-7, positive, stacking="varies")


def _saved_step_size(alpha: Any) -> object:
    return Unsaved.SCHEDULE if callable(alpha) and not isinstance(alpha, Cosine) else alpha


def scheduled(schedule: Any, k: int) -> float:
    """Return the checked value of a schedule at step k."""
    alpha = schedule(k)
    if type(alpha) is not float or not 0 <= alpha < math.inf:
        alpha = non_negative(f"the value of the schedule alpha({k})", alpha)
    return alpha  # type: ignore[no-any-return]


class Slot(NamedTuple):
    """One state array of a rule, which starts at `rest`. Its name is part of the file format.

    Where g is zero, its distance from `rest` shrinks by `decay` each step. Variance reduction
    zeroes a `momentum` array when it undoes an epoch.
    """

    name: str
    rest: float
    decay: float
    momentum: bool = False


@dataclass(kw_only=True)
class BaseRule(Settings):
    """What every rule has. A rule turns a gradient into a step."""

    title: ClassVar[str]
    #: How the method is run, for messages. {} stands for the options.
    call: ClassVar[str] = "minimize(problem, {})"

    alpha: StepSize = step_size(1e-2)
    clip_norm: float | None = setting(None, optional(positive))
    weight_decay: Any = setting(0.0, weights)

    def __new__(cls, *args: object, **fields: object) -> Self:
        if args or "x0" in fields:
            raise TypeError(
                f"{cls.__name__} only holds settings, given by keyword. To run the method, "
                f"call {cls.call.format('opts')}."
            )
        return super().__new__(cls, **fields)

    def state_names(self) -> tuple[str, ...]:
        """Return the names of the state arrays that have x's shape."""
        raise NotImplementedError

    def has_weight_decay(self) -> bool:
        """Say whether `weight_decay` may be above zero anywhere."""
        return is_structure(self.weight_decay) or bool(np.count_nonzero(self.weight_decay))


@dataclass(kw_only=True)
class Rule(BaseRule, ABC):
    """An elementwise step ``x -= gain * direction``.

    In a stack of runs, a field declared with ``stacking="varies"`` is an array. So the methods do
    arithmetic on it, and never branch on it.
    """

    @abstractmethod
    def slots(self) -> tuple[Slot, ...]:
        """Declare the state arrays."""

    @abstractmethod
    def coefficients(self, k: int, alpha: float) -> tuple[float, ...]:
        """Return the gain of step k, and then the numbers that `direction` takes."""

    @abstractmethod
    def direction(self, g: Array, state: Arrays, numbers: Arrays, scratch: Arrays) -> Array:
        """Update `state` in place and return the direction. Two scratch arrays are on loan."""

    def state_names(self) -> tuple[str, ...]:
        return tuple(slot.name for slot in self.slots())

    def rate(self, k: int, alpha: float) -> float:
        """Return the step size of step k, by which `weight_decay` is multiplied."""
        return alpha

    def varies_until(self) -> float:
        """Return the step after which `coefficients` no longer depends on k."""
        return math.inf

    def rests_without_gradient(self) -> bool:
        """Say whether, where g is zero, x stays and each slot only decays as declared."""
        return False

    def ceiling(self, limits: np.finfo[Any]) -> float:
        """Return the largest state value with which the step can still be computed."""
        return float(limits.max)

    @property
    def pays_for_nonzeros_only(self) -> bool:
        """Whether a sparse gradient makes a cheaper step."""
        return self.rests_without_gradient() and not self.has_weight_decay()


def check_usable(rule: BaseRule, dtype: np.dtype[Any]) -> None:
    """Refuse a lost schedule, or a positive setting that `dtype` turns into zero or infinity."""
    if isinstance(rule.alpha, Unsaved):
        raise ValueError(
            "this run had a schedule for alpha, and functions are not saved: "
            "resume it with options whose alpha is the schedule"
        )
    limits = np.finfo(dtype)
    low, high = float(limits.tiny), float(limits.max)
    for name, traits in traits_of(type(rule)).items():
        value = getattr(rule, name)
        is_positive = traits.check in (positive, _step_size) and not callable(value)
        if is_positive and not low <= value <= high:
            raise ValueError(
                f"{name} must lie between {low:.2g} and {high:.2g} when x is {dtype}; got {value}"
            )

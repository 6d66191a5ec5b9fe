"""Dataclasses of settings, in which each field states its default and its check once."""

import dataclasses
import difflib
import functools
import math
import numbers
from collections.abc import Callable
from typing import Any, Self

import numpy as np

#: Takes a field's name and value. Returns the value in its plain form, or raises.
Check = Callable[[str, Any], Any]


def setting(default: object, check: Check) -> Any:
    """Declare a field of a `Settings` dataclass."""
    return dataclasses.field(default=default, metadata={"check": check})


def _checks_of(kind: type) -> dict[str, Check | None]:
    return {field.name: field.metadata.get("check") for field in dataclasses.fields(kind)}


#: Returns the names of a dataclass's fields, each with its check.
checks_of: Callable[[type], dict[str, Check | None]] = functools.cache(_checks_of)


@dataclasses.dataclass(kw_only=True)
class Settings:
    """Fields that can be set like a MATLAB struct's, except that a misspelt name raises."""

    def __post_init__(self) -> None:
        values = vars(self)
        for name, check in checks_of(type(self)).items():
            if check is not None:
                values[name] = check(name, values[name])

    def __setattr__(self, name: str, value: object) -> None:
        names = checks_of(type(self))
        if name not in names:
            close = difflib.get_close_matches(name, names, n=1)
            hint = f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(names)}."
            raise AttributeError(f"{type(self).__name__} has no field {name!r}. {hint}")
        super().__setattr__(name, value)

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    def checked(self) -> Self:
        """Return a copy whose values, which may have been set since, are checked again."""
        twin = self.__copy__()
        twin.__post_init__()
        return twin


def _scalar(value: Any) -> Any:
    return value[()] if isinstance(value, np.ndarray) and value.ndim == 0 else value


def number(allowed: str, accepts: Callable[[float], bool], kind: type = float) -> Check:
    """Make the check of a finite real number; `allowed` says in words what `accepts` tests."""

    def check(name: str, value: Any) -> Any:
        value = _scalar(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be {allowed}; got {value!r}")
        # Going through its digits keeps a float32 1.1 the decimal that was written.
        plain: Any = float(str(value)) if isinstance(value, np.floating) else value
        if not (math.isfinite(plain) and accepts(plain)):
            raise ValueError(f"{name} must be {allowed}; got {value}")
        return kind(plain)

    return check


def whole(least: int) -> Check:
    """Make the check of a count. A whole float such as 1e4 passes."""
    return number(f"a whole number, {least} or more", lambda v: v >= least and v == int(v), int)


def one_of(*choices: object, hint: str = "") -> Check:
    """Make the check of a choice among a few values."""

    def check(name: str, value: Any) -> object:
        value = _scalar(value)
        if np.isscalar(value) and value in choices:
            return choices[choices.index(value)]
        raise ValueError(f"{name} must be {' or '.join(map(repr, choices))}; got {value!r}{hint}")

    return check


def optional(check: Check) -> Check:
    """Let None pass as well."""
    return lambda name, value: None if value is None else check(name, value)


def function(name: str, value: object) -> object:
    """Check that a value can be called."""
    if not callable(value):
        raise TypeError(f"{name} must be a function; got {type(value).__name__}")
    return value


positive = number("a finite number above 0", lambda v: v > 0)
non_negative = number("a finite number, 0 or more", lambda v: v >= 0)
decay_rate = number("at least 0 and below 1", lambda v: 0 <= v < 1)
switch = one_of(False, True)

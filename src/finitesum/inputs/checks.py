"""Checks of numbers, choices, keywords and functions."""

import annotationlib
import difflib
import inspect
import numbers
import sys
from collections.abc import Callable, Collection, Iterable
from typing import Any

import numpy as np

#: Takes a field's name and value. Returns the value in its plain form, or raises.
Check = Callable[[str, Any], Any]


def nearest(name: str, known: Collection[str]) -> str:
    """Suggest the name that was meant."""
    close = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {close[0]!r}?" if close else f"It has {', '.join(known)}."


def refuse_unknown(call: str, keywords: Iterable[str], known: Collection[str]) -> None:
    """Refuse a keyword under the name that the user called, with the nearest one that exists."""
    for name in keywords:
        if name not in known:
            raise TypeError(f"{call} has no keyword {name!r}. {nearest(name, known)}")


def _scalar(value: Any) -> Any:
    """Unwrap a 0-d array of any library."""
    return np.asanyarray(value)[()] if getattr(value, "ndim", None) == 0 else value


def number(allowed: str, accepts: Callable[[float], bool], kind: type = float) -> Check:
    """Make the check of a finite real number; `allowed` says in words what `accepts` tests."""

    def check(name: str, value: Any) -> Any:
        value = _scalar(value)
        if isinstance(value, bool) or not isinstance(value, numbers.Real):
            raise TypeError(f"{name} must be {allowed}; got {value!r}")
        # Going through its digits keeps a float32 1.1 the decimal that was written.
        written: Any = float(str(value)) if isinstance(value, np.floating) else value
        if not (abs(written) <= sys.float_info.max and accepts(written)):
            raise ValueError(f"{name} must be {allowed}; got {value}")
        return kind(written)

    return check


def whole(least: int, most: int | None = None) -> Check:
    """Make the check of a count. A whole float such as 1e4 passes."""
    allowed = f"{least} or more" if most is None else f"from {least} to {most:,}"
    return number(f"a whole number, {allowed}", lambda v: least <= v == int(v) <= (most or v), int)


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


def signature(candidate: Callable[..., object], *, follow_wrapped: bool) -> inspect.Signature:
    """Return a function's signature, even if its annotations name what is not imported."""
    how = annotationlib.Format.FORWARDREF
    return inspect.signature(candidate, follow_wrapped=follow_wrapped, annotation_format=how)


positive = number("a finite number above 0", lambda v: v > 0)
non_negative = number("a finite number, 0 or more", lambda v: v >= 0)
switch = one_of(False, True)

"""Errors and warnings that help: they keep finished work, and name the line or the cure."""

import contextlib
import importlib
import inspect
import itertools
import traceback
import warnings
from typing import Any


def attach(error: BaseException, note: str, **work: object) -> None:
    """Set attributes on an exception of any class, with a note that points to them."""
    vars(error).update(work)
    with contextlib.suppress(AttributeError):  # a frozen dataclass takes no note
        error.add_note(note)


def warn_caller(warning: Warning) -> None:
    """Give a warning at the first line outside this library and SciPy."""
    homes = (
        frame.f_globals.get("__name__", "")
        for frame, _ in traceback.walk_stack(inspect.currentframe())
    )
    ours = itertools.takewhile(lambda name: name.split(".")[0] in ("finitesum", "scipy"), homes)
    warnings.warn(warning, stacklevel=1 + len(list(ours)))


def require(module: str, extra: str) -> Any:
    """Import a module, or raise an ImportError that names the extra which brings it."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        package = module.partition(".")[0]
        raise ImportError(
            f"this needs {package}, from the extra finitesum[{extra}]. Run "
            f'`pip install {package}`, or `pip install ".[{extra}]"` in a clone of finitesum.',
            name=package,
        ) from error


class DivergenceError(FloatingPointError):
    """A NaN or infinity appeared, or f ended above its first value by ``100 * (1 + |first f|)``.

    Attributes
    ----------
    result : Result
        The run up to its last good logged point, with the log and ``x_best``. A `Stepper` has no
        run, and gives None.

    Examples
    --------
    >>> import finitesum as fs
    >>> try:
    ...     fs.minimize(fs.LeastSquares([[1.0]], [1.0]), fs.SGDOptions(alpha=100, verbose=0))
    ... except fs.DivergenceError as error:
    ...     print(error.result.x_best)
    [0.]
    """

    result: Any = None


class Unsound(Exception):
    """Tells a run what is wrong with the live point. Users never see one."""

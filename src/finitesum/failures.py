"""Exceptions that carry finished work, and warnings that point to the user's own line."""

import contextlib
import inspect
import itertools
import traceback
import warnings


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

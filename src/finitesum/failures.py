"""Handing finished work to whoever catches an exception."""

import contextlib


def attach(error: BaseException, note: str, **work: object) -> None:
    """Set attributes on an exception of any class, with a note that points to them."""
    vars(error).update(work)
    with contextlib.suppress(AttributeError):  # a frozen dataclass takes no note
        error.add_note(note)

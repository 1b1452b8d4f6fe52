"""Helpers for errors and warnings that explain themselves."""

import reprlib
import sys
import warnings
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from rotonda._base.places import is_ours
from rotonda.errors import RotondaWarning


def warn(message: str) -> None:
    """Warn at the nearest line of the user's own code."""
    frame, level = sys._getframe(), 1
    while frame.f_back and is_ours(frame.f_code):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, RotondaWarning, stacklevel=level)


def add_note(error: BaseException, note: str) -> None:
    """`error.add_note`, also on Python 3.10, and only once for an exception that is raised again."""
    notes = getattr(error, "__notes__", [])
    if note not in notes:
        with suppress(AttributeError):  # a frozen dataclass
            setattr(error, "__notes__", [*notes, note])  # noqa: B010


def listed(names: Iterable[Any], most: int = 12) -> str:
    """'a', 'b' and 'c'"""
    shown = [repr(name) for name in names]
    if len(shown) > most:
        shown[most:] = [f"{len(shown) - most} more"]
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]])) or "none"


def did_you_mean(name: Any, known: Iterable[Any], closely: bool = False) -> str:
    """A sentence, with a space before it, that offers the closest known name. Empty if none is close."""
    from difflib import get_close_matches

    close = get_close_matches(str(name), [str(other) for other in known], n=1, cutoff=0.8 if closely else 0.6)
    return f" Did you mean {close[0]!r}?" if close else ""


def brief(value: Any) -> str:
    """A value's type and a short repr."""
    return f"{type(value).__name__} {reprlib.repr(value)}"

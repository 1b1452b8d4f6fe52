"""Places in the user's code, for the messages that point there."""

from __future__ import annotations

import os
import sys
import warnings
from collections import defaultdict
from types import CodeType
from typing import Any

from rotonda.errors import RotondaWarning

_PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep

# An instruction's offset, not its line: finding the line takes a search through the whole function or module.
Place = tuple[CodeType, int]

_SHOWN: defaultdict[str, dict[Any, Any]] = defaultdict(dict)  # by file, as `__warningregistry__` is


def is_ours(code: CodeType) -> bool:
    return code.co_filename.startswith(_PACKAGE)


def callers_place() -> Place:
    """The nearest call in the user's own code, above the function that asks."""
    frame = sys._getframe(2)
    while frame.f_code.co_filename.startswith(_PACKAGE) and frame.f_back:
        frame = frame.f_back
    return frame.f_code, frame.f_lasti


def file_and_line(place: Place | None) -> tuple[str, int] | tuple[None, None]:
    if place is None:
        return None, None
    code, offset = place
    lines = (line for start, end, line in code.co_lines() if start <= offset < end and line)
    return code.co_filename, next(lines, code.co_firstlineno)


def warn_at(file: str | None, line: int | None, message: str) -> None:
    file = file or "<unknown>"
    warnings.warn_explicit(message, RotondaWarning, file, line or 0, registry=_SHOWN[file])

"""The user's part of a traceback."""

from __future__ import annotations

import os
from collections.abc import Iterator
from types import TracebackType

from rotonda._base.places import is_ours
from rotonda.errors import InvalidUpdateError

_MOST_FRAMES = 5
_MOST_CAUSES = 5
_STANDARD_LIBRARY = (os.path.dirname(os.__file__) + os.sep, "<frozen ")


def with_short_traceback(error: BaseException) -> BaseException:
    """Drop the engine's frames that lead to the user's. Those below the user's last frame say what it called."""
    entries = [*frames_of(error.__traceback__)]
    theirs = [entry for entry in entries if not is_ours(entry.tb_frame.f_code)]
    if not theirs:
        return error.with_traceback(None) if isinstance(error, InvalidUpdateError) else error
    short = theirs.pop()
    for entry in reversed(theirs):
        short = TracebackType(short, entry.tb_frame, entry.tb_lasti, entry.tb_lineno)
    return error.with_traceback(short)


def own_frames(error: BaseException) -> list[tuple[str, int, str]]:
    """The file, line and function of the user's last frames. No source and no variables: they may hold secrets."""
    entries = [entry for entry in frames_of(error.__traceback__) if not is_ours(entry.tb_frame.f_code)]
    own = [each for each in entries if not (_package(each) or _file(each).startswith(_STANDARD_LIBRARY))]
    if not own and (first := next(filter(None, map(_package, entries)), None)):  # their app is installed too
        own = [each for each in entries if _package(each) == first]
    return [(_file(each), each.tb_lineno or 0, each.tb_frame.f_code.co_name) for each in own[-_MOST_FRAMES:]]


def chain_of(error: BaseException) -> list[str]:
    """An error and then its causes, as text that can be stored."""
    texts: list[str] = []
    link: BaseException | None = error
    while link is not None and len(texts) <= _MOST_CAUSES:
        try:
            text = repr(link)
        except Exception:
            text = type(link).__name__
        texts.append(text.encode(errors="backslashreplace").decode())
        link = link.__cause__ if link.__suppress_context__ else link.__context__
    return texts


def _file(entry: TracebackType) -> str:
    return entry.tb_frame.f_code.co_filename.encode(errors="backslashreplace").decode()


def _package(entry: TracebackType) -> str:
    """The name of the installed package that a frame is in, if it is in one."""
    for folder in ("site-packages", "dist-packages"):
        if inside := _file(entry).partition(os.sep + folder + os.sep)[2]:
            return inside.partition(os.sep)[0]
    return ""


def frames_of(traceback: TracebackType | None) -> Iterator[TracebackType]:
    while traceback:
        yield traceback
        traceback = traceback.tb_next

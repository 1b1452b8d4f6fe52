"""Holding off the garbage collector while a large value is rebuilt.

That makes many objects and no garbage. Each pass would age them, and so bring on passes over the whole heap.
"""

import gc
import os
from collections.abc import Callable
from typing import Any

_pauses: set[object] = set()  # under way, in any thread


def without_collecting(build: Callable[[Any], Any], source: Any) -> Any:
    """`build` must run none of the user's code, which could not tell why the collector is off."""
    if not gc.isenabled():
        return build(source)
    pause = object()
    try:
        _pauses.add(pause)
        gc.disable()
        return build(source)
    finally:
        gc.enable()
        _pauses.discard(pause)


def _after_fork() -> None:
    """The thread that would have ended a pause is not in the child."""
    if _pauses:
        _pauses.clear()
        gc.enable()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)

"""An event loop's writes to one SQLite file: all that gather during a commit are handed over together.

A thread for each write would share commits too, but would spend most of its time switching between threads.
"""

from __future__ import annotations

import asyncio
from collections import deque
from collections.abc import Callable, Mapping
from typing import Any, TypeAlias, TypeVar

from rotonda.engine.drivers.aio import Uncancellable
from rotonda.engine.drivers.pool import in_thread

_LARGEST = 256  # writes in one commit, during which readers and other processes wait

W = TypeVar("W")
# Blocks; returns errors, and raises none.
Together: TypeAlias = Callable[[list[W]], Mapping[W, BaseException]]
Entry = tuple[Any, "asyncio.Future[BaseException | None]"]
Key = tuple[asyncio.AbstractEventLoop, Together[Any]]

_waiting: dict[Key, dict[object, deque[Entry]]] = {}  # has a key for as long as a commit is under way


async def write_in_group(together: Together[W], writer: object, writing: W) -> None:
    """A group has at most one write of each `writer`. A cancel takes effect once the write has ended."""
    key = (loop := asyncio.get_running_loop()), together
    is_idle = key not in _waiting
    ended = Uncancellable(loop=loop)
    _waiting.setdefault(key, {}).setdefault(writer, deque()).append((writing, ended))
    if is_idle:
        _commit_next(key)
    if error := await ended:
        raise error


def _commit_next(key: Key) -> None:
    (loop, together), waiting = key, _waiting[key]
    if not waiting:
        del _waiting[key]
        return
    group = []
    for writer in sorted([*waiting][:_LARGEST], key=id):  # one order for all who take their journals' locks
        entries = waiting.pop(writer)
        group.append(entries.popleft())
        if entries:
            waiting[writer] = entries

    def report(errors: Mapping[Any, BaseException]) -> None:
        for writing, ended in group:
            ended.set_result(errors.get(writing))
        _commit_next(key)

    def work() -> None:
        errors = together([writing for writing, _ in group])
        try:
            loop.call_soon_threadsafe(report, errors)
        except RuntimeError:  # the loop was closed in the meantime
            del _waiting[key]

    try:
        in_thread(work)
    except RuntimeError:  # the system has no more threads
        work()

"""Crossing between blocking and async code. Sync programs never import asyncio through this file."""

from collections.abc import Callable, Coroutine
from contextvars import ContextVar, copy_context
from typing import Any, TypeVar

T = TypeVar("T")

# In a thread that reads a saver for an async caller: that caller's event loop
WAITING_LOOP: ContextVar[Any] = ContextVar("rotonda_waiting_loop", default=None)


async def off_loop(function: Callable[..., T], *args: Any) -> T:
    """Await a call that blocks."""
    import asyncio

    return await asyncio.to_thread(function, *args)


def finish(coroutine: Coroutine[Any, Any, T]) -> T:
    """`asyncio.run`, which also works where a loop is running, as in a notebook."""
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    try:
        asyncio.get_running_loop()
    except RuntimeError:
        pass
    else:
        with ThreadPoolExecutor(1) as thread:
            return thread.submit(copy_context().run, lambda: asyncio.run(coroutine)).result()
    return asyncio.run(coroutine)

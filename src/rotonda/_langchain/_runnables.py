"""Runnables as nodes. Like the package's front, this imports LangChain only when it is needed."""

from __future__ import annotations

from typing import Any

from rotonda._optional import require

_NOTHING: Any = object()


def as_runnable(generator: Any, name: str) -> Any:
    """A generator function as a Runnable, whose result is the sum of what it yields."""
    purpose = f"{name!r} yields instead of returning. Such a function"
    return require("langchain_core.runnables", "langchain", purpose).RunnableLambda(generator, name=name)


def takes_chunks(handler: Any) -> bool:
    """Whether `handler` wants each run's output in pieces, as that of `astream_events` does."""
    return hasattr(handler, "tap_output_aiter")


async def call_async(runnable: Any, input: Any, config: Any) -> Any:
    """`runnable.ainvoke`, or the sum of its chunks if a handler is waiting for those."""
    if not any(map(takes_chunks, getattr(config["callbacks"], "handlers", ()))):
        return await runnable.ainvoke(input, config)
    total = _NOTHING
    async for chunk in runnable.astream(input, config):
        try:
            total = chunk if total is _NOTHING else total + chunk
        except TypeError:  # chunks that do not add up replace one another
            total = chunk
    return None if total is _NOTHING else total

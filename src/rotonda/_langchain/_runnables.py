"""Runnables as nodes and routers. Like the package's front, this imports LangChain only when it is needed."""

from __future__ import annotations

from typing import Any

from rotonda._base.optional import loaded, require

FIRST_STEP = "seq:step:1"  # the tag of what a node calls; its routers come later

_NOTHING: Any = object()


def as_runnable(generator: Any, name: str) -> Any:
    """A generator function as a Runnable, whose result is the sum of what it yields."""
    purpose = f"{name!r} yields instead of returning. Such a function"
    return require("langchain_core.runnables", "langchain", purpose).RunnableLambda(generator, name=name)


def takes_chunks(handler: Any) -> bool:
    """Whether `handler` wants each chain's output in pieces, as that of `astream_events` does."""
    return hasattr(handler, "tap_output_aiter") and not handler.ignore_chain


def steps_of(source: Any) -> list[Any]:
    """A node that is a sequence is traced as its steps, with no run for the sequence itself."""
    return (
        source.steps
        if type(source) is loaded("langchain_core.runnables.base", "RunnableSequence")
        else [source]
    )


def call(runnable: Any, input: Any, config: Any) -> Any:
    for step, its_config in _calls(runnable, config):
        input = step.invoke(input, its_config)
    return input


async def call_async(runnable: Any, input: Any, config: Any) -> Any:
    """A node is streamed if a handler is waiting for its chunks, and its result is then their sum."""
    calls = _calls(runnable, config)
    if not _is_watched_node(config) or not any(map(takes_chunks, config["callbacks"].handlers)):
        for step, its_config in calls:
            input = await step.ainvoke(input, its_config)
        return input
    (first, its_config), *rest = calls
    chunks = first.astream(input, its_config)
    for step, its_config in rest:
        chunks = step.atransform(chunks, its_config)
    total = _NOTHING
    async for chunk in chunks:
        try:
            total = chunk if total is _NOTHING else total + chunk
        except TypeError:  # chunks that do not add up replace one another
            total = chunk
    return None if total is _NOTHING else total


def _is_watched_node(config: Any) -> bool:
    manager = config["callbacks"]
    return bool(manager and manager.handlers and FIRST_STEP in manager.tags)


def _calls(runnable: Any, config: Any) -> list[tuple[Any, Any]]:
    if not _is_watched_node(config):
        return [(runnable, config)]
    calls = []
    for number, step in enumerate(steps_of(runnable), 1):
        manager = config["callbacks"].copy()
        manager.tags = [f"seq:step:{number}" if tag == FIRST_STEP else tag for tag in manager.tags]
        calls.append((step, {**config, "callbacks": manager}))
    return calls

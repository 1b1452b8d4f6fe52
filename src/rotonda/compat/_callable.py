"""A sync function and its async twin as one node, which is how packages hand theirs to a graph."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from contextvars import copy_context
from functools import partial
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.base import RunnableLike

from rotonda.engine.drivers import Action, Job
from rotonda.graph._face import Callee, name_of
from rotonda.prebuilt._face import JobRunnable

__all__ = ["RunnableCallable", "RunnableLike", "coerce_to_runnable"]


class RunnableCallable(JobRunnable):
    """Either function gets `config`, `runtime` and the rest by signature, as a node does, and `kwargs` too."""

    def __init__(
        self,
        func: Callable[..., Any] | None,
        afunc: Callable[..., Any] | None = None,
        *,
        name: str | None = None,
        tags: Sequence[str] | None = None,
        trace: bool = True,
        **kwargs: Any,
    ) -> None:
        if func is None and afunc is None:
            raise ValueError("A RunnableCallable needs a function: func, afunc or both.")
        self.func, self.afunc, self.tags, self.trace, self.kwargs = func, afunc, tags, trace, kwargs
        self.name = name or name_of(func or afunc)
        self._sync = Callee(func or afunc, self.name)  # refuses a sync call if there is only afunc
        self._async = None if afunc is None else Callee(afunc, self.name)

    def _job(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Job[Any]:
        given = {"config": config, **self.kwargs, **kwargs}
        call = partial(self._sync.invoke, **given)
        if self._async is None:
            return (yield Action(call), input, copy_context())
        return (yield Action(call, partial(self._async.ainvoke, **given)), input, None)


def coerce_to_runnable(thing: Any, *, name: str | None, trace: bool) -> Any:
    """Whatever can be a node, as a Runnable."""
    callee = Callee(thing, name or name_of(thing))
    if callee.is_runnable:
        return callee.source
    functions = (None, thing) if callee.func is None else (thing, None)
    return RunnableCallable(*functions, name=name, trace=trace)

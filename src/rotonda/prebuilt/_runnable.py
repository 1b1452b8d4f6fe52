"""A Runnable whose logic is written once, as a job, for sync and async callers."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from contextvars import Context
from typing import Any

from langchain_core.runnables import Runnable, RunnableConfig, ensure_config

from rotonda.engine.drivers import Action, Job, Request, aio, sync


class JobRunnable(Runnable[Any, Any]):
    tags: Sequence[str] | None = None
    trace = False  # whether callbacks see it as a run of its own

    @abstractmethod
    def _job(self, input: Any, config: RunnableConfig, **kwargs: Any) -> Job[Any]: ...

    def invoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        config = self._settled(config)
        job = self._job(input, config, **kwargs)
        if self.trace and is_traced(config):
            return self._call_with_config(lambda _: sync.drive(job), input, config)
        return sync.drive(job)

    async def ainvoke(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Any:
        config = self._settled(config)
        job = self._job(input, config, **kwargs)
        if self.trace and is_traced(config):
            return await self._acall_with_config(lambda _: aio.drive(job), input, config)
        return await aio.drive(job)

    def _settled(self, config: RunnableConfig | None) -> RunnableConfig:
        if config is None or "callbacks" not in config:  # a node's config has them, and is complete
            config = ensure_config(config)
        return {**config, "tags": [*config.get("tags", ()), *self.tags]} if self.tags else config


def is_traced(config: RunnableConfig) -> bool:
    """Whether any handler listens to chain runs. Those that feed the live streams do not."""
    callbacks: Any = config.get("callbacks")
    return any(not handler.ignore_chain for handler in getattr(callbacks, "handlers", callbacks) or ())


_INVOKE = Action(lambda call: call[0].invoke(*call[1:]), lambda call: call[0].ainvoke(*call[1:]))


def invoke(runnable: Any, input: Any, config: RunnableConfig, context: Context | None = None) -> Request:
    """`invoke` or `ainvoke`, whichever the caller of the job can wait for."""
    return _INVOKE, (runnable, input, config), context

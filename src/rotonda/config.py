"""What a node, or anything that it calls, can ask about its run."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

from rotonda._base.context import ambient_config, current_task, outside_a_run

if TYPE_CHECKING:
    from rotonda.store.base import BaseStore
    from rotonda.types import StreamWriter

__all__ = ["get_config", "get_store", "get_stream_writer"]


def get_config() -> dict[str, Any]:
    """The config of the running node."""
    config = ambient_config()
    if config is None:
        raise outside_a_run("get_config()")
    return config if isinstance(config, dict) else dict(config)


def get_store() -> BaseStore:
    """The store given to `compile(store=...)`. It is None if there was none."""
    store: BaseStore = current_task("get_store()").runtime.store
    return store


def get_stream_writer() -> StreamWriter:
    """A function that sends its argument to the `custom` stream."""
    writer: StreamWriter = current_task("get_stream_writer()").runtime.stream_writer
    return writer

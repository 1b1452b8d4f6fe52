"""LangGraph's contract for savers. Its tools learn what a saver can do from the methods that it replaces here."""

from __future__ import annotations

from collections.abc import AsyncIterator, Iterator, Sequence
from operator import attrgetter
from typing import Any, Generic, NoReturn

from typing_extensions import TypeVar

from rotonda.checkpoint._foreign.shapes import Config
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer

Version = TypeVar("Version", default=str)


class AbstractSaver(Generic[Version]):
    """What `BaseCheckpointSaver` is under the alias. A graph needs `put`, `put_writes` and `get_tuple`."""

    serde: Any = JsonPlusSerializer()
    config_specs: Sequence[Any] = ()

    def __init__(self, *, serde: Any = None) -> None:
        if serde is not None:
            self.serde = serde

    def get(self, config: Config) -> Any:
        found = self.get_tuple(config)
        return found and found.checkpoint

    async def aget(self, config: Config) -> Any:
        found = await self.aget_tuple(config)
        return found and found.checkpoint

    def get_next_version(self, current: Any, channel: None = None) -> Any:
        """The version of a key that has changed, for `put`."""
        return (current or 0) + 1

    def get_tuple(self, config: Config) -> Any:
        self._lacks("get_tuple")

    def list(
        self, config: Config | None, *, filter: Any = None, before: Any = None, limit: Any = None
    ) -> Iterator[Any]:
        self._lacks("list")

    def put(self, config: Config, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self._lacks("put")

    def put_writes(self, config: Config, writes: Any, task_id: str, task_path: str = "") -> None:
        self._lacks("put_writes")

    def delete_thread(self, thread_id: str) -> None:
        self._lacks("delete_thread")

    def delete_for_runs(self, run_ids: Sequence[str]) -> Any:
        self._lacks("delete_for_runs")

    def copy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._lacks("copy_thread")

    def prune(self, thread_ids: Sequence[str], *, strategy: Any = "keep_latest") -> Any:
        self._lacks("prune")

    async def aget_tuple(self, config: Config) -> Any:
        self._lacks("aget_tuple")

    async def alist(
        self, config: Config | None, *, filter: Any = None, before: Any = None, limit: Any = None
    ) -> AsyncIterator[Any]:
        yield self._lacks("alist")

    async def aput(self, config: Config, checkpoint: Any, metadata: Any, new_versions: Any) -> Any:
        self._lacks("aput")

    async def aput_writes(self, config: Config, writes: Any, task_id: str, task_path: str = "") -> None:
        self._lacks("aput_writes")

    async def adelete_thread(self, thread_id: str) -> None:
        self._lacks("adelete_thread")

    async def adelete_for_runs(self, run_ids: Sequence[str]) -> Any:
        self._lacks("adelete_for_runs")

    async def acopy_thread(self, source_thread_id: str, target_thread_id: str) -> None:
        self._lacks("acopy_thread")

    async def aprune(self, thread_ids: Sequence[str], *, strategy: Any = "keep_latest") -> Any:
        self._lacks("aprune")

    def _lacks(self, method: str) -> NoReturn:
        raise NotImplementedError(f"{type(self).__name__} does not implement {method}.")

    def _replaces(self, methods: Sequence[str], base: type | None = None) -> bool:
        """Whether it has one of these of its own, rather than from Rotonda's base class."""
        of = attrgetter(*methods)
        return of(type(self)) != of(base or AbstractSaver) or not vars(self).keys().isdisjoint(methods)

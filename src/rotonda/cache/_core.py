"""What Rotonda's own caches share. A back end only keeps bytes."""

from __future__ import annotations

import json
import math
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, NamedTuple, TypeVar

from rotonda._base.waiting import off_loop
from rotonda.cache.base import BaseCache, FullKey, Namespace, ValueT
from rotonda.errors import StorageError
from rotonda.store._face import Values

Result = TypeVar("Result")


class Entry(NamedTuple):
    namespace: Namespace
    key: str
    blob: bytes
    seconds: float  # to live; infinite for ever


class Cache(BaseCache[ValueT]):
    _blocks = True  # async callers must keep its work off their loop

    def __init__(self, *, serde: Any = None) -> None:
        super().__init__(serde=serde)
        self._values = Values(self.serde)

    @abstractmethod
    def _read(self, keys: list[FullKey]) -> Sequence[bytes | None]: ...

    @abstractmethod
    def _write(self, entries: list[Entry]) -> None: ...

    @abstractmethod
    def _clear(self, namespaces: list[Namespace] | None) -> None: ...

    def get(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        wanted = [(tuple(namespace), key) for namespace, key in keys]
        found = {}
        for key, blob in zip(wanted, self._read(wanted) if wanted else (), strict=True):
            if blob is not None:
                with suppress(StorageError):  # written for a class that has changed, say: the node runs again
                    found[key] = self._values.load(blob, key)
        return found

    def set(self, mapping: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        entries = [
            Entry(*key, self._values.dump(value, key), math.inf if seconds is None else seconds)
            for key, (value, seconds) in mapping.items()
        ]
        if entries:
            self._write(entries)

    def clear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        self._clear(None if namespaces is None else [tuple(namespace) for namespace in namespaces])

    async def aget(self, keys: Sequence[FullKey]) -> dict[FullKey, ValueT]:
        return await self._call(self.get, keys)

    async def aset(self, mapping: Mapping[FullKey, tuple[ValueT, float | None]]) -> None:
        await self._call(self.set, mapping)

    async def aclear(self, namespaces: Sequence[Namespace] | None = None) -> None:
        await self._call(self.clear, namespaces)

    async def _call(self, method: Callable[[Any], Result], argument: Any) -> Result:
        return await off_loop(method, argument) if self._blocks else method(argument)


def namespace_text(namespace: Namespace) -> str:
    """A JSON array in ASCII, so that no two namespaces share a text and none is the start of another."""
    return json.dumps(namespace, separators=(",", ":"))

"""The contract of a store. A store of your own implements `batch` and `abatch`."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from enum import Enum
from typing import Any, Literal

from rotonda.store._helpers import ensure_embeddings, get_text_at_path, tokenize_path, validate_op_namespace
from rotonda.store._ops import (
    GetOp,
    IndexConfig,
    InvalidNamespaceError,
    Item,
    ListNamespacesOp,
    MatchCondition,
    Namespace,
    Op,
    PutOp,
    Result,
    SearchItem,
    SearchOp,
    TTLConfig,
    checked_labels,
)

__all__ = [
    "NOT_PROVIDED",
    "BaseStore",
    "GetOp",
    "IndexConfig",
    "InvalidNamespaceError",
    "Item",
    "ListNamespacesOp",
    "MatchCondition",
    "NamespaceMatchType",
    "NamespacePath",
    "NotProvided",
    "Op",
    "PutOp",
    "Result",
    "SearchItem",
    "SearchOp",
    "TTLConfig",
    "ensure_embeddings",
    "get_text_at_path",
    "tokenize_path",
    "validate_op_namespace",
]


class NotProvided(Enum):
    """The type of `NOT_PROVIDED`, which as a `ttl` stands for the store's `default_ttl`."""

    NOT_PROVIDED = "not provided"

    def __bool__(self) -> bool:
        return False


NOT_PROVIDED = NotProvided.NOT_PROVIDED
NamespacePath = tuple[str, ...]
NamespaceMatchType = Literal["prefix", "suffix"]


class BaseStore(ABC):
    """Dicts kept by namespace and key, shared by all threads. Each method has an async form.

    In the built-in stores, a batch's reads see the store as it was before it, and its writes commit
    together. The SQL stores' `deserializer=` is handed each value as JSON bytes, and its result becomes
    the item's value.
    """

    supports_ttl: bool = False
    ttl_config: TTLConfig | None = None

    @abstractmethod
    def batch(self, ops: Iterable[Op]) -> list[Result]:
        """One result for each operation, in order."""

    @abstractmethod
    async def abatch(self, ops: Iterable[Op]) -> list[Result]: ...

    def get(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        found: Item | None = self.__run(self.__get_op(namespace, key, refresh_ttl))
        return found

    async def aget(self, namespace: Namespace, key: str, *, refresh_ttl: bool | None = None) -> Item | None:
        found: Item | None = await self._await_one_op(self.__get_op(namespace, key, refresh_ttl))
        return found

    def search(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        """The items under a prefix that pass `filter`; the closest to `query` first, given an index.

        Without an index, `query` is ignored. The SQL stores narrow a search by unencrypted fields, down
        to the third level of dicts, that equal or compare with a string or number. They check other
        conditions in Python.
        """
        op = SearchOp(
            checked_labels(namespace_prefix), filter, limit, offset, query, self.__refresh(refresh_ttl)
        )
        found: list[SearchItem] = self.__run(op)
        return found

    async def asearch(
        self,
        namespace_prefix: Namespace,
        /,
        *,
        query: str | None = None,
        filter: dict[str, Any] | None = None,
        limit: int = 10,
        offset: int = 0,
        refresh_ttl: bool | None = None,
    ) -> list[SearchItem]:
        op = SearchOp(
            checked_labels(namespace_prefix), filter, limit, offset, query, self.__refresh(refresh_ttl)
        )
        found: list[SearchItem] = await self._await_one_op(op)
        return found

    def put(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        """Store or replace an item.

        `index` names the fields to embed in place of the store's own, or is False for none. `ttl` is how
        many minutes the item lives after its last use, and None means for ever.
        """
        self.__run(self.__put_op(namespace, key, value, index, ttl))

    async def aput(
        self,
        namespace: Namespace,
        key: str,
        value: Mapping[str, Any],
        index: Literal[False] | list[str] | None = None,
        *,
        ttl: float | NotProvided | None = NOT_PROVIDED,
    ) -> None:
        await self._await_one_op(self.__put_op(namespace, key, value, index, ttl))

    def delete(self, namespace: Namespace, key: str) -> None:
        self.__run(PutOp(checked_labels(namespace), str(key), None))

    async def adelete(self, namespace: Namespace, key: str) -> None:
        await self._await_one_op(PutOp(checked_labels(namespace), str(key), None))

    def list_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        """The namespaces that hold items, sorted, and cut to `max_depth` labels. `"*"` matches any label."""
        found: list[Namespace] = self.__run(_list_op(prefix, suffix, max_depth, limit, offset))
        return found

    async def alist_namespaces(
        self,
        *,
        prefix: Namespace | None = None,
        suffix: Namespace | None = None,
        max_depth: int | None = None,
        limit: int = 100,
        offset: int = 0,
    ) -> list[Namespace]:
        found: list[Namespace] = await self._await_one_op(_list_op(prefix, suffix, max_depth, limit, offset))
        return found

    async def _await_one_op(self, op: Op) -> Any:
        return (await self.abatch([op]))[0]

    # These names are mangled so that they cannot collide with a subclass's own helpers.

    def __run(self, op: Op) -> Any:
        return self.batch([op])[0]

    def __refresh(self, asked: bool | None) -> bool:
        return (self.ttl_config or {}).get("refresh_on_read", True) if asked is None else asked

    def __get_op(self, namespace: Namespace, key: str, refresh_ttl: bool | None) -> GetOp:
        return GetOp(checked_labels(namespace), str(key), self.__refresh(refresh_ttl))

    def __put_op(
        self, namespace: Namespace, key: str, value: Any, index: Any, ttl: float | NotProvided | None
    ) -> PutOp:
        namespace = checked_labels(namespace)
        if not namespace:
            raise InvalidNamespaceError("Namespace cannot be empty. Give it a label, as in ('memories',).")
        if namespace[0] == "langgraph":
            raise InvalidNamespaceError(
                f'Root label for namespace cannot be "langgraph", which is reserved. Rename {namespace!r}.'
            )
        if isinstance(ttl, NotProvided):
            ttl = (self.ttl_config or {}).get("default_ttl")
        elif ttl is not None and not self.supports_ttl:
            raise NotImplementedError(
                f"TTL is not supported by {type(self).__name__}. Leave ttl out, or have the store "
                "honour PutOp.ttl and set supports_ttl = True."
            )
        return PutOp(namespace, str(key), value, index, ttl)


def _list_op(
    prefix: Namespace | None, suffix: Namespace | None, max_depth: int | None, limit: int, offset: int
) -> ListNamespacesOp:
    conditions = (
        MatchCondition("prefix", checked_labels(prefix or ())),
        MatchCondition("suffix", checked_labels(suffix or ())),
    )
    return ListNamespacesOp(tuple(each for each in conditions if each.path), max_depth, limit, offset)

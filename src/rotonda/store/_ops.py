"""What a store holds, is asked, and is configured with."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Any, Literal, NamedTuple, TypeAlias

from typing_extensions import TypedDict

Namespace: TypeAlias = tuple[str, ...]
Address: TypeAlias = tuple[Namespace, str]


class InvalidNamespaceError(ValueError):
    """A namespace, or one of its labels, is not allowed."""


@dataclass(repr=False)
class Item:
    """A stored value, and where and when it was stored."""

    namespace: tuple[str, ...]
    key: str
    value: dict[str, Any]
    created_at: datetime
    updated_at: datetime

    def __post_init__(self) -> None:
        # What dict() gave is accepted back.
        self.namespace = tuple(self.namespace)
        self.created_at, self.updated_at = _as_time(self.created_at), _as_time(self.updated_at)

    def __eq__(self, other: object) -> bool:
        """An item equals the search result for it."""
        return isinstance(other, Item) and Item.dict(self) == Item.dict(other)

    def __hash__(self) -> int:
        return hash((self.namespace, self.key))

    def __repr__(self) -> str:
        return f"Item({', '.join(f'{name}={value!r}' for name, value in self.dict().items())})"

    def dict(self) -> Fields:
        return {
            "namespace": list(self.namespace),
            "key": self.key,
            "value": self.value,
            "created_at": self.created_at.isoformat(),
            "updated_at": self.updated_at.isoformat(),
        }


Fields: TypeAlias = dict[str, Any]  # inside Item, `dict` is the method


def _as_time(time: datetime | str) -> datetime:
    return datetime.fromisoformat(time) if isinstance(time, str) else time


@dataclass(repr=False, eq=False)
class SearchItem(Item):
    """An item that a search found. With a `query`, a higher `score` is a closer match."""

    score: float | None = None

    def dict(self) -> Fields:
        return {**super().dict(), "score": self.score}


class GetOp(NamedTuple):
    namespace: tuple[str, ...]
    key: str
    refresh_ttl: bool = True


class SearchOp(NamedTuple):
    namespace_prefix: tuple[str, ...]
    filter: dict[str, Any] | None = None
    limit: int = 10
    offset: int = 0
    query: str | None = None
    refresh_ttl: bool = True


class MatchCondition(NamedTuple):
    """How a namespace begins or ends. `"*"` in the path stands for any one label."""

    match_type: Literal["prefix", "suffix"]
    path: tuple[str, ...]


class ListNamespacesOp(NamedTuple):
    match_conditions: tuple[MatchCondition, ...] | None = None
    max_depth: int | None = None
    limit: int = 100
    offset: int = 0


class PutOp(NamedTuple):
    """Stores `value`, or deletes the item if that is None. `ttl` is in minutes."""

    namespace: tuple[str, ...]
    key: str
    value: Mapping[str, Any] | None
    index: Literal[False] | list[str] | None = None  # type: ignore[assignment]  # hides tuple.index
    ttl: float | None = None


Op: TypeAlias = GetOp | SearchOp | PutOp | ListNamespacesOp
Result: TypeAlias = Item | list[Item] | list[SearchItem] | list[tuple[str, ...]] | None


class TTLConfig(TypedDict, total=False):
    """When items expire. Times are in minutes.

    They go by the program's clock. `omit_expired=False` keeps returning an expired item until it is
    swept.
    """

    default_ttl: float | None
    refresh_on_read: bool
    omit_expired: bool
    sweep_interval_minutes: float | None


class IndexConfig(TypedDict, total=False):
    """How items are embedded for semantic search.

    `embed` is a sync or async function from texts to vectors, a LangChain `Embeddings`, or
    "provider:model". `fields` are paths such as "a.b", "a[0]", "a[*].b", "*" and "{a,b}"; the default,
    "$", is the whole value as JSON. An item scores as its best text. One with no vector of the query's
    length comes last in memory, and the SQL stores leave it out.
    """

    dims: int
    embed: Any
    fields: list[str] | None


def checked_labels(namespace: Sequence[str]) -> Namespace:
    if isinstance(namespace, str) and len(namespace) > 1:
        raise InvalidNamespaceError(
            f"A namespace is a tuple of labels, but {namespace!r} is a string. Write ({namespace!r},)."
        )
    for label in namespace:
        if not isinstance(label, str):
            problem = f"must be strings, and this is {type(label).__name__}. Use str() on it"
        elif "." in label:
            problem = "cannot contain periods ('.'). Replace them, or make each part a label"
        elif not label:
            problem = "cannot be empty strings. Leave it out"
        else:
            continue
        raise InvalidNamespaceError(
            f"Invalid namespace label {label!r} in {namespace!r}. Namespace labels {problem}."
        )
    return tuple(namespace)

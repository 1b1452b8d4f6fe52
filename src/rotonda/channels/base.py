"""The contract of a channel."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any, Generic

from typing_extensions import Self, TypeVar

from rotonda.errors import EmptyChannelError

__all__ = ["BaseChannel"]

Value = TypeVar("Value", default=Any)
Update = TypeVar("Update", default=Any)
Stored = TypeVar("Stored", default=Any)

MISSING: Any = object()  # the checkpoint of a channel that holds nothing


class BaseChannel(ABC, Generic[Value, Update, Stored]):
    """Holds one state key, and decides what each step's writes do to it."""

    def __init__(self, typ: Any, key: str = "") -> None:
        self.typ = typ
        self.key = key

    @property
    def ValueType(self) -> Any:
        return self.typ

    @property
    def UpdateType(self) -> Any:
        return self.typ

    @abstractmethod
    def get(self) -> Value:
        """The value. Raises `EmptyChannelError` if there is none."""

    @abstractmethod
    def update(self, values: Sequence[Update]) -> bool:
        """Take one step's writes, which may be none. Returns whether the value changed."""

    @abstractmethod
    def from_checkpoint(self, checkpoint: Stored | Any) -> Self:
        """A new channel like this one that holds `checkpoint`, or nothing if that is `MISSING`."""

    def checkpoint(self) -> Stored | Any:
        """What to store."""
        return self.get() if self.is_available() else MISSING

    def copy(self) -> Self:
        return self.from_checkpoint(self.checkpoint())

    def is_available(self) -> bool:
        try:
            self.get()
        except EmptyChannelError:
            return False
        return True

    def consume(self) -> bool:
        """Called in a `Pregel` once a node that subscribes to it has run. Returns whether the value changed."""
        return False

    def finish(self) -> bool:
        """Called when a step schedules nothing more. Returns whether the value changed."""
        return False

import copy
from collections.abc import Sequence
from typing import Any, Generic

from typing_extensions import Self

from rotonda._base.diagnostics import listed
from rotonda.channels.base import MISSING, BaseChannel, Value
from rotonda.errors import EmptyChannelError, InvalidUpdateError

__all__ = ["NamedBarrierValue", "NamedBarrierValueAfterFinish"]


class NamedBarrierValue(BaseChannel[None, Value, Any], Generic[Value]):
    """Is absent until each of `names` has been written to it, and then holds None."""

    def __init__(self, typ: Any, names: set[Value]) -> None:
        super().__init__(typ)
        self.names = names
        self.seen: set[Value] = set()

    def update(self, values: Sequence[Value]) -> bool:
        if unknown := [value for value in values if value not in self.names]:
            raise InvalidUpdateError(
                f"At key {self.key!r}: {unknown[0]!r} is not in the barrier's names, {listed(self.names)}."
            )
        before, self.seen = self.seen, self.seen.union(values)
        return self.seen != before

    def get(self) -> None:
        if not self.is_available():
            raise EmptyChannelError(f"The barrier {self.key!r} is still waiting.")

    def is_available(self) -> bool:
        return self.seen == self.names

    def consume(self) -> bool:
        if was_open := self.is_available():
            self._restore(MISSING)
        return was_open

    def checkpoint(self) -> Any:
        return set(self.seen)

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = copy.copy(self)
        channel._restore(checkpoint)
        return channel

    def _restore(self, checkpoint: Any) -> None:
        self.seen = set() if checkpoint is MISSING else set(checkpoint)


class NamedBarrierValueAfterFinish(NamedBarrierValue[Value]):
    """A barrier that, once it has all its names, also waits until nothing more is scheduled."""

    finished = False

    def finish(self) -> bool:
        opens = not self.finished and self.seen == self.names
        self.finished |= opens
        return opens

    def is_available(self) -> bool:
        return self.finished

    def checkpoint(self) -> Any:
        return set(self.seen), self.finished

    def _restore(self, checkpoint: Any) -> None:
        seen, self.finished = (MISSING, False) if checkpoint is MISSING else checkpoint
        super()._restore(seen)

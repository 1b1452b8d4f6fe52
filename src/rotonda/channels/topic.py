from collections.abc import Sequence
from typing import Any, Generic

from typing_extensions import Self

from rotonda.channels._single import SingleValue
from rotonda.channels.base import MISSING, Value

__all__ = ["Topic"]


class Topic(SingleValue[Sequence[Value]], Generic[Value]):
    """A list of the last step's writes or, with `accumulate`, of all writes. A written list is spread."""

    def __init__(self, typ: Any, accumulate: bool = False) -> None:
        super().__init__(typ)
        self.accumulate = accumulate

    @property
    def values(self) -> list[Value]:
        return list(self.value) if self.is_available() else []

    @property
    def ValueType(self) -> Any:
        return Sequence[self.typ]  # type: ignore[name-defined]

    def from_checkpoint(self, checkpoint: Any) -> Self:
        return super().from_checkpoint(checkpoint or MISSING)  # an imported thread holds [] for no value

    def update(self, values: Sequence[Value | list[Value]]) -> bool:
        old = self.values
        new = [item for write in values for item in (write if isinstance(write, list) else [write])]
        self.value = (old + new if self.accumulate else new) or MISSING
        return bool(new or (old and not self.accumulate))

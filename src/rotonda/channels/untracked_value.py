from collections.abc import Sequence
from typing import Any

from typing_extensions import Self

from rotonda.channels._single import SingleValue
from rotonda.channels.base import MISSING, Value

__all__ = ["UntrackedValue"]


class UntrackedValue(SingleValue[Value]):
    """A key that is never stored: it lasts for one run. With `guard`, it takes one write per step."""

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def update(self, values: Sequence[Value]) -> bool:
        return self._keep_last(values, only_one=self.guard)

    def checkpoint(self) -> Any:
        return MISSING

    def copy(self) -> Self:
        return self.from_checkpoint(self.value)

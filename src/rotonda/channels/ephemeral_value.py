from collections.abc import Sequence
from typing import Any

from rotonda.channels._single import SingleValue
from rotonda.channels.base import MISSING, Value

__all__ = ["EphemeralValue"]


class EphemeralValue(SingleValue[Value]):
    """Keeps a value for the next step only. With `guard`, it takes one write per step."""

    def __init__(self, typ: Any, guard: bool = True) -> None:
        super().__init__(typ)
        self.guard = guard

    def update(self, values: Sequence[Value]) -> bool:
        had_value, self.value = self.is_available(), MISSING
        return self._keep_last(values, only_one=self.guard) or had_value

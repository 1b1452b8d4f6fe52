from collections.abc import Callable, Sequence
from typing import Any

from rotonda.channels._single import SingleValue, empty_value
from rotonda.channels.base import MISSING, Value

__all__ = ["BinaryOperatorAggregate"]


class BinaryOperatorAggregate(SingleValue[Value]):
    """A reducer key: each write is folded in with `operator(value, write)`."""

    def __init__(self, typ: Any, operator: Callable[[Any, Any], Any]) -> None:
        super().__init__(typ)
        self.operator = operator
        self.value = self._start()

    def _start(self) -> Any:
        return empty_value(self.typ)

    def update(self, values: Sequence[Value]) -> bool:
        if not self._take_overwrite(values):
            for write in values:
                self.value = write if self.value is MISSING else self.operator(self.value, write)
        return bool(values)

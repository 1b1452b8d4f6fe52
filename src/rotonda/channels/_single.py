"""What the built-in channels share."""

from __future__ import annotations

import copy
from collections import abc
from collections.abc import Sequence
from typing import Any, get_origin

from typing_extensions import Self

from rotonda.channels.base import MISSING, BaseChannel, Value
from rotonda.errors import EmptyChannelError, InvalidUpdateError
from rotonda.types import Overwrite

_CONCRETE = {
    abc.Sequence: list,
    abc.MutableSequence: list,
    abc.Set: set,
    abc.MutableSet: set,
    abc.Mapping: dict,
    abc.MutableMapping: dict,
}


def empty_value(kind: Any) -> Any:
    """What a reducer key of this type starts as: `[]`, `0`..., or MISSING if the type has no such value."""
    kind = get_origin(kind) or kind
    try:
        return _CONCRETE.get(kind, kind)()
    except Exception:
        return MISSING


def overwritten(write: Any) -> Any:
    """The value of an `Overwrite`, also in the two forms that JSON gives it. MISSING for any other write."""
    if isinstance(write, Overwrite):
        return write.value
    if type(write) is dict:
        if len(write) == 1:
            return write.get("__overwrite__", MISSING)
        if len(write) == 2 and isinstance(write.get("type"), str) and write["type"] == "__overwrite__":
            return write.get("value", MISSING)
    return MISSING


class SingleValue(BaseChannel[Value, Any, Value]):
    """A channel whose whole state is `value`."""

    value: Any = MISSING

    def get(self) -> Value:
        if not self.is_available():
            raise EmptyChannelError(f"The key {self.key!r} has no value yet.")
        return self.value  # type: ignore[no-any-return]

    def is_available(self) -> bool:
        return self.value is not MISSING

    def from_checkpoint(self, checkpoint: Any) -> Self:
        channel = copy.copy(self)
        channel.value = self._start() if checkpoint is MISSING else checkpoint
        return channel

    def _start(self) -> Any:
        return MISSING

    def _keep_last(self, values: Sequence[Any], *, only_one: bool) -> bool:
        if only_one and len(values) > 1:
            raise InvalidUpdateError(
                f"At key {self.key!r}: can receive only one value per step, and got {len(values)}. "
                "Give the key a reducer, or write it from one node only."
            )
        if values:
            self.value = values[-1]
        return bool(values)

    def _take_overwrite(self, values: Sequence[Any]) -> bool:
        """An `Overwrite` wins over the step's other writes."""
        return self._keep_last(
            [value for value in map(overwritten, values) if value is not MISSING], only_one=True
        )

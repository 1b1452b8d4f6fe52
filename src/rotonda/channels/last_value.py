from collections.abc import Sequence
from typing import Any

from typing_extensions import Self

from rotonda.channels._single import SingleValue
from rotonda.channels.base import MISSING, Value

__all__ = ["LastValue", "LastValueAfterFinish"]


class LastValue(SingleValue[Value]):
    """A plain key: it keeps the last value written, and takes one write per step."""

    def update(self, values: Sequence[Value]) -> bool:
        return self._keep_last(values, only_one=True)


class LastValueAfterFinish(SingleValue[Value]):
    """Keeps the last value written, and shows it only once nothing more is scheduled."""

    finished = False

    def update(self, values: Sequence[Value]) -> bool:
        self.finished &= not values
        return self._keep_last(values, only_one=False)

    def finish(self) -> bool:
        shows = not self.finished and self.value is not MISSING
        self.finished |= shows
        return shows

    def consume(self) -> bool:
        if was_shown := self.finished:
            self.value, self.finished = MISSING, False
        return was_shown

    def is_available(self) -> bool:
        return self.finished

    def checkpoint(self) -> Any:
        return MISSING if self.value is MISSING else (self.value, self.finished)

    def from_checkpoint(self, checkpoint: Any) -> Self:
        value, finished = (MISSING, False) if checkpoint is MISSING else checkpoint
        channel = super().from_checkpoint(value)
        channel.finished = finished
        return channel

from collections.abc import Callable, Sequence
from typing import Any

from rotonda.channels._single import SingleValue, empty_value
from rotonda.channels.base import MISSING, Value

__all__ = ["DeltaChannel"]


class DeltaChannel(SingleValue[Value]):
    """A key whose reducer takes all of a step's writes at once: `reducer(value, writes)`.

    Every key is stored as deltas, and whole when that is cheaper, so `snapshot_frequency` has no effect.
    """

    def __init__(
        self, reducer: Callable[[Any, Sequence[Any]], Any], typ: Any = None, *, snapshot_frequency: int = 100
    ) -> None:
        if snapshot_frequency <= 0:
            raise ValueError(f"snapshot_frequency must be a positive int, not {snapshot_frequency!r}.")
        super().__init__(typ or list)
        self.reducer = reducer
        self.snapshot_frequency = snapshot_frequency

    def _start(self) -> Any:
        return empty_value(self.typ)

    def update(self, values: Sequence[Any]) -> bool:
        if values and not self._take_overwrite(values):
            self.value = self.reducer(self._start() if self.value is MISSING else self.value, list(values))
        return bool(values)

    def replay_writes(self, writes: Sequence[tuple[str, str, Any]]) -> None:
        """Apply `(task id, key, value)` writes one after another."""
        for _, _, value in writes:
            self.update([value])

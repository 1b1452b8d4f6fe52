from collections.abc import Sequence

from rotonda.channels._single import SingleValue
from rotonda.channels.base import Value

__all__ = ["LastValue"]


class LastValue(SingleValue[Value]):
    """A plain key: it keeps the last value written, and takes one write per step."""

    def update(self, values: Sequence[Value]) -> bool:
        return self._keep_last(values, only_one=True)

from typing import Any

from rotonda.channels.base import Value
from rotonda.channels.ephemeral_value import EphemeralValue

__all__ = ["AnyValue"]


class AnyValue(EphemeralValue[Value]):
    """Keeps, for the next step only, one of several writes that are taken to be equal."""

    def __init__(self, typ: Any, key: str = "") -> None:
        super().__init__(typ, guard=False)
        self.key = key

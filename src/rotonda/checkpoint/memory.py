"""A saver for tests and experiments: its threads end with the process."""

from __future__ import annotations

from collections import defaultdict
from typing import Any

from typing_extensions import Unpack

from rotonda.checkpoint._backends.memory import MemoryBackend
from rotonda.checkpoint.base import BaseCheckpointSaver, LeaseOptions

__all__ = ["InMemorySaver", "MemorySaver"]


class InMemorySaver(BaseCheckpointSaver[str]):
    """Encodes values as the durable savers do, so what works here works there."""

    def __init__(
        self, *, serde: Any = None, factory: Any = defaultdict, **options: Unpack[LeaseOptions]
    ) -> None:
        if factory is not defaultdict:
            raise TypeError(
                "InMemorySaver has no dicts to replace. To keep threads in a file, use SqliteSaver(path)."
            )
        super().__init__(serde=serde, backend=MemoryBackend(), **options)


MemorySaver = InMemorySaver

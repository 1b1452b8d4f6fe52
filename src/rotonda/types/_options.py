"""The types of run and compile options."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any, Literal, TypeAlias

All: TypeAlias = Literal["*"]
Durability: TypeAlias = Literal["sync", "async", "exit"]
StreamMode: TypeAlias = Literal[
    "values", "updates", "checkpoints", "tasks", "debug", "messages", "custom", "tools"
]
StreamWriter: TypeAlias = Callable[[Any], None]

if TYPE_CHECKING:
    from rotonda.checkpoint.base import BaseCheckpointSaver

    Checkpointer: TypeAlias = BaseCheckpointSaver | bool | None
else:
    Checkpointer = Any  # the savers are a layer above this one

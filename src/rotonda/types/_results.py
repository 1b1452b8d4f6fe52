"""What callers get back from a graph, and hand to `bulk_update_state`."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from rotonda.constants import INTERRUPT
from rotonda.types._control import Interrupt
from rotonda.typing import StateT


class PregelTask(NamedTuple):
    """A task of a checkpoint. `state` is the config or snapshot of its subgraph, if it has one."""

    id: str
    name: str
    path: tuple[Any, ...]
    error: Any = None
    interrupts: tuple[Interrupt, ...] = ()
    state: Any = None
    result: Any = None


class StateSnapshot(NamedTuple):
    """A thread at one checkpoint."""

    values: Any
    next: tuple[str, ...]
    config: dict[str, Any]
    metadata: dict[str, Any] | None
    created_at: str | None
    parent_config: dict[str, Any] | None
    tasks: tuple[PregelTask, ...]
    interrupts: tuple[Interrupt, ...]


class StateUpdate(NamedTuple):
    """Values to apply as if `as_node` had returned them."""

    values: Any
    as_node: str | None = None
    task_id: str | None = None


@dataclass(frozen=True)
class GraphOutput(Generic[StateT]):
    """The result of `invoke(..., version="v2")`. It can also be indexed like the plain result."""

    value: StateT
    interrupts: tuple[Interrupt, ...] = ()

    def __getitem__(self, key: str) -> Any:
        if key == INTERRUPT:
            return self.interrupts
        if key not in self:
            raise KeyError(key)
        return self.value[key] if isinstance(self.value, dict) else getattr(self.value, key)

    def __contains__(self, key: str) -> bool:
        if key == INTERRUPT:
            return bool(self.interrupts)
        return key in self.value if isinstance(self.value, dict) else hasattr(self.value, key)

"""A LangChain callback handler that also hears when a graph pauses and goes on. Needs the `langchain` extra."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal
from uuid import UUID

from rotonda._base.optional import require
from rotonda.types import Interrupt

if TYPE_CHECKING:
    from langchain_core.callbacks import BaseCallbackHandler
else:
    BaseCallbackHandler = require("langchain_core.callbacks", "langchain", __name__).BaseCallbackHandler

__all__ = [
    "GraphCallbackHandler",
    "GraphInterruptEvent",
    "GraphLifecycleEvent",
    "GraphLifecycleStatus",
    "GraphResumeEvent",
]

GraphLifecycleStatus = Literal[
    "input", "pending", "done", "interrupt_before", "interrupt_after", "out_of_steps"
]


@dataclass(frozen=True)
class GraphInterruptEvent:
    """A run stopped for `interrupts` or, with none, at a breakpoint. `run_id` is that of its chain run."""

    run_id: UUID | None
    status: GraphLifecycleStatus
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]
    interrupts: tuple[Interrupt, ...]


@dataclass(frozen=True)
class GraphResumeEvent:
    """A graph or subgraph goes on from a stored checkpoint."""

    run_id: UUID | None
    status: GraphLifecycleStatus
    checkpoint_id: str
    checkpoint_ns: tuple[str, ...]


GraphLifecycleEvent = GraphInterruptEvent | GraphResumeEvent


class GraphCallbackHandler(BaseCallbackHandler):
    """Pass one in `config["callbacks"]`. Either method may be `async def`.

    An event's `status` is "interrupt_before" or "interrupt_after" at a breakpoint, and otherwise
    "pending".

    Like any handler, it sees a run for the graph, one for each attempt of a node, tagged `graph:step:N`,
    and one for each thing that the node calls, tagged `seq:step:N`. A node's metadata has
    `langgraph_node`, `langgraph_step`, `langgraph_triggers`, `langgraph_path` and
    `langgraph_checkpoint_ns`. A node that pauses ends with `GraphInterrupt` as its error.
    """

    def on_interrupt(self, event: GraphInterruptEvent) -> Any:
        """Called for the outermost graph, once the pause is stored."""

    def on_resume(self, event: GraphResumeEvent) -> Any:
        """Called before any node runs."""

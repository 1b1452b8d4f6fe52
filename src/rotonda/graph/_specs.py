"""What a builder has been told about its nodes and conditional edges."""

from __future__ import annotations

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from rotonda._base.places import Place
from rotonda._base.reach import find_reached
from rotonda.graph._callee import Callee
from rotonda.graph._runnable import is_subgraph
from rotonda.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy


@dataclass(slots=True)
class NodeSpec:
    runnable: Any  # the Runnable or graph that was added, or a function as a `Callee`
    input_schema: Any
    metadata: dict[str, Any] | None = None
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None
    cache_policy: CachePolicy | None = None
    ends: tuple[str, ...] | Mapping[str, str] = ()
    defer: bool = False
    timeout: TimeoutPolicy | None = None
    trace_policy: TracePolicy | None = None
    error_handler_node: str | None = None
    is_error_handler: bool = False
    max_visits: int | None = None
    on_max_visits: str | None = None
    queue: str | None = None
    place: Place | None = None

    def invoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        """Call the node's code by itself."""
        return self.runnable.invoke(input, config, **kwargs)

    async def ainvoke(self, input: Any, config: Any = None, **kwargs: Any) -> Any:
        return await self.runnable.ainvoke(input, config, **kwargs)

    @property
    def bound(self) -> Any:
        return self.runnable

    @property
    def subgraphs(self) -> list[Any]:
        """The graph that the node is or calls, if any."""
        found = find_reached(callee_of(self.runnable, "").source, is_subgraph)
        return [] if found is None else [found]

    def copy(self, update: Mapping[str, Any] | None = None) -> NodeSpec:
        """The same node, with the attributes in `update` replaced."""
        return replace(
            self, **{"runnable" if name == "bound" else name: new for name, new in (update or {}).items()}
        )


def callee_of(runnable: Any, name: str) -> Callee:
    return runnable if type(runnable) is Callee else Callee(runnable, name)


@dataclass(slots=True)
class BranchSpec:
    path: Callee
    ends: dict[Hashable, str] | None
    input_schema: Any
    promised: Sequence[Hashable] = ()
    place: Place | None = None


@dataclass(slots=True)
class NodeDefaults:
    retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None
    cache_policy: CachePolicy | None = None
    error_handler: Any = None
    timeout: TimeoutPolicy | None = None

"""A graph that is built from channels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from typing_extensions import TypedDict

from rotonda._base.context import Config
from rotonda._base.diagnostics import brief, did_you_mean
from rotonda.graph._face import CompiledGraph, renamed_arguments, retry_policies
from rotonda.pregel._compile import Names, compile_plan
from rotonda.pregel._nodes import NodeBuilder, PregelNode, listed_channels
from rotonda.types import All, CachePolicy, Checkpointer, RetryPolicy, StreamMode
from rotonda.typing import ContextT, InputT, OutputT, StateT


class _AnyCompiledGraph(type):
    """Programs ask `isinstance(graph, Pregel)` to learn whether a graph is compiled."""

    def __instancecheck__(cls, instance: Any) -> bool:
        return issubclass(type(instance), cls) or super().__instancecheck__(instance)

    def __subclasscheck__(cls, subclass: type) -> bool:
        return issubclass(subclass, CompiledGraph) if cls is Pregel else super().__subclasscheck__(subclass)


class Pregel(CompiledGraph[StateT, ContextT, InputT, OutputT], metaclass=_AnyCompiledGraph):
    """A graph with no edges: a node runs after each step that changes a channel it subscribes to.

    A single name, as `input_channels`, `output_channels` or `stream_channels`, stands for that channel's bare value.
    `retry_policy` and `cache_policy` are for the nodes that have none. The graph is always checked.
    """

    def __init__(
        self,
        *,
        nodes: Mapping[str, NodeBuilder | PregelNode],
        channels: Mapping[str, Any] | None,
        auto_validate: bool = True,
        stream_mode: StreamMode = "values",
        stream_eager: bool = False,
        output_channels: Names,
        stream_channels: Names | None = None,
        interrupt_after_nodes: All | Sequence[str] = (),
        interrupt_before_nodes: All | Sequence[str] = (),
        input_channels: Names,
        step_timeout: float | None = None,
        debug: bool | None = None,
        checkpointer: Checkpointer = None,
        store: Any = None,
        cache: Any = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] = (),
        cache_policy: CachePolicy | None = None,
        context_schema: type[ContextT] | None = None,
        config: Config | None = None,
        name: str = "LangGraph",
        **former_names: Any,
    ) -> None:
        renamed = renamed_arguments("Pregel", former_names, config_type="context_schema")
        built: Any = {
            key: _built(key, node, retry_policies(retry_policy), cache_policy) for key, node in nodes.items()
        }
        self.channels, self.input_channels = dict(channels or {}), input_channels
        super().__init__(
            compile_plan(built, self.channels, input_channels, output_channels, stream_channels),
            nodes=built,
            name=name,
            checkpointer=checkpointer,
            store=store,
            cache=cache,
            context_schema=context_schema or renamed.get("context_schema"),
            interrupt_before=_breakpoints(interrupt_before_nodes, built),
            interrupt_after=_breakpoints(interrupt_after_nodes, built),
            debug=bool(debug),
        )
        self.stream_mode, self.step_timeout, self.config = stream_mode, step_timeout, config

    def _declared(self, side: str) -> Any:
        names = self.input_channels if side == "Input" else self.output_channels
        kind = "UpdateType" if side == "Input" else "ValueType"
        hints = {key: getattr(self.channels[key], kind) for key in listed_channels(names)}
        if isinstance(names, str):
            return hints[names]
        return TypedDict(self.name + side, hints, total=False)  # type: ignore[operator]


def _built(name: str, given: Any, retry: tuple[RetryPolicy, ...], cache: CachePolicy | None) -> PregelNode:
    node = given.build() if isinstance(given, NodeBuilder) else given
    if not isinstance(node, PregelNode):
        raise TypeError(
            f"Node {name!r} is {brief(given)}. Write NodeBuilder().subscribe_only(...).do(it).write_to(...)."
        )
    return replace(node, retry_policy=node.retry_policy or retry, cache_policy=node.cache_policy or cache)


def _breakpoints(given: Names, nodes: Mapping[str, PregelNode]) -> Names:
    if given == "*":
        return given
    for name in (names := listed_channels(given)):
        if name not in nodes:
            raise ValueError(f"Interrupt node `{name}` not found.{did_you_mean(name, nodes)}")
    return names

"""`StateGraph`: collects nodes and edges, and checks each as it comes."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence
from datetime import timedelta
from typing import TYPE_CHECKING, Any, Generic, overload

from typing_extensions import Self, Unpack

from rotonda._base.diagnostics import did_you_mean, warn
from rotonda._base.optional import is_model_class
from rotonda._base.places import Place, callers_place
from rotonda._guards import Finding, enforce
from rotonda.channels import BaseChannel, LastValue
from rotonda.constants import END, START
from rotonda.engine.versions import Migrations, Versions
from rotonda.graph._aliases import accept_aliases
from rotonda.graph._arguments import (
    check_cap,
    check_queue,
    edge_starts,
    names,
    new_name,
    plain,
    renamed_arguments,
)
from rotonda.graph._callee import Callee, name_of
from rotonda.graph._compile import compile_plan, validate
from rotonda.graph._compiled import CompiledStateGraph, Schedule
from rotonda.graph._references import broken_references
from rotonda.graph._schema import Schema, has_keys, read_schema, same_behaviour
from rotonda.graph._specs import BranchSpec, NodeDefaults, NodeSpec
from rotonda.types import All, CachePolicy, Checkpointer, RetryPolicy, TimeoutPolicy, TracePolicy
from rotonda.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from rotonda.cache.base import BaseCache
    from rotonda.graph._signatures import Code, Input, NodeOptions
    from rotonda.store.base import BaseStore
    from rotonda.usage._face import Budgets

Timeout = float | timedelta | TimeoutPolicy | None
PathMap = Mapping[Any, str] | Sequence[str] | None


class StateGraph(Generic[StateT, ContextT, InputT, OutputT]):
    """A graph whose nodes read one shared state and return updates to it.

    `state_schema` is a `TypedDict`, dataclass or pydantic model. A key annotated as
    `Annotated[list, operator.add]` folds updates in with that reducer; any other keeps the last.
    """

    def __init__(
        self,
        state_schema: type[StateT],
        context_schema: type[ContextT] | None = None,
        *,
        input_schema: type[InputT] | None = None,
        output_schema: type[OutputT] | None = None,
        **former_names: Any,
    ) -> None:
        renamed = renamed_arguments(
            "StateGraph",
            former_names,
            config_schema="context_schema",
            input="input_schema",
            output="output_schema",
        )
        self.state_schema = state_schema
        self.context_schema = context_schema or renamed.get("context_schema")
        self.input_schema = input_schema or renamed.get("input_schema") or state_schema
        self.output_schema = output_schema or renamed.get("output_schema") or state_schema
        self.nodes: dict[str, NodeSpec] = {}
        self.edges: set[tuple[str, str]] = set()
        self.waiting_edges: set[tuple[tuple[str, ...], str]] = set()
        self.branches: defaultdict[str, dict[str, BranchSpec]] = defaultdict(dict)
        self.channels: dict[str, BaseChannel] = {}
        self.schemas: dict[Any, Schema] = {}
        self.compiled = False
        self._defaults = NodeDefaults()
        self._places: dict[tuple[Any, str], Place] = {}  # of edges and joins
        for schema in (state_schema, self.input_schema, self.output_schema):
            self._add_schema(schema)

    @property
    def managed(self) -> dict[str, Any]:
        """The keys that the engine fills in, such as one annotated with `RemainingSteps`."""
        return {key: marker for schema in self.schemas.values() for key, marker in schema.managed.items()}

    @overload
    def add_node(self, node: Code[StateT], **options: Unpack[NodeOptions]) -> Self: ...
    @overload
    def add_node(self, node: str, action: Code[StateT], **options: Unpack[NodeOptions]) -> Self: ...
    @overload
    def add_node(
        self, node: Code[Input], *, input_schema: type[Input], **options: Unpack[NodeOptions]
    ) -> Self: ...
    @overload
    def add_node(
        self, node: str, action: Code[Input], *, input_schema: type[Input], **options: Unpack[NodeOptions]
    ) -> Self: ...
    def add_node(
        self,
        node: Any,
        action: Any = None,
        *,
        defer: bool = False,
        metadata: dict[str, Any] | None = None,
        input_schema: Any = None,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        destinations: Mapping[str, str] | Sequence[str] | None = None,
        timeout: Timeout = None,
        trace_policy: TracePolicy | None = None,
        max_visits: int | None = None,
        on_max_visits: str | None = None,
        queue: str | None = None,
        **former_names: Any,
    ) -> Self:
        """Add a node, as `add_node(function)` or `add_node("name", function)`.

        After `max_visits` steps in one run, what leads to the node leads to `on_max_visits` instead.
        In a fleet, a node with a `queue` runs on that queue's workers.
        """
        self._note_change("a node")
        if former_names:
            renamed = renamed_arguments("add_node", former_names, retry="retry_policy", input="input_schema")
            retry_policy = retry_policy or renamed.get("retry_policy")
            input_schema = input_schema or renamed.get("input_schema")
        if not isinstance(node, str):
            node, action = name_of(node), node
        name = new_name(node, self.nodes)
        if action is None:
            raise RuntimeError(
                f"Node {name!r} has nothing to run. Give its function too: add_node({name!r}, function)."
            )
        if max_visits is not None or on_max_visits is not None:
            check_cap(name, max_visits, on_max_visits)
        if queue is not None:
            check_queue(name, queue)
        callee = Callee(action, name)
        declared = None if callee.is_runnable else callee.input_schema(self.schemas)  # a Runnable gets it all
        if input_schema and has_keys(input_schema):  # else it is only the type of what Sends bring
            declared = input_schema
        schema = self._add_schema(declared or self.state_schema)
        ends = callee.command_destinations() if destinations is None else destinations
        spec = self.nodes[name] = NodeSpec(
            callee.source if callee.is_runnable else callee,
            schema,
            metadata,
            retry_policy,
            cache_policy,
            ends if ends and isinstance(ends, Mapping) else tuple(ends),
            defer,
            None if timeout is None else TimeoutPolicy.coerce(timeout),
            trace_policy,
        )
        spec.place, spec.queue = callers_place(), queue
        spec.max_visits, spec.on_max_visits = max_visits, on_max_visits and plain(on_max_visits)
        if error_handler is not None:
            handler = spec.error_handler_node = new_name(f"__error_handler__{name}", self.nodes)
            self.nodes[handler] = NodeSpec(
                Callee(error_handler, handler), schema, is_error_handler=True, place=spec.place
            )
        return self

    def add_edge(self, start_key: str | Sequence[str], end_key: str) -> Self:
        """Run `end_key` after `start_key`. Given a list, it waits for all of those."""
        self._note_change("an edge")
        starts = edge_starts(start_key, end_key)
        if isinstance(start_key, str):
            self.edges.add(edge := (plain(start_key), plain(end_key)))
            self._places[edge] = callers_place()
            return self
        for name in (*starts, end_key):
            if name != END and name not in self.nodes:
                raise ValueError(
                    f"Need to add_node `{name}` first, before a join names it.{did_you_mean(name, self.nodes)}"
                )
        self.waiting_edges.add(join := (tuple(map(plain, starts)), plain(end_key)))
        self._places[join] = callers_place()
        return self

    def add_conditional_edges(self, source: str, path: Code[StateT], path_map: PathMap = None) -> Self:
        """After `source`, go where `path(state)` says: a node, END, `Send`s, or labels that `path_map` translates."""
        self._note_change("an edge")
        name = "condition" if name_of(path) == "<lambda>" else name_of(path)
        if name in self.branches[source]:
            raise ValueError(
                f"Branch with name `{name}` already exists for node `{source}`. "
                "Use one router that returns a list, or give the routers different names."
            )
        callee = Callee(path, name)
        promised = callee.returned_labels()
        labels = promised if path_map is None else path_map
        ends: dict[Hashable, str] | None = None
        if labels is not None:
            ends = dict(labels) if isinstance(labels, Mapping) else {label: label for label in labels}
        schema = callee.input_schema()
        self.branches[plain(source)][name] = BranchSpec(
            callee, ends, schema and self._add_schema(schema), promised or (), callers_place()
        )
        return self

    def add_sequence(self, nodes: Sequence[Code[StateT] | tuple[str, Code[StateT]]]) -> Self:
        """Add nodes that run one after another."""
        if not nodes:
            raise ValueError("Sequence requires at least one node.")
        named = [node if isinstance(node, tuple) else (name_of(node), node) for node in nodes]
        for index, (name, action) in enumerate(named):
            self.add_node(name, action)
            if index:
                self.add_edge(named[index - 1][0], name)
        return self

    def set_entry_point(self, key: str) -> Self:
        return self.add_edge(START, key)

    def set_conditional_entry_point(self, path: Code[StateT], path_map: PathMap = None) -> Self:
        return self.add_conditional_edges(START, path, path_map)

    def set_finish_point(self, key: str) -> Self:
        return self.add_edge(key, END)

    def set_node_defaults(
        self,
        *,
        retry_policy: RetryPolicy | Sequence[RetryPolicy] | None = None,
        cache_policy: CachePolicy | None = None,
        error_handler: Any = None,
        timeout: Timeout = None,
    ) -> Self:
        """Policies for each node of this graph that has none of its own. Subgraphs do not inherit them."""
        self._note_change("defaults")
        old = self._defaults
        self._defaults = NodeDefaults(
            retry_policy or old.retry_policy,
            cache_policy or old.cache_policy,
            error_handler or old.error_handler,
            TimeoutPolicy.coerce(timeout) or old.timeout,
        )
        return self

    def validate(self, interrupt: Sequence[str] | None = None) -> Self:
        """Raise `ValueError` if an edge or breakpoint names no node, or there is no way in."""
        validate(self, interrupt or ())
        self.compiled = True
        return self

    def check(self) -> list[Finding]:
        """The mistakes that show without running the graph, here and in its subgraphs."""
        if broken := [*broken_references(self)]:
            return broken
        plan, nodes = compile_plan(self)
        return CompiledStateGraph(plan, builder=self, nodes=nodes).check()

    def compile(
        self,
        checkpointer: Checkpointer = None,
        *,
        cache: BaseCache[Any] | None = None,
        store: BaseStore | None = None,
        interrupt_before: All | Sequence[str] | None = None,
        interrupt_after: All | Sequence[str] | None = None,
        debug: bool = False,
        name: str | None = None,
        transformers: Sequence[Any] | None = None,
        checkpoint: Checkpointer = None,
        strict: bool = False,
        check_types: bool | None = None,
        budget: Budgets | None = None,
        version: int | str | None = None,
        migrations: Migrations | None = None,
        keep_requests: bool = False,
        schedule: Schedule = "steps",
    ) -> CompiledStateGraph[StateT, ContextT, InputT, OutputT]:
        """Check the graph and make it runnable. `checkpoint=` is another spelling of `checkpointer=`.

        `strict` makes an error of what `check()` finds in the declarations, and of each certain mistake in an update.
        `check_types`, which is on under `strict`, holds inputs and updates to the schema's types.
        `keep_requests` stores what each model was asked, beside its reply.
        With `schedule="eager"`, a node starts as soon as those that lead to it have finished.
        """
        if checkpoint is not None and checkpointer is not None:
            raise TypeError(
                "compile() got both checkpointer= and checkpoint=, which mean the same. Give one."
            )
        if transformers:
            raise NotImplementedError(
                "Stream transformers belong to stream_events(version='v3'), which Rotonda does not offer. "
                "Transform the events of stream() or astream_events(version='v2') instead."
            )
        stops = [
            stop
            for given in (interrupt_before, interrupt_after)
            if given and given != "*"
            for stop in names(given)
        ]
        self.validate(stops)
        plan, nodes = compile_plan(self)
        accept_aliases(
            plan, self.schemas[self.input_schema].aliases, [s.aliases for s in self.schemas.values()]
        )
        plan.strict = strict
        if strict if check_types is None else check_types:
            from rotonda._guards.typecheck import TypeChecker

            # pydantic checks its own models, and converts what it can.
            models = [schema for schema in self.schemas.values() if is_model_class(schema.kind)]
            channels = {key: each for key, each in self.channels.items() if not any(key in m for m in models)}
            plan.check_types, plan.harmless = TypeChecker(channels, plan.keys.conversations), frozenset()
        enforce(plan, "*" if "*" in (interrupt_before, interrupt_after) else stops)
        plan.versions = Versions.of(version, migrations)
        graph: CompiledStateGraph[StateT, ContextT, InputT, OutputT] = CompiledStateGraph(
            plan,
            builder=self,
            nodes=nodes,
            name=name,
            checkpointer=checkpointer if checkpoint is None else checkpoint,
            store=store,
            cache=cache,
            context_schema=self.context_schema,
            interrupt_before=interrupt_before if interrupt_before == "*" else names(interrupt_before),
            interrupt_after=interrupt_after if interrupt_after == "*" else names(interrupt_after),
            debug=debug,
            budget=budget,
            keep_requests=keep_requests,
        )
        graph.schedule = schedule
        return graph

    def _add_schema(self, kind: Any) -> Any:
        if kind not in self.schemas:
            schema = read_schema(kind)
            for key, channel in schema.channels.items():
                known = self.channels.setdefault(key, channel)
                if type(channel) is not LastValue and not same_behaviour(known, channel):
                    raise ValueError(
                        f"Channel '{key}' already exists with a different type: {name_of(kind)} gives it another "
                        "reducer than an earlier schema of this graph. Annotate it the same way in both."
                    )
            self.schemas[kind] = schema
        return kind

    def _note_change(self, what: str) -> None:
        if self.compiled:
            warn(
                f"Adding {what} to a graph that has already been compiled. It will show only if you compile() again."
            )

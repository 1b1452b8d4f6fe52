"""A compiled graph: a thin facade over the engine."""

from __future__ import annotations

import copy
from collections.abc import AsyncIterator, Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from itertools import islice
from typing import TYPE_CHECKING, Any, Generic, Literal, TypeVar, overload

from typing_extensions import Self, Unpack

from rotonda._base.context import Config
from rotonda._base.printable import json_text
from rotonda._base.reach import find_reached
from rotonda._guards import Finding, check
from rotonda._langchain import bridge
from rotonda.engine.drivers import Driver, Job, sync
from rotonda.engine.eager.routes import check_routers
from rotonda.engine.plan import Plan
from rotonda.engine.policies import cache_namespace
from rotonda.engine.run import Run, Settings
from rotonda.graph import _calls, _config
from rotonda.graph._calls import Modes, Options, Version
from rotonda.graph._naming import UNNAMED, made_up_name
from rotonda.graph._runnable import RunnableGraph, is_subgraph
from rotonda.graph._specs import NodeSpec
from rotonda.types import Checkpointer, GraphOutput, StateSnapshot, StateUpdate, ThreadProblem
from rotonda.typing import ContextT, InputT, OutputT, StateT

if TYPE_CHECKING:
    from rotonda.engine.snapshots import Place
    from rotonda.graph._builder import StateGraph
    from rotonda.graph._drawing import Graph
    from rotonda.graph._signatures import AsDict, Given
    from rotonda.usage._face import Budgets

T = TypeVar("T")

_HISTORY_PAGE = 20
Schedule = Literal["steps", "eager"]

_DRAWN_DEPTH = 5  # of the subgraphs in the description that is stored for viewers


class CompiledGraph(RunnableGraph, Generic[StateT, ContextT, InputT, OutputT]):
    """A graph that can run. Its attributes may be assigned; each call reads them anew."""

    name = UNNAMED
    config: Config | None = None
    step_timeout: float | None = None
    budget: Budgets | None = None
    keep_requests = False
    stream_mode: Modes = "updates"
    is_eager = False

    def __init__(
        self,
        plan: Plan,
        *,
        nodes: Mapping[str, NodeSpec],
        name: str | None = None,
        checkpointer: Checkpointer = None,
        store: Any = None,
        cache: Any = None,
        context_schema: Any = None,
        interrupt_before: Collection[str] = (),
        interrupt_after: Collection[str] = (),
        debug: bool = False,
        budget: Budgets | None = None,
        keep_requests: bool = False,
    ) -> None:
        self.keep_requests = keep_requests
        if budget is not None:
            from rotonda.usage._face import as_budgets

            self.budget = as_budgets(budget)
        if checkpointer is not None and not isinstance(checkpointer, bool):
            from rotonda.checkpoint._face import keeper_of

            keeper_of(checkpointer, {})  # refuses what is not a saver now, rather than at the first run
        self.plan = plan
        self.nodes = nodes
        if name:
            self.name = name
        self.checkpointer = checkpointer
        self.store = store
        self.cache = cache
        self.context_schema = context_schema
        self.interrupt_before_nodes = interrupt_before
        self.interrupt_after_nodes = interrupt_after
        self.debug = debug
        self._subgraphs: dict[str, CompiledGraph[Any, Any, Any, Any] | None] = {}

    @property
    def schedule(self) -> Schedule:
        """When a node starts: `"steps"`, once all of the step before has finished, or `"eager"`."""
        return "eager" if self.is_eager else "steps"

    @schedule.setter
    def schedule(self, schedule: Schedule) -> None:
        if schedule not in ("steps", "eager"):
            raise ValueError(f"schedule must be 'steps' or 'eager', not {schedule!r}.")
        if schedule == "eager":
            check_routers(self.plan)
        self.is_eager = schedule == "eager"

    # Running

    @overload
    def invoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: Literal["values"] = ...,
        **options: Unpack[Options],
    ) -> GraphOutput[OutputT]: ...
    @overload
    def invoke(
        self: CompiledGraph[Any, Any, Any, AsDict],
        input: Given[Any],
        config: Config | None = None,
        *,
        stream_mode: Literal["values"] = ...,
        version: Literal["v1"] = ...,
        **options: Unpack[Options],
    ) -> AsDict: ...
    @overload
    def invoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes = ...,
        version: Version = ...,
        **options: Unpack[Options],
    ) -> Any: ...
    def invoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes = "values",
        version: Version = "v1",
        **options: Unpack[Options],
    ) -> Any:
        """Run until the graph ends or pauses, and return its state. `None` continues a stored thread."""
        if stream_mode != "values" or version not in ("v1", "v2"):  # a stream refuses other versions
            options.setdefault("output_keys", self.output_channels)
            return list(self.stream(input, config, stream_mode=stream_mode, version=version, **options))
        run = _calls.prepare(self, input, config, sync, self.plan.output, options)
        sync.drive(_calls.job_of(run, input))
        return _calls.result_of(run, version)

    @overload
    async def ainvoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        version: Literal["v2"],
        stream_mode: Literal["values"] = ...,
        **options: Unpack[Options],
    ) -> GraphOutput[OutputT]: ...
    @overload
    async def ainvoke(
        self: CompiledGraph[Any, Any, Any, AsDict],
        input: Given[Any],
        config: Config | None = None,
        *,
        stream_mode: Literal["values"] = ...,
        version: Literal["v1"] = ...,
        **options: Unpack[Options],
    ) -> AsDict: ...
    @overload
    async def ainvoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes = ...,
        version: Version = ...,
        **options: Unpack[Options],
    ) -> Any: ...
    async def ainvoke(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes = "values",
        version: Version = "v1",
        **options: Unpack[Options],
    ) -> Any:
        if stream_mode != "values" or version not in ("v1", "v2"):  # a stream refuses other versions
            options.setdefault("output_keys", self.output_channels)
            return [
                e
                async for e in self.astream(
                    input, config, stream_mode=stream_mode, version=version, **options
                )
            ]
        run = _calls.prepare(self, input, config, _aio(), self.plan.output, options)
        await _drive_async(_calls.job_of(run, input))
        return _calls.result_of(run, version)

    def stream(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes | None = None,
        version: Version = "v1",
        **options: Unpack[Options],
    ) -> Iterator[Any]:
        """Run like `invoke`, and yield events on the way. Closing the stream stops the run."""
        return sync.stream(
            lambda: _calls.open_stream(self, input, config, sync, stream_mode, version, options)
        )

    def astream(
        self,
        input: Given[InputT],
        config: Config | None = None,
        *,
        stream_mode: Modes | None = None,
        version: Version = "v1",
        **options: Unpack[Options],
    ) -> AsyncIterator[Any]:
        return _aio().stream(  # type: ignore[no-any-return]
            lambda: _calls.open_stream(self, input, config, _aio(), stream_mode, version, options)
        )

    @property
    def output_channels(self) -> str | list[str]:
        """The keys that `invoke` returns; a string if it returns one key's bare value."""
        keys = list(self.plan.output.keys)
        return keys[0] if self.plan.output.bare else keys

    @property
    def stream_channels(self) -> str | list[str]:
        """The keys that streams and snapshots show; a string if they show one key's bare value."""
        return self.stream_channels_list[0] if self.plan.state.bare else self.stream_channels_list

    stream_channels_asis = stream_channels

    @property
    def stream_channels_list(self) -> list[str]:
        return list(self.plan.state.keys)

    # Reading and editing a thread

    def get_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        """The thread's latest checkpoint, or the one that `config` names."""
        from rotonda.engine.snapshots import state

        return state(self._locate(config), _config.merge(self.config, config), subgraphs)

    async def aget_state(self, config: Config, *, subgraphs: bool = False) -> StateSnapshot:
        return await _read_async(lambda: self.get_state(config, subgraphs=subgraphs))

    def get_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> Iterator[StateSnapshot]:
        """The thread's checkpoints, newest first. `filter` matches their metadata."""
        from rotonda.engine.snapshots import history

        return history(self._locate(config), filter, before, limit)

    async def aget_state_history(
        self,
        config: Config,
        *,
        filter: Mapping[str, Any] | None = None,
        before: Config | None = None,
        limit: int | None = None,
    ) -> AsyncIterator[StateSnapshot]:
        snapshots = await _read_async(
            lambda: self.get_state_history(config, filter=filter, before=before, limit=limit)
        )
        while page := await _read_async(lambda: list(islice(snapshots, _HISTORY_PAGE))):
            for snapshot in page:
                yield snapshot

    def update_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        """Add a checkpoint as if `as_node`, by default the last node to run, had returned `values`."""
        return self.bulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    async def aupdate_state(
        self, config: Config, values: Any, as_node: str | None = None, task_id: str | None = None
    ) -> dict[str, Any]:
        return await self.abulk_update_state(config, [[StateUpdate(values, as_node, task_id)]])

    def bulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        """Add a checkpoint for each list of updates, in one commit. Returns the config of the last."""
        return sync.drive(self._edit(config, supersteps, sync))

    async def abulk_update_state(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]]
    ) -> dict[str, Any]:
        return await _drive_async(self._edit(config, supersteps, _aio()))

    def _locate(self, config: Config) -> Place:
        from rotonda.engine.snapshots import locate

        return locate(self, _config.merge(self.config, config))

    def _edit(
        self, config: Config, supersteps: Sequence[Sequence[StateUpdate]], driver: Driver
    ) -> Job[dict[str, Any]]:
        from rotonda.engine.editing import edit
        from rotonda.engine.snapshots import graph_to_edit

        place = self._locate(config)
        graph = graph_to_edit(self, place)
        settings = Settings(graph)
        settings.saver, settings.store, settings.bridge = place.saver, self.store, bridge(False)
        run = Run(graph, _config.merge(self.config, config), None, driver, settings)
        return edit(run, place, supersteps)

    # All of its threads

    def wake_due(self, config: Config | None = None, **options: Unpack[Options]) -> dict[str, Any]:
        """Continue each thread whose deadline or timer is due. Returns its result, or exception, by thread id.

        It takes the threads that last ran under this graph's `name`. A woken run gets back the plain
        `configurable` values that were stored with it.
        """
        from rotonda.graph._upkeep import wake_due

        return sync.drive(wake_due(self, config, sync, options))

    async def awake_due(self, config: Config | None = None, **options: Unpack[Options]) -> dict[str, Any]:
        from rotonda.graph._upkeep import wake_due

        return await _drive_async(wake_due(self, config, _aio(), options))

    def recover(self, config: Config | None = None, **options: Unpack[Options]) -> dict[str, Any]:
        """Continue each run that was killed, cancelled or drained. Returns what `wake_due` does."""
        from rotonda.graph._upkeep import recover

        return sync.drive(recover(self, config, sync, options))

    async def arecover(self, config: Config | None = None, **options: Unpack[Options]) -> dict[str, Any]:
        from rotonda.graph._upkeep import recover

        return await _drive_async(recover(self, config, _aio(), options))

    def check_threads(self, checkpointer: Checkpointer = None) -> list[ThreadProblem]:
        """The unfinished threads of this graph's name that it could not continue. It runs and writes nothing.

        It loads and migrates each state, subgraphs included, finds the nodes and builds their input. A
        server stores threads under the id that it serves a graph by, so compile with that as `name`. It
        warns if it checked nothing while other names have unfinished threads.
        """
        from rotonda.graph._upkeep import check_threads

        return check_threads(self, checkpointer or self.checkpointer)

    @property
    def is_named(self) -> bool:
        return "name" in vars(self)

    @property
    def stored_name(self) -> str:
        """What its threads are listed under: its name, or else one that is made from its code."""
        if self.is_named:
            return self.name
        self.plan.made_up_name = self.plan.made_up_name or made_up_name(self.plan)
        return self.plan.made_up_name

    @property
    def version(self) -> str | None:
        return self.plan.versions.current if self.plan.versions else None

    @cached_property
    def secret_keys(self) -> frozenset[str]:
        """The keys marked `Secret`, here and in subgraphs."""
        return self.plan.keys.secret.union(
            *(inner.plan.keys.secret for _, inner in self.get_subgraphs(recurse=True))
        )

    def _describe(self) -> bytes:
        from rotonda.graph._drawing import describe

        drawing, whole = (describe(self, _DRAWN_DEPTH, is_whole=each).to_json() for each in (False, True))
        shape = {
            "name": self.name,
            "version": self.version,
            "secret": sorted(self.secret_keys),
            "graph": drawing,
            **({} if whole == drawing else {"whole": whole}),
        }
        return json_text(shape).encode(errors="backslashreplace")

    # The node cache

    def clear_cache(self, nodes: Sequence[str] | None = None) -> None:
        """Forget the cached results of these nodes, or of all."""
        namespaces = self._cache_namespaces(nodes)
        self.cache.clear(namespaces)

    async def aclear_cache(self, nodes: Sequence[str] | None = None) -> None:
        namespaces = self._cache_namespaces(nodes)
        await self.cache.aclear(namespaces)

    def _cache_namespaces(self, names: Sequence[str] | None) -> list[tuple[str, ...]]:
        if self.cache is None:
            raise ValueError(
                "No cache is set for this graph. Give it one with compile(cache=InMemoryCache())."
            )
        return [cache_namespace(node) for name, node in self.plan.nodes.items() if not names or name in names]

    # Its structure

    def get_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> Iterator[tuple[str, CompiledGraph[Any, Any, Any, Any]]]:
        """The graphs that its nodes are or call, by node name. Deeper ones are named `outer|inner`.

        It also finds a graph that a node reaches through its closure, globals or attributes.
        """
        return (found for found in self._walk(recurse, ()) if namespace in (None, found[0]))

    def _walk(
        self, recurse: bool, around: tuple[int, ...]
    ) -> Iterator[tuple[str, CompiledGraph[Any, Any, Any, Any]]]:
        for name in self.plan.nodes:
            if graph := self._subgraph(name):
                yield name, graph
                if recurse and id(graph.plan) not in around:  # two graphs may call each other
                    deeper = graph._walk(True, (*around, id(self.plan)))
                    yield from ((f"{name}|{inner}", found) for inner, found in deeper)

    async def aget_subgraphs(
        self, *, namespace: str | None = None, recurse: bool = False
    ) -> AsyncIterator[tuple[str, CompiledGraph[Any, Any, Any, Any]]]:
        for found in self.get_subgraphs(namespace=namespace, recurse=recurse):
            yield found

    def _subgraph(self, node: str) -> CompiledGraph[Any, Any, Any, Any] | None:
        if node not in self._subgraphs:
            known = self.plan.nodes.get(node)
            if known is None and self.plan.versions:  # a namespace keeps the name that a node had
                known = self.plan.nodes.get(self.plan.versions.current_name(node))
            source = known and known.source
            self._subgraphs[node] = find_reached(source, self._is_other_graph)
        return self._subgraphs[node]

    def _is_other_graph(self, value: Any) -> bool:
        return is_subgraph(value) and value.plan is not self.plan

    def check(self) -> list[Finding]:
        """The mistakes that show without running the graph. A subgraph's nodes are named `outer|inner`."""
        found = []
        for name, graph in [("", self), *self.get_subgraphs(recurse=True)]:
            stops = graph.interrupt_before_nodes, graph.interrupt_after_nodes
            for each in check(graph.plan, "*" if "*" in stops else [*stops[0], *stops[1]]):
                found.append(replace(each, node=f"{name}|{each.node}") if name else each)
        return found

    def get_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        """The nodes and edges, for drawing. `xray` opens subgraphs, to that depth if it is a number."""
        from rotonda.graph._drawing import describe

        return describe(self, xray)

    async def aget_graph(self, config: Config | None = None, *, xray: int | bool = False) -> Graph:
        return self.get_graph(config, xray=xray)

    def _repr_mimebundle_(self, **options: Any) -> Any:
        return self.get_graph()._repr_mimebundle_(**options)

    # Variants

    def get_name(self, suffix: str | None = None, *, name: str | None = None) -> str:
        return (name or self.name) + (suffix or "")

    def copy(self, update: Mapping[str, Any] | None = None) -> Self:
        """The same graph, with the attributes in `update` replaced."""
        twin = copy.copy(self)
        vars(twin).update(update or {})
        return twin

    def with_config(self, config: Config | None = None, **settings: Any) -> Self:
        """The same graph, with defaults for the config of each call."""
        return self.copy({"config": _config.merge(_config.merge(self.config, config), settings)})

    def validate(self) -> Self:
        """A compiled graph has been checked already."""
        return self


class CompiledStateGraph(CompiledGraph[StateT, ContextT, InputT, OutputT]):
    """What `StateGraph.compile()` returns."""

    def __init__(
        self, plan: Plan, *, builder: StateGraph[StateT, ContextT, InputT, OutputT], **settings: Any
    ) -> None:
        super().__init__(plan, **settings)
        self.builder = builder
        self.channels = dict(builder.channels)


def _aio() -> Any:
    from rotonda.engine.drivers import aio  # which imports asyncio

    return aio


async def _read_async(call: Callable[[], T]) -> T:
    result: T = await _aio().read(call)
    return result


async def _drive_async(job: Job[T]) -> T:
    result: T = await _aio().drive(job)
    return result

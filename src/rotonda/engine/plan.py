"""A compiled graph as plain tables, which is all that the engine knows of it."""

from __future__ import annotations

from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Protocol

from rotonda._base.places import Place
from rotonda.constants import START
from rotonda.engine.drivers import Action
from rotonda.types import CachePolicy, RetryPolicy, TimeoutPolicy, TracePolicy

if TYPE_CHECKING:
    from rotonda._records import Target, TaskRecord, Write
    from rotonda.engine.eager.order import Order
    from rotonda.engine.run import Run
    from rotonda.engine.state import Keys, Values, View, Writer
    from rotonda.engine.task import Task
    from rotonda.engine.versions import Versions

# Turns what a node returned into its writes and the targets of its Commands.
Parser = Callable[[Any, "NodePlan"], "tuple[list[Write], Sequence[Target]]"]


@dataclass(slots=True)
class Router:
    """A conditional edge."""

    name: str
    action: Action
    view: View
    labels: Mapping[Hashable, str] | None  # None: it returns node names, and any node may follow
    sees_result: bool  # it declares no schema, so it also sees the other keys that its node returned
    source: Any  # the user's function or Runnable
    promised: Sequence[Hashable] = ()  # the values of its `Literal` return annotation
    place: Place | None = None


@dataclass(slots=True)
class Join:
    """An edge that fires once all of its sources have run."""

    name: str
    sources: frozenset[str]
    target: str
    place: Place | None = None


@dataclass(slots=True)
class NodePlan:
    name: str
    action: Action
    view: View
    parse: Parser
    source: Any  # the user's function, Runnable or graph
    edges: tuple[str, ...] = ()  # sorted, without END
    routers: tuple[Router, ...] = ()
    feeds: tuple[Join, ...] = ()
    awaits: tuple[Join, ...] = ()
    ends: bool = False  # it has a plain edge to END
    destinations: Mapping[str, str | None] | None = None  # where its Commands say they go, with labels
    defer: bool = False
    behind: frozenset[str] = frozenset()  # if it is deferred: the other deferred nodes that lead to it
    retry: Sequence[RetryPolicy] = ()
    cache: CachePolicy | None = None
    # Its makeup at first use, and then a token if that has changed. The last counts. Copies of the node share them.
    cached_as: list[str] = field(default_factory=list)
    timeout: TimeoutPolicy | None = None
    trace: TracePolicy | None = None
    handler: NodePlan | None = None  # takes the task over when the node fails
    is_handler: bool = False
    metadata: Mapping[str, Any] | None = None
    queue: str | None = None  # where a fleet runs it
    max_visits: int | None = None
    on_max_visits: str | None = None  # a node or END
    place: Place | None = None  # where the user added it
    function: Any = None  # the plain function behind `source`, if there is one
    triggers: tuple[str, ...] = ()  # the keys that it subscribes to
    tags: tuple[str, ...] = ()


class Guard(Protocol):
    """Looks for what is legal and probably not what its author meant. It warns or raises, and changes nothing."""

    def inspect_input(self, run: Run, given: Any, writes: Sequence[Write]) -> None: ...

    def inspect_edit(self, run: Run, given: Any, writes: Sequence[Write], who: str) -> None: ...

    def inspect_result(self, task: Task, writes: Sequence[Write]) -> None: ...

    def inspect_end(self, run: Run) -> None: ...

    def remember(self, task: Task, state: Any) -> Any:
        """What the next two need, to see whether `state` was changed in place."""

    def check_node(self, task: Task, before: Any, writes: Sequence[Write]) -> None: ...

    def check_router(self, task: Task, router: Router, state: Any, before: Any) -> None: ...

    def check_step(
        self, tasks: Sequence[Task], ran: Sequence[TaskRecord], changed: Collection[str]
    ) -> None: ...

    def explain_missing_key(self, task: Task, error: KeyError, state: Any, router: Router | None) -> None: ...


@dataclass(slots=True)
class Plan:
    nodes: dict[str, NodePlan]  # in the order added, the entry first
    keys: Keys
    state: View  # all keys, as streams and snapshots show them
    output: View
    parse_input: Callable[[Any], tuple[list[Write], Sequence[Target]]]  # also reads a caller's Command
    joins: dict[str, Join] = field(default_factory=dict)
    entry: str = START  # the node that is handed the input
    # By key, if it was built from channels. These then say what runs next, and edges only what may.
    subscribers: dict[str, tuple[str, ...]] = field(default_factory=dict)
    versions: Versions | None = None
    shapes: dict[str, tuple[str, bytes]] = field(default_factory=dict)  # digest and description, by name
    waits: bool = False  # it has joins or deferred nodes
    order: Order | None = None  # once the eager schedule has needed it
    has_caps: bool = False  # a node has `max_visits`
    depth: int = 0  # of the graphs that are its nodes, and theirs
    input_keys: Collection[str] = ()
    aliases: Collection[str] = ()  # other names under which an update may give a key
    guard: Guard | None = None
    strict: bool = False
    check_types: Callable[[Sequence[Write], str, Collection[str]], None] | None = None
    # For a run with a thread: raises if the writers have left a state that its model refuses.
    validate: Callable[[Values, Sequence[Writer]], None] | None = None
    # Given the state and new input: the writes that close what the dropped tasks leave open.
    close_abandoned: Callable[[Run, Values, Sequence[Write]], list[Write]] | None = None
    harmless: frozenset[str] = frozenset()  # keys whose updates the guards need not look at
    made_up_name: str | None = None  # for its threads, if the graph has no name
    has_child_tasks: bool = False  # its nodes start tasks, whose results are streamed as they come


class Program(Protocol):
    """A plan with the settings that `compile()` gave it, which programs may also assign later."""

    plan: Plan
    name: str
    checkpointer: Any
    store: Any
    cache: Any
    step_timeout: float | None
    keep_requests: bool
    is_eager: bool
    interrupt_before_nodes: Collection[str]
    interrupt_after_nodes: Collection[str]

    @property
    def stored_name(self) -> str: ...

    @property
    def secret_keys(self) -> frozenset[str]: ...

    def _describe(self) -> bytes: ...

    def _subgraph(self, node: str) -> Program | None: ...

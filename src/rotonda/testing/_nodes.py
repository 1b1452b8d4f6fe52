"""One node by itself, and a graph with other nodes."""

from __future__ import annotations

import copy
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, TypeVar

from rotonda.constants import START
from rotonda.engine.payloads import by_key
from rotonda.graph._face import Callee, is_runnable
from rotonda.observe._face import History
from rotonda.testing._running import Answers, check_nodes, run
from rotonda.types import Interrupt

Graph = TypeVar("Graph")


def replace_nodes(graph: Graph, replacements: Mapping[str, Any]) -> Graph:
    """A copy of a compiled graph with other code in these nodes. Edges, routers and policies stay.

    A replacement is what `add_node` takes, or the update to return, or an exception to raise. A node of
    a subgraph is named `outer|inner`.
    """
    old: Any = graph
    if not hasattr(old, "plan"):
        raise TypeError(
            f"replace_nodes() needs a compiled graph, not a {type(old).__name__}. Call compile() first."
        )
    plan, specs = replace(old.plan, nodes=dict(old.plan.nodes), shapes={}), dict(old.nodes)
    for path, given in replacements.items():
        name, _, rest = path.partition("|")
        check_nodes(old, [name])
        node = plan.nodes[name]
        if rest and not hasattr(node.source, "plan"):
            raise ValueError(
                f"Cannot reach {path!r}: {name!r} is not a compiled graph. Replace all of {name!r}."
            )
        callee = Callee(replace_nodes(node.source, {rest: given}) if rest else _as_code(given), name)
        plan.nodes[name] = replace(node, action=callee.action, source=callee.source, cache=None)
        if name in specs:
            specs[name] = replace(specs[name], runnable=callee)
    for name, node in plan.nodes.items():
        if node.handler and node.handler is not plan.nodes[node.handler.name]:
            plan.nodes[name] = replace(node, handler=plan.nodes[node.handler.name])
    twin: Graph = old.copy({"plan": plan, "nodes": specs, "_subgraphs": {}})
    return twin


def _as_code(given: Any) -> Any:
    def fail(state: Any) -> None:
        raise given

    if isinstance(given, BaseException) or (isinstance(given, type) and issubclass(given, BaseException)):
        return fail
    return given if callable(given) or is_runnable(given) else lambda state: copy.deepcopy(given)


@dataclass(frozen=True, slots=True)
class NodeOutcome:
    update: dict[str, Any]  # what the node wrote
    values: Any  # the state after the reducers
    next: tuple[str, ...]  # by its edges, routers and Commands; empty at the end
    questions: list[Any]
    interrupts: tuple[Interrupt, ...]  # those that were left unanswered


def run_node(
    graph: Any, node: str, state: Any, config: Any = None, *, answers: Answers = (), **options: Any
) -> NodeOutcome:
    """Run one node on `state`, with its policies, reducers and routers. `options` are those of `invoke`."""
    outcome = run(graph, state, config, answers=answers, start_at=node, stop_after=node, **options)
    history = History(outcome.graph, outcome.thread_id)
    saved = history.root.load(history.find(None)[1], lenient=False)
    ran = saved.step.ran if saved else ()
    writes = [
        write for task in ran if task.node != START and task.kind == "node" for write in task.writes or ()
    ]
    return NodeOutcome(by_key(writes), outcome.values, outcome.next, outcome.questions, outcome.interrupts)

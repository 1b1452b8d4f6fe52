"""Loops: capping a node's visits, and naming the cycle of a run that went on too long."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import listed
from rotonda.constants import END, START
from rotonda.engine._schedule import Schedule, advance
from rotonda.errors import GraphRecursionError, MaxVisitsError

if TYPE_CHECKING:
    from rotonda.engine._plan import Plan
    from rotonda.engine._task import Task

Visits = Mapping[str, int]  # of the nodes that have a cap, since the thread's latest input

WATCHED_STEPS = 200  # before the recursion limit, to find the cycle in

_NO_EDGES = SimpleNamespace(edges=(), feeds=())


def counted(plan: Plan, visits: Visits, ran: Sequence[Task]) -> Visits:
    """A step is one visit, however many `Send`s the node gets in it."""
    more = {task.name: visits.get(task.name, 0) + 1 for task in ran if plan.nodes[task.name].max_visits}
    return {**visits, **more} if more else visits


def diverted(plan: Plan, visits: Visits, schedule: Schedule) -> Schedule:
    """`schedule`, with each node that has used up its visits replaced as its `on_max_visits` says."""
    while visits:
        names = schedule.next_names
        instead = {
            name: other for name in names if (other := _stand_in(plan, visits, name)) not in (name, None)
        }
        if not instead:
            break
        goto = [target for target, name in zip(schedule.next, names, strict=True) if name not in instead]
        goto += [other for other in instead.values() if other and other != END]
        # As if those nodes had run and led only there, so that joins and deferred nodes move on.
        skipped: list[Any] = [SimpleNamespace(node=_NO_EDGES, slot=name, goto=()) for name in instead]
        skipped[0].goto = goto
        schedule = advance(plan, schedule, skipped)
    return schedule


def check_visits(plan: Plan, visits: Visits, schedule: Schedule) -> None:
    for name in schedule.next_names:
        if _stand_in(plan, visits, name) is None:
            node = plan.nodes[name]
            remedy = (
                f"Its on_max_visits, {node.on_max_visits!r}, has no visits left either."
                if node.on_max_visits
                else "Raise max_visits, or say where to go instead: on_max_visits='other_node' or END."
            )
            raise MaxVisitsError(
                f"Node {name!r} has used up its max_visits={node.max_visits}, and is next again. {remedy}",
                name,
            )


def _stand_in(plan: Plan, visits: Visits, name: str | None) -> str | None:
    """The node that runs when `name` is due: itself, another, END, or None if there is nowhere to go."""
    for _ in range(len(visits) + 1):
        node = plan.nodes.get(name) if name else None
        if node is None or not node.max_visits or visits.get(node.name, 0) < node.max_visits:
            return name
        name = node.on_max_visits
    return None


def out_of_steps(limit: int, recent: Sequence[Schedule]) -> GraphRecursionError:
    """`recent` ends with the step that is not allowed to run."""
    steps = [sorted({*schedule.next_names} - {START}) for schedule in recent]
    coming, earlier = steps[-1], steps[-2::-1]
    reached = f"Recursion limit of {limit} reached without hitting a stop condition"
    more_steps = 'pass {"recursion_limit": ...} as config'
    if not coming or coming not in earlier:
        waiting = f", with {listed(coming)} still to run" if coming else ""
        return GraphRecursionError(f"{reached}{waiting}. If the graph needs more steps, {more_steps}.")
    cycle = " -> ".join(map(listed, steps[-earlier.index(coming) - 2 :]))
    return GraphRecursionError(
        f"{reached}, in the cycle {cycle}. Check the router that should end it, or cap it: "
        f"add_node({coming[0]!r}, ..., max_visits=3, on_max_visits=END). If it needs more steps, {more_steps}."
    )

"""The errors of a run that loops too long: past a node's visits, or past its steps."""

from __future__ import annotations

from collections.abc import Sequence

from rotonda._base.diagnostics import listed
from rotonda._records import Target
from rotonda.constants import START
from rotonda.engine.plan import Plan
from rotonda.engine.transition import Position, names_of, stand_in
from rotonda.errors import GraphRecursionError, MaxVisitsError

WATCHED_STEPS = 200  # before the recursion limit, to find the cycle in


def check_visits(plan: Plan, at: Position) -> None:
    visits = at.visits
    for name in at.next_names:
        if stand_in(plan, visits, name) is None:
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


def out_of_steps(limit: int, recent: Sequence[Sequence[Target]]) -> GraphRecursionError:
    """`recent` ends with the step that is not allowed to run."""
    steps = [sorted({*names_of(targets)} - {START}) for targets in recent]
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

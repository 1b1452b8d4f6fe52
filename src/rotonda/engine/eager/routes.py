"""The eager schedule knows who waits for whom from the declared routes alone, so it refuses any other."""

from __future__ import annotations

from collections.abc import Sequence

from rotonda._records import Target
from rotonda.constants import END, START
from rotonda.engine.plan import NodePlan, Plan
from rotonda.engine.topology import successors
from rotonda.engine.transition import names_of
from rotonda.errors import InvalidUpdateError
from rotonda.types import Command


def check_routers(plan: Plan) -> None:
    if plan.subscribers:
        raise ValueError("schedule='eager' needs a graph of edges, and this one is built from channels.")
    for node in plan.nodes.values():
        for router in node.routers:
            if router.labels is None:
                raise ValueError(
                    f"The router {router.name!r} after {node.name!r} does not say where it may go, as "
                    "schedule='eager' needs. Give add_conditional_edges() the list of those nodes, or annotate "
                    "the router's result with Literal[...]."
                )


def check_targets(node: NodePlan, targets: Sequence[Target]) -> None:
    """A caller's input may go anywhere, and a thread may outlive the schedule that it was started under."""
    if node.name != START and all(router.labels is not None for router in node.routers):
        declared = {
            *successors(node),
            *(successors(node.handler) if node.handler else ()),
            Command.PARENT,
            END,
        }
        if name := next((name for name in names_of(targets) if name not in declared), None):
            raise InvalidUpdateError(
                f"Node {node.name!r} goes to {name!r}, and the graph does not declare that route, as "
                f"schedule='eager' needs. Add {name!r} to the path map of its router, or write "
                f"add_node({node.name!r}, ..., destinations=({name!r},))."
            )

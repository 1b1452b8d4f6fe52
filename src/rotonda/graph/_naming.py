"""The name that the threads of a graph with no name are stored under, such as `review+pay~3f9c01ab52d7`."""

from __future__ import annotations

import re

from rotonda._base.makeup import makeup
from rotonda.constants import START
from rotonda.engine.plan import NodePlan, Plan

UNNAMED = "LangGraph"  # what tracers and event filters expect of such a graph, and what format 1 stored

_MADE_UP = re.compile(r"~[0-9a-f]{12}\Z")


def made_up_name(plan: Plan) -> str:
    """Its first nodes, for people, and a digest that no graph with other code or edges has."""
    first = [re.sub(r"\W+", "_", name) for name in [*plan.nodes][:3] if name != START][:2]
    digest = makeup("".join(makeup(_described(node)) for node in plan.nodes.values()))
    return f"{'+'.join(first)}~{digest[:12]}"


def is_unnamed(stored_name: str | None) -> bool:
    return stored_name is not None and (stored_name == UNNAMED or bool(_MADE_UP.search(stored_name)))


def _described(node: NodePlan) -> tuple[object, ...]:
    routers = [(router.source, router.labels) for router in node.routers]
    return node.name, node.source, node.edges, routers, [join.name for join in node.feeds], [*node.view.keys]

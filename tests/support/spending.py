"""Small graphs that spend money."""

import operator
from typing import Annotated, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.types import Send
from rotonda.usage import report_usage

THREAD = {"configurable": {"thread_id": "t"}}


class Count(TypedDict):
    n: Annotated[int, operator.add]


def pay(state):
    report_usage(input_tokens=100, output_tokens=10, cost=0.1)
    return {"n": 1}


def once(node=pay, name="work", **options):
    return StateGraph(Count).add_node(name, node, **options).add_edge(START, name)


def loop(until, node=pay, **options):
    return once(node, **options).add_conditional_edges("work", lambda s: "work" if s["n"] < until else END)


def fan(width, node=pay):
    builder = StateGraph(Count).add_node("work", node)
    return builder.add_conditional_edges(START, lambda _: [Send("work", {"n": 0}) for _ in range(width)])


def spend(graph, thread="t"):
    return graph.checkpointer.thread(thread).spend

"""Short ways to build and run the graphs of the tests."""

import asyncio
import operator
from typing import Annotated, Any

from typing_extensions import TypedDict

from rotonda.graph import START, StateGraph
from rotonda.types import RetryPolicy, interrupt

THREAD = {"configurable": {"thread_id": "t-1"}}
AT_ONCE = RetryPolicy(initial_interval=0, jitter=False)


class State(TypedDict, total=False):
    value: Any
    log: Annotated[list, operator.add]


def logs(entry, calls=None):
    """A node that appends `entry` to the log, and to `calls` each time that it runs."""

    def node(state):
        if calls is not None:
            calls.append(entry)
        return {"log": [entry]}

    return node


def asks(question, **options):
    return lambda state: {"log": [f"{question}={interrupt(question, **options)}"]}


def fails(*errors, then=None):
    """A node that raises each of `errors` in turn, and after that logs "ok"."""
    left = list(errors)

    def node(state):
        if left:
            raise left.pop(0)
        return (then or logs("ok"))(state)

    return node


def chain(state=State, **nodes):
    builder, previous = StateGraph(state), START
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(previous, name)
        previous = name
    return builder


def side_by_side(state=State, **nodes):
    builder = StateGraph(state)
    for name, node in nodes.items():
        builder.add_node(name, node).add_edge(START, name)
    return builder


def one_node(node, state=State, **options):
    return StateGraph(state).add_node("work", node, **options).add_edge(START, "work")


def pending(graph, config=THREAD):
    return {pause.value: pause.id for pause in graph.get_state(config).interrupts}


class Caller:
    """Calls a graph's sync methods, or their async twins, so that one test covers both drivers."""

    def __init__(self, is_async):
        self.is_async = is_async

    def invoke(self, graph, *args, **options):
        return (
            asyncio.run(graph.ainvoke(*args, **options)) if self.is_async else graph.invoke(*args, **options)
        )

    def stream(self, graph, *args, **options):
        async def collect():
            return [event async for event in graph.astream(*args, **options)]

        return asyncio.run(collect()) if self.is_async else list(graph.stream(*args, **options))


def wired(edges, ran=None, **nodes):
    """`edges` is like ">a a>b a+b>c", where "" is START. A node that is not given logs its name."""
    builder, pairs = StateGraph(State), [edge.split(">") for edge in edges.split()]
    for name in sorted({*nodes, *edges.replace(">", " ").replace("+", " ").split()}):
        builder.add_node(name, nodes.get(name, logs(name, ran)))
    for sources, target in pairs:
        builder.add_edge(sources.split("+") if "+" in sources else sources or START, target)
    return builder

"""A graph with a loop, a fan-out, a subgraph that pauses, and a subgraph with state of its own.

The sample databases were written by this graph, so its nodes and keys must keep their names.
"""

import operator
from typing import Annotated, TypedDict

from rotonda.checkpoint._ledger import ledger_of
from rotonda.graph import START, StateGraph
from rotonda.types import Command, Send, interrupt

ROUNDS, WIDTH = 2, 3
NODES = [
    *(f"plan {round}" for round in range(ROUNDS)),
    *(f"work {round}.{part}" for round in range(ROUNDS) for part in range(WIDTH)),
    *("prepare", "ask", "pay", "count", "ship"),
]


class Order(TypedDict, total=False):
    round: int
    log: Annotated[list[str], operator.add]
    answer: str
    shipped: int


class Review(TypedDict, total=False):
    draft: str
    answer: str


class Tally(TypedDict, total=False):
    seen: Annotated[int, operator.add]
    shipped: int


def order_graph(saver, visit=lambda node: None):
    """`visit` is called once by each of NODES as it does its work."""

    def did(node, **update):
        visit(node)
        return update

    def logged(node, **update):
        return did(node, log=[node.ljust(60, ".")], **update)  # long enough to be stored as a chain

    review = StateGraph(Review).add_sequence(
        [
            ("prepare", lambda state: did("prepare", draft="d" * 200)),
            ("ask", lambda state: did("ask", answer=interrupt("Pay?"))),
            ("pay", lambda state: did("pay", answer=f"{state['answer']}, paid")),
        ]
    )
    tally = StateGraph(Tally).add_node("count", lambda state: did("count", seen=1, shipped=state["seen"] + 1))
    builder = StateGraph(Order)
    builder.add_node("plan", lambda state: logged(f"plan {state['round']}", round=state["round"] + 1))
    builder.add_node("work", lambda name: logged(name))
    builder.add_node("gather", lambda state: None)
    builder.add_node("review", review.add_edge(START, "prepare").compile())
    builder.add_node("tally", tally.add_edge(START, "count").compile(checkpointer=True))
    builder.add_node("ship", lambda state: logged("ship"))
    builder.add_edge(START, "plan").add_edge("work", "gather")
    builder.add_conditional_edges(
        "plan",
        lambda state: [Send("work", f"work {state['round'] - 1}.{part}") for part in range(WIDTH)],
        ["work"],
    )
    builder.add_conditional_edges(
        "gather", lambda state: "plan" if state["round"] < ROUNDS else "review", ["plan", "review"]
    )
    return builder.add_edge("review", "tally").add_edge("tally", "ship").compile(saver, name="orders")


def at(thread_id="t", **configurable):
    return {"configurable": {"thread_id": thread_id, **configurable}}


def start(graph, thread_id="t", **options):
    return graph.invoke({"round": 0}, at(thread_id), **options)


def finish(graph, thread_id="t", **options):
    return graph.invoke(Command(resume="yes"), at(thread_id), **options)


def everything(saver, thread_id="t"):
    """Each namespace's checkpoints, newest first."""
    ledger = ledger_of(saver)
    return {space: list(ledger.read(thread_id, space)) for space in ledger.backend.namespaces(thread_id)}

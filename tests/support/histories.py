"""Small graphs whose histories the tests of `rotonda.observe` and of the command ask about."""

import operator
from typing import Annotated, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, StateGraph
from rotonda.types import interrupt


class Essay(TypedDict, total=False):
    topic: str
    draft: str
    score: int
    verdict: str
    log: Annotated[list[str], operator.add]


def on(thread_id):
    return {"configurable": {"thread_id": thread_id}}


def essay_builder(good_enough=2):
    """write, grade, round again until the score is good enough, then ask."""
    builder = StateGraph(Essay)
    builder.add_node("write", lambda s: {"draft": f"{s['topic']} v{s.get('score', 0) + 1}", "log": ["write"]})
    builder.add_node("grade", lambda s: {"score": s.get("score", 0) + 1, "log": ["grade"]})
    builder.add_node("approve", lambda s: {"verdict": interrupt({"publish": s["draft"]})})
    builder.add_edge(START, "write").add_edge("write", "grade").add_edge("approve", END)
    builder.add_conditional_edges(
        "grade", lambda s: "approve" if s["score"] >= good_enough else "write", ["write", "approve"]
    )
    return builder


def essay(saver=None, good_enough=2):
    return essay_builder(good_enough).compile(checkpointer=saver or InMemorySaver())


class Outer(TypedDict, total=False):
    topic: str
    draft: str
    score: int
    verdict: str


def nested(saver=None, good_enough=2, keeps_state=None):
    """prepare, then the essay as a subgraph, whose `log` is its own."""
    builder = StateGraph(Outer)
    builder.add_node("prepare", lambda s: {"topic": s["topic"].title()})
    builder.add_node("essay", essay_builder(good_enough).compile(checkpointer=keeps_state))
    builder.add_edge(START, "prepare").add_edge("prepare", "essay")
    return builder.compile(checkpointer=saver or InMemorySaver())

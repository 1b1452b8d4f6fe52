"""The graphs that the command's tests name. It is copied into each test's folder."""

import operator
import os
import time
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from typing_extensions import NotRequired, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.checkpoint.serde.jsonplus import JsonPlusSerializer
from rotonda.graph import END, START, StateGraph
from rotonda.types import Secret, Send, interrupt, sleep
from rotonda.usage import report_usage


@dataclass
class Invoice:
    net: int


class State(TypedDict, total=False):
    topic: Any
    score: int
    verdict: Any
    iban: Annotated[str, Secret]
    log: Annotated[list, operator.add]


def essay(good_enough=2):
    def write(state):
        print("a node prints")
        report_usage(input_tokens=100, output_tokens=20, cost=0.25)
        return {"score": state.get("score", 0) + 1, "log": [Invoice(5)]}

    builder = StateGraph(State).add_node(write).add_edge(START, "write").add_edge("approve", END)
    builder.add_node(
        "approve", lambda state: {"verdict": interrupt({k: state.get(k) for k in ("topic", "iban")})}
    )
    route = {True: "approve", False: "write"}
    builder.add_conditional_edges("write", lambda state: state["score"] >= good_enough, route)
    return builder.compile(name="essay")


def only(node):
    return StateGraph(State).add_node("work", node).add_edge(START, "work").add_edge("work", END)


async def _count(state):
    return {"verdict": interrupt("How many?", response_schema=int)}


def _fragile(state):
    if not os.path.exists("mended"):
        raise ConnectionError(f"no line to {state.get('topic')}")
    return {"verdict": "through"}


def _slow(state):
    if not os.path.exists("started"):
        open("started", "w").close()
        time.sleep(60)
    return {"verdict": "at last"}


def _answer(chat):
    if chat["messages"][0]["content"] == "bats":
        raise ConnectionError("no line")


class Chat(TypedDict):
    messages: list


_agent = StateGraph(Chat).add_node("answer", _answer).add_edge(START, "answer").compile()
fanned = StateGraph(State).add_node("ask", lambda sent: _agent.invoke(sent) and None)
fanned.add_conditional_edges(
    START,
    lambda state: [
        Send("ask", {"messages": [{"role": "user", "content": topic}], "iban": state["iban"]})
        for topic in ("owls", "bats")
    ],
)
graph = essay()


class Review(TypedDict):
    decision: Literal["publish", "drop"]
    comment: NotRequired[str | None]


reviewed = only(lambda state: {"verdict": interrupt("Publish?", response_schema=Review)})
stricter = essay(3)
counting = only(_count)
fragile = only(_fragile)
slow = only(_slow)
sleepy = only(lambda state: sleep(3600))
nested = only(essay())
pair = only(lambda state: {"log": [interrupt("a")]})
pair.add_node("other", lambda state: {"log": [interrupt("b")]}).add_edge(START, "other")
orphaned = only(_fragile).add_node("orphan", _fragile)
emptied = only(_fragile).compile(name="essay")
choosy = only(_count).compile(InMemorySaver(serde=JsonPlusSerializer(allowed_msgpack_modules=None)))

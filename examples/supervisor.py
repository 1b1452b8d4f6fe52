"""A supervisor hands a text to three specialists, gathers their findings, and sends back those not done.

Each specialist is a graph with private state. It sees the text, and hands back its finding and nothing else.
They follow rules here, and fix one thing a round. In `supervisor_with_model.py` each asks a model.
"""

import operator
import re
from collections.abc import Callable
from typing import Annotated, Any, Literal, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.graph.state import CompiledStateGraph
from rotonda.types import Command, RetryPolicy

MAX_ROUNDS = 3
RULES = {
    "spelling": {r"\bteh\b": "the", r"\brecieve": "receive"},
    "style": {r"\bin order to\b": "to", r"\butilize": "use"},
    "spacing": {r"  +": " ", r" ,": ","},
}

Fix = tuple[str, str]  # a pattern and its replacement
Finder = Callable[[str, str], list[Fix]]  # from a specialist's name and a text


class Assignment(TypedDict):
    text: str


class Findings(TypedDict):
    findings: Annotated[dict[str, Fix | None], operator.or_]  # the latest of each specialist


class Work(Assignment, Findings):
    candidates: list[Fix]


class State(Assignment, Findings):
    rounds: int
    unfinished: list[str]


def by_rule(name: str, text: str) -> list[Fix]:
    return [fix for fix in RULES[name].items() if re.search(fix[0], text)]


def specialist(name: str, find: Finder) -> CompiledStateGraph[Any, Any, Any, Any]:
    def search(state: Work) -> dict[str, Any]:
        return {"candidates": find(name, state["text"])}

    def propose(state: Work) -> dict[str, Any]:
        return {"findings": {name: next(iter(state["candidates"]), None)}}

    builder = StateGraph(Work, input_schema=Assignment, output_schema=Findings)
    builder.add_node(search, retry_policy=RetryPolicy())
    builder.add_node(propose)
    builder.add_edge(START, "search")
    builder.add_edge("search", "propose")
    builder.add_edge("propose", END)
    return builder.compile(name=name)


def supervise(state: State) -> Command[Literal["spelling", "style", "spacing", "__end__"]]:
    text, rounds = state["text"], state.get("rounds", 0)
    for fix in filter(None, state["findings"].values()):
        text = re.sub(*fix, text)
    # A specialist is done once it has looked and found nothing.
    unfinished: list[Any] = [name for name in RULES if state["findings"].get(name, "not asked yet")]
    update = {"text": text, "unfinished": unfinished}
    if not unfinished or rounds == MAX_ROUNDS:
        return Command(update=update, goto="__end__")
    return Command(update={**update, "rounds": rounds + 1}, goto=unfinished)


def build(find: Finder) -> StateGraph[State, None, Assignment]:
    builder = StateGraph(State, input_schema=Assignment)
    builder.add_node(supervise)
    builder.add_edge(START, "supervise")
    for name in RULES:
        builder.add_node(name, specialist(name, find))
        builder.add_edge(name, "supervise")
    return builder


graph = build(by_rule).compile()

if __name__ == "__main__":
    result = graph.invoke({"text": "We recieve teh reports  in order to pay them"})
    print(f"After {result['rounds']} rounds: {result['text']}")

"""A supervisor hands a text to three specialists, gathers their findings, and sends back those not done.

Each specialist is a graph with private state. It sees the text, and hands back its finding and nothing else.
They follow rules here, and fix one thing a round. In a real program each would be an agent.
"""

import operator
import re
from typing import Annotated, Any, Literal, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.graph.state import CompiledStateGraph
from rotonda.types import Command

MAX_ROUNDS = 3
RULES = {
    "spelling": {r"\bteh\b": "the", r"\brecieve": "receive"},
    "style": {r"\bin order to\b": "to", r"\butilize": "use"},
    "spacing": {r"  +": " ", r" ,": ","},
}

Fix = tuple[str, str]  # a pattern and its replacement


class Assignment(TypedDict):
    text: str


class Findings(TypedDict):
    findings: Annotated[dict[str, Fix | None], operator.or_]  # the latest of each specialist


class Work(Assignment, Findings):
    candidates: list[Fix]


class State(Assignment, Findings):
    rounds: int
    unfinished: list[str]


def specialist(name: str) -> CompiledStateGraph[Any, Any, Any, Any]:
    def search(state: Work) -> dict[str, Any]:
        return {"candidates": [fix for fix in RULES[name].items() if re.search(fix[0], state["text"])]}

    def propose(state: Work) -> dict[str, Any]:
        return {"findings": {name: next(iter(state["candidates"]), None)}}

    builder = StateGraph(Work, input_schema=Assignment, output_schema=Findings)
    builder.add_sequence([search, propose])
    builder.add_edge(START, "search")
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


builder = StateGraph(State, input_schema=Assignment)
builder.add_node(supervise)
builder.add_edge(START, "supervise")
for name in RULES:
    builder.add_node(name, specialist(name))
    builder.add_edge(name, "supervise")
graph = builder.compile()

if __name__ == "__main__":
    result = graph.invoke({"text": "We recieve teh reports  in order to pay them"})
    print(f"After {result['rounds']} rounds: {result['text']}")

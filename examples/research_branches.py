"""Three lines of research run side by side. One waits for a person while the others finish."""

import operator
import time
from collections.abc import Callable
from typing import Annotated, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, StateGraph
from rotonda.types import Command, interrupt


class State(TypedDict, total=False):
    topic: str
    notes: Annotated[list[str], operator.add]
    report: str


def finds(note: str, seconds: float) -> Callable[[State], State]:
    def node(state: State) -> State:
        time.sleep(seconds)  # stands in for a model or a search
        return {"notes": [note]}

    return node


def buy_survey(state: State) -> State:
    is_approved = interrupt(f"Buy the market survey on {state['topic']} for 400 EUR?")
    return {"notes": ["survey bought" if is_approved else "no survey"]}


def write_report(state: State) -> State:
    return {"report": f"{state['topic']}: {', '.join(state['notes'])}"}


builder = StateGraph(State)
builder.add_sequence([("search_news", finds("9 articles", 0.05)), ("read_news", finds("prices fall", 0.3))])
builder.add_sequence([("search_papers", finds("4 papers", 0.3)), ("read_papers", finds("cells last", 0.05))])
builder.add_sequence([buy_survey, ("size_market", finds("demand grows", 0.05))])
builder.add_node(write_report)
for first in ("search_news", "search_papers", "buy_survey"):
    builder.add_edge(START, first)
builder.add_edge(["read_news", "read_papers", "size_market"], "write_report")
builder.add_edge("write_report", END)
graph = builder.compile(InMemorySaver(), schedule="eager")

if __name__ == "__main__":
    thread = {"configurable": {"thread_id": "batteries"}}
    paused = graph.invoke({"topic": "sodium batteries"}, thread)
    print(f"Found while waiting: {', '.join(paused['notes'])}")
    print(graph.get_state(thread).interrupts[0].value, "Yes.")
    print(graph.invoke(Command(resume=True), thread)["report"])

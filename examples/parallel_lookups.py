"""Three lookups run at once, and a summary waits for all of them."""

import operator
import time
from typing import Annotated, TypedDict

from rotonda.graph import END, START, StateGraph

SAMPLE_DATA = {
    "Lisbon": {"weather": "21 degrees and sunny", "fare": "140 EUR", "hotel": "95 EUR a night"},
    "Oslo": {"weather": "4 degrees and sleet", "fare": "210 EUR", "hotel": "160 EUR a night"},
}


class State(TypedDict, total=False):
    city: str
    facts: Annotated[list[str], operator.add]  # three nodes write it in one step, so it needs a reducer
    summary: str


def fetch(city: str, topic: str) -> str:
    time.sleep(0.2)  # stands in for a call to a service
    return f"{topic} {SAMPLE_DATA[city][topic]}"


def weather(state: State) -> State:
    return {"facts": [fetch(state["city"], "weather")]}


def fare(state: State) -> State:
    return {"facts": [fetch(state["city"], "fare")]}


def hotel(state: State) -> State:
    return {"facts": [fetch(state["city"], "hotel")]}


def summarise(state: State) -> State:
    return {"summary": f"{state['city']}: {'; '.join(state['facts'])}"}


builder = StateGraph(State)
for lookup in (weather, fare, hotel):
    builder.add_node(lookup)
    builder.add_edge(START, lookup.__name__)
builder.add_node(summarise)
builder.add_edge(["weather", "fare", "hotel"], "summarise")
builder.add_edge("summarise", END)
graph = builder.compile()

if __name__ == "__main__":
    print(graph.invoke({"city": "Lisbon"})["summary"])

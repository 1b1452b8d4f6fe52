"""Two nodes in a row. Each returns only the keys that it changes, and the others are kept."""

import re
from typing import TypedDict

from rotonda.graph import END, START, StateGraph


class State(TypedDict, total=False):
    title: str
    words: list[str]
    slug: str


def split(state: State) -> State:
    return {"words": re.findall(r"\w+", state["title"].lower())}


def join(state: State) -> State:
    return {"slug": "-".join(state["words"])}


builder = StateGraph(State)
builder.add_node(split)
builder.add_node(join)
builder.add_edge(START, "split")
builder.add_edge("split", "join")
builder.add_edge("join", END)
graph = builder.compile()

if __name__ == "__main__":
    for update in graph.stream({"title": "Round and Round, Again!"}, stream_mode="updates"):
        print(update)

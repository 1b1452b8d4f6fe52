"""Plan, act, and plan again until the action works. The log accumulates, because it has a reducer."""

import operator
from typing import Annotated, Literal, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, StateGraph

ENCODINGS = ("ascii", "utf-8", "cp1252")


class State(TypedDict, total=False):
    data: bytes
    attempts: int
    encoding: str
    text: str
    log: Annotated[list[str], operator.add]


def plan(state: State) -> State:
    encoding = ENCODINGS[state.get("attempts", 0)]
    return {"encoding": encoding, "log": [f"try {encoding}"]}


def act(state: State) -> State:
    attempts = state.get("attempts", 0) + 1
    try:
        return {"attempts": attempts, "text": state["data"].decode(state["encoding"]), "log": ["worked"]}
    except UnicodeDecodeError:
        return {"attempts": attempts, "log": ["failed"]}


def after_act(state: State) -> Literal["retry", "stop"]:
    return "stop" if "text" in state or state["attempts"] == len(ENCODINGS) else "retry"


builder = StateGraph(State)
builder.add_sequence([plan, act])
builder.add_edge(START, "plan")
builder.add_conditional_edges("act", after_act, {"retry": "plan", "stop": END})
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    result = graph.invoke({"data": b"caf\xe9"}, {"configurable": {"thread_id": "menu"}})
    print(", ".join(result["log"]), "->", result["text"])

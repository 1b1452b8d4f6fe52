"""Plan, act, and plan again until the action works. The log accumulates, because it has a reducer."""

import operator
from typing import Annotated, Literal, TypedDict

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import END, START, StateGraph

STOCK = {"Faro": {"tea"}, "Vigo": {"tea", "salt"}, "Porto": {"coffee"}}


class State(TypedDict, total=False):
    item: str
    attempts: int
    warehouse: str
    reserved: bool
    log: Annotated[list[str], operator.add]


def plan(state: State) -> State:
    warehouse = list(STOCK)[state.get("attempts", 0)]
    return {"warehouse": warehouse, "log": [f"try {warehouse}"]}


def act(state: State) -> State:
    reserved = state["item"] in STOCK[state["warehouse"]]
    attempts = state.get("attempts", 0) + 1
    return {"attempts": attempts, "reserved": reserved, "log": ["worked" if reserved else "failed"]}


def after_act(state: State) -> Literal["retry", "stop"]:
    return "stop" if state["reserved"] or state["attempts"] == len(STOCK) else "retry"


builder = StateGraph(State)
builder.add_sequence([plan, act])
builder.add_edge(START, "plan")
builder.add_conditional_edges("act", after_act, {"retry": "plan", "stop": END})
graph = builder.compile(checkpointer=InMemorySaver())

if __name__ == "__main__":
    result = graph.invoke({"item": "coffee"}, {"configurable": {"thread_id": "order"}})
    print(", ".join(result["log"]), "->", result["warehouse"])

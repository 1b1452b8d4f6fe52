"""Generate and critique until the critic is content. A cap ends the loop if that never happens.

Both nodes are plain rules here. In a real program each would call a model, and the cap would bound the bill.
"""

from typing import Literal, TypedDict

from rotonda.graph import END, START, StateGraph

MAX_ROUNDS = 3
FILLER = {"actually", "basically", "just", "quite", "really", "very"}


class State(TypedDict, total=False):
    brief: str
    draft: str
    objection: str | None  # the word that the critic wants out
    rounds: int


def generate(state: State) -> State:
    words = state.get("draft", state["brief"]).split()
    draft = " ".join(word for word in words if word != state.get("objection"))
    return {"draft": draft, "rounds": state.get("rounds", 0) + 1}


def critique(state: State) -> State:
    return {"objection": next((word for word in state["draft"].split() if word in FILLER), None)}


def after_critique(state: State) -> Literal["revise", "stop"]:
    return "revise" if state["objection"] and state["rounds"] < MAX_ROUNDS else "stop"


builder = StateGraph(State)
builder.add_sequence([generate, critique])
builder.add_edge(START, "generate")
builder.add_conditional_edges("critique", after_critique, {"revise": "generate", "stop": END})
graph = builder.compile()

if __name__ == "__main__":
    result = graph.invoke({"brief": "A really good graph is very easy to read"})
    print(f"After {result['rounds']} rounds: {result['draft']}")

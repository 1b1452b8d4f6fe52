"""Find the rule of an expense policy that answers a question, by meaning and not by words.

pip install sentence-transformers
python semantic_search.py [QUESTION...]

The first run downloads a small embedding model, which runs on the CPU.
"""

import sys
from collections.abc import Callable, Sequence
from importlib import import_module
from typing import Any, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.runtime import Runtime
from rotonda.store.sqlite import SqliteStore

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
POLICY = {
    "meals": "Restaurant bills are covered up to 60 EUR a person.",
    "lodging": "Hotels may cost 180 EUR a night.",
    "flights": "Air travel is booked in economy class.",
    "mileage": "Driving your own car is refunded at 0.30 EUR a kilometre.",
    "equipment": "Computers and monitors are ordered through the IT desk.",
    "receipts": "A missing proof of purchase needs a signed statement.",
}
QUESTIONS = [
    "Can I take a client to dinner?",
    "I need a new laptop",
    "I lost the receipt",
    "Do I get petrol money?",
]


class State(TypedDict, total=False):
    question: str
    rule: str
    score: float | None


def look_up(state: State, runtime: Runtime[None]) -> State:
    assert runtime.store
    [best] = runtime.store.search(("policy",), query=state["question"], limit=1)
    return {"rule": best.value["text"], "score": best.score}


def answer(questions: Sequence[str], embed: Callable[[Any], Any]) -> None:
    with SqliteStore.from_conn_string(":memory:", index={"embed": embed, "fields": ["text"]}) as store:
        for name, text in POLICY.items():
            store.put(("policy",), name, {"text": text})
        builder = StateGraph(State).add_node(look_up).add_edge(START, "look_up").add_edge("look_up", END)
        graph = builder.compile(store=store)
        for question in questions:
            found = graph.invoke({"question": question})
            print(f"{question} -> {found['rule']} ({found['score']:.2f})")


if __name__ == "__main__":
    model = import_module("sentence_transformers").SentenceTransformer(MODEL)
    answer(sys.argv[1:] or QUESTIONS, lambda texts: model.encode(list(texts)).tolist())

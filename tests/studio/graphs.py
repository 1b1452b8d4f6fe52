"""Eager graphs with branches in several states at once. A file named after the thread lets `slow` end."""

import time
from pathlib import Path
from typing import TypedDict

from pydantic import BaseModel, field_validator
from support.debugger_graphs import log, step
from support.form_graphs import not_unlucky

from rotonda.config import get_config
from rotonda.graph import START, StateGraph
from rotonda.types import interrupt


class Order(TypedDict, total=False):
    amount: int
    price: int
    answer: str
    is_strict: bool
    is_broken: bool


class Price(BaseModel):
    amount: int

    _not_unlucky = field_validator("amount")(not_unlucky)


def ask(state):
    if state.get("is_strict"):
        return {"answer": str(interrupt("How much?", response_schema=Price).amount)}
    answer = interrupt("Order it?")
    if answer == "fail":
        raise ConnectionError("the shop is shut")
    return {"answer": interrupt("Sure?") if answer == "maybe" else answer}


def slow(state):
    log("slow")
    while not Path(get_config()["configurable"]["thread_id"]).exists():
        time.sleep(0.02)


def check(state):
    if state.get("is_broken"):
        raise ConnectionError("the stock list is away")


branching = StateGraph(Order).add_node(ask).add_node(check).add_node(slow)
branching.add_node("plan", step("plan")).add_node("pay", step("pay")).add_edge("plan", "slow")
for _first in ("ask", "check", "plan", "pay"):
    branching.add_edge(START, _first)
branching = branching.compile(schedule="eager", interrupt_before=["pay"])

# Its gate is reached while another branch waits, so no checkpoint stands right before it.
quoting = (
    StateGraph(Order)
    .add_node(ask)
    .add_node("quote", step("quote", lambda state: {"price": 7}))
    .add_node("pay", step("pay"))
)
quoting.add_edge(START, "ask").add_edge(START, "quote").add_edge("quote", "pay")
quoting = quoting.compile(schedule="eager", interrupt_before=["pay"])

"""The graph that is served. Each node writes to the ledger when it begins and when it has finished."""

import asyncio
import operator
import os
from pathlib import Path
from typing import Annotated

from simulator.ledger import Ledger
from typing_extensions import TypedDict

from rotonda.config import get_config
from rotonda.graph import StateGraph
from rotonda.runtime import get_runtime
from rotonda.types import Send, interrupt

LEDGER = os.environ["CHAOS_LEDGER"]


class Order(TypedDict, total=False):
    approvers: int
    placed: bool
    seconds: float
    unit: str
    log: Annotated[list[str], operator.add]
    answers: Annotated[list[str], operator.add]


def begin(unit, order):
    """Returns the thread's ledger."""
    ledger = Ledger.in_file(LEDGER, get_config()["configurable"]["thread_id"])
    ledger.saw(order["log"])
    ledger.began(unit, get_runtime().execution_info.idempotency_key)
    return ledger


async def act(unit, order):
    ledger = begin(unit, order)
    Path(f"{LEDGER}.{os.getpid()}").touch()  # now is a good time for a kill
    await asyncio.sleep(order["seconds"])
    return {"log": [ledger.finished(unit)]}


async def check(order):
    return await act("/check", order)


async def quote(order):
    return await act(order["unit"], order)


def approve(order):
    ledger = begin(unit := order["unit"], order)
    question = {"unit": unit, "thread": get_config()["configurable"]["thread_id"]}
    ledger.acted(question, answer := interrupt(question))
    return {"log": [ledger.finished(unit)], "answers": [answer]}


async def pay(order):
    return await act("/pay", order)


def part(order, unit):
    return {"unit": unit, "seconds": order["seconds"], "log": order["log"]}


def to_quotes(order):
    nodes = ["quote", "quote_elsewhere" if order["placed"] else "quote"]
    return [Send(node, part(order, f"/quote@{number}")) for number, node in enumerate(nodes)]


def to_approvers(order):
    return [Send("approve", part(order, f"/approve@{number}")) for number in range(order["approvers"])]


async def compare(order):
    return await act("/compare", order)


builder = StateGraph(Order).add_node("quote_elsewhere", quote, queue="gpu")
for node in (check, quote, compare, approve, pay):
    builder.add_node(node)
builder.set_entry_point("check").add_conditional_edges("check", to_quotes)
builder.add_edge("quote", "compare").add_edge("quote_elsewhere", "compare")
graph = builder.add_conditional_edges("compare", to_approvers).add_edge("approve", "pay").compile()

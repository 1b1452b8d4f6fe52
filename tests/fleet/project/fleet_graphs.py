"""The graphs that the fleet's tests run. Each node notes in a file that it began, and in which process."""

import asyncio
import operator
import os
import time
from pathlib import Path
from typing import Annotated

from typing_extensions import TypedDict

from rotonda.config import get_config, get_stream_writer
from rotonda.graph import StateGraph
from rotonda.types import RetryPolicy, interrupt

FOLDER = Path(os.environ["FLEET_FOLDER"])


class State(TypedDict, total=False):
    amount: int
    deadline: float
    decision: str
    gate: str
    tokens: int
    seconds: float
    log: Annotated[list[str], operator.add]


def began(node):
    with (FOLDER / f"{get_config()['configurable']['thread_id']}.calls").open("a") as calls:
        calls.write(f"{node} {os.getpid()} {time.time()}\n")
    return {"log": [node]}


def line(*nodes, **options):
    return StateGraph(State).add_sequence(nodes).set_entry_point(nodes[0].__name__).compile(**options)


async def check(state):
    update = began("check")
    await asyncio.sleep(state.get("seconds", 0))
    return update


def ask(state):
    late = {"deadline": state["deadline"], "default": "expired"} if "deadline" in state else {}
    return {"decision": interrupt({"amount": state["amount"]}, **late), **began("ask")}


async def pay(state):
    update = began("pay")
    await asyncio.sleep(state.get("seconds", 0))
    return update


async def gated(state):
    update = began("gated")
    for number in range(state.get("tokens", 0)):
        get_stream_writer()(number)
        await asyncio.sleep(0.001)
    while "gate" in state and not (FOLDER / state["gate"]).exists():
        await asyncio.sleep(0.02)
    return update


def post(state):
    began("post")
    raise ConnectionError("ledger is closed")


expense, steps = line(check, ask, pay), line(check, gated, pay)
versioned = line(check, ask, pay, version=os.environ.get("FLEET_VERSION", "1"))
twice = RetryPolicy(max_attempts=2, initial_interval=0.01, jitter=False)
flaky = StateGraph(State).add_node(post, retry_policy=twice).set_entry_point("post").compile()

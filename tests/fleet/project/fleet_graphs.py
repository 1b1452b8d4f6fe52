"""The graphs that the fleet's tests run. Each node notes in a file that it began, and in which process."""

import asyncio
import ctypes
import operator
import os
import time
from pathlib import Path
from typing import Annotated

from typing_extensions import TypedDict

from rotonda.config import get_config, get_stream_writer
from rotonda.errors import GraphDrained, LeaseLostError, StorageError
from rotonda.graph import StateGraph
from rotonda.types import RetryPolicy, Send, interrupt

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


def hog(state):
    update = began("hog")
    ctypes.PyDLL(None).sleep(state["seconds"])  # a call through PyDLL keeps the GIL
    return update


class Panic(BaseException):
    pass


ERRORS = {
    kind.__name__: kind
    for kind in (StorageError, LeaseLostError, Panic, KeyboardInterrupt, SystemExit, GraphDrained)
}


def fail(state):
    began("fail")
    raise ERRORS[state["decision"]]()


async def crash(state):
    began("crash")
    await asyncio.sleep(0.3)
    os._exit(137)


def elsewhere(node):
    return StateGraph(State).add_node(node, queue="gpu").set_entry_point(node.__name__).compile()


def post(state):
    began("post")
    raise ConnectionError("ledger is closed")


def render(part, runtime):
    began("render")
    if part == 0 and runtime.execution_info.node_attempt == 1:
        raise ConnectionError("busy")
    return {"log": [f"{runtime.context['style']} {part}"]}


async def reply(state):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    return {"decision": (await GenericFakeChatModel(messages=iter(["buenos días"])).ainvoke("hola")).content}


expense, steps = line(check, ask, pay), line(check, gated, pay)
versioned = line(check, ask, pay, version=os.environ.get("FLEET_VERSION", "1"))
nested = StateGraph(State).add_node("inner", versioned).set_entry_point("inner").compile()
twice = RetryPolicy(max_attempts=2, initial_interval=0.01, jitter=False)
flaky = StateGraph(State).add_node(post, retry_policy=twice).set_entry_point("post").compile()

asking = elsewhere(ask)
placed = (
    StateGraph(State)
    .add_node("asking", asking)
    .add_node(render, queue="gpu", retry_policy=twice)
    .set_entry_point("asking")
    .add_conditional_edges("asking", lambda state: [Send("render", part) for part in range(state["amount"])])
    .compile()
)
scattered = StateGraph(State).add_node(gated, queue="gpu")
scattered.set_conditional_entry_point(lambda state: [Send("gated", state)] * state["amount"])
scattered = scattered.compile(version=os.environ.get("FLEET_VERSION", "1"))
placed_steps = StateGraph(State).add_node(check).add_node(gated, queue="gpu").add_node(reply, queue="gpu")
placed_steps.set_entry_point("check").add_edge("check", "gated").add_edge("gated", "reply")
hogging, placed_hogging = line(hog), elsewhere(hog)
failing, placed_failing = line(fail), elsewhere(fail)
crashing, placed_crashing = line(crash), elsewhere(crash)
waiting, placed_waiting = line(gated), elsewhere(gated)

# The samples of released formats hold a run of this one.
sampled = StateGraph(State).add_node(check).add_node(gated, queue="gpu").set_entry_point("check")
sampled.add_conditional_edges("check", lambda state: [Send("gated", {"gate": gate}) for gate in "ab"])

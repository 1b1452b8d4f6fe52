"""The graphs that the server's tests run. One import goes through the alias."""

import asyncio
import operator
import os
import time
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Annotated, Any

from langgraph.graph import StateGraph
from typing_extensions import TypedDict

from rotonda.config import get_stream_writer
from rotonda.types import Secret, interrupt, sleep


class State(TypedDict, total=False):
    amount: int
    deadline: float
    decision: str
    limit: int
    card: Annotated[str, Secret]
    gate: str
    do: str
    seen: Any
    log: Annotated[list[str], operator.add]


def line(*nodes):
    return StateGraph(State).add_sequence(nodes).set_entry_point(nodes[0].__name__).compile()


def ask(state):
    late = {"deadline": state["deadline"], "default": "expired"} if "deadline" in state else {}
    return {"decision": interrupt({"amount": state["amount"]}, **late), "log": ["ask"]}


def pay(state, runtime):
    if state["decision"] == "again":
        interrupt("Are you sure?")
    return {"log": ["pay"], "limit": (runtime.context or {}).get("limit")}


def first(state):
    return {"log": ["first"]}


async def second(state):
    while "gate" in state and not Path(state["gate"]).exists():
        await asyncio.sleep(0.02)
    await asyncio.sleep(state.get("amount", 0) / 1000)
    return {"log": ["second"]}


def third(state, config):
    return {"log": ["third"], "seen": len(config["configurable"].get("api_key", ""))}


CRASHING = []


async def work(state):
    if state["do"] == "block":
        Path(state["gate"] + ".began").touch()
        while not Path(state["gate"]).exists():
            time.sleep(0.02)
    elif state["do"] == "flood":
        for _ in range(state["amount"]):
            get_stream_writer()("x" * 100_000)
            await asyncio.sleep(0)
    elif state["do"] == "crash":
        CRASHING.append(1)
        await asyncio.sleep(0.1)
        while not Path(state["gate"]).exists():
            await asyncio.sleep(0.02)
        os._exit(137)
    elif state["do"] == "mail":  # it is in flight whenever a run beside it crashes
        with open(state["gate"] + ".mails", "a") as mails:
            mails.write("x")
        await asyncio.sleep(0.3)
        await asyncio.sleep(60 if CRASHING else 0)
    elif state["do"] == "sleep":
        sleep(state["deadline"])
    else:
        raise ValueError("ledger is closed")
    return {"log": ["work"]}


async def reply(state):
    from langchain_core.language_models.fake_chat_models import GenericFakeChatModel

    return {"seen": await GenericFakeChatModel(messages=iter(["buenos días"])).ainvoke("hola")}


@asynccontextmanager
async def made(config):
    def greet(state):
        return {"seen": f"{os.environ['SERVED_GREETING']} {config['configurable'].get('name')}"}

    yield line(greet)


expense, steps, job, chat = line(ask, pay), line(first, second, third), line(work), line(reply)

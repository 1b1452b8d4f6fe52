"""The graphs behind the front ends. Files in the server's folder let a model go on, or bring a service back."""

import asyncio
import os
from pathlib import Path
from typing import Annotated

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessageChunk
from langchain_core.outputs import ChatGenerationChunk
from langchain_core.tools import tool
from typing_extensions import TypedDict

from rotonda.config import get_config
from rotonda.graph import START, MessagesState, StateGraph
from rotonda.graph.ui import push_ui_message, ui_message_reducer
from rotonda.prebuilt import create_react_agent
from rotonda.types import Secret, interrupt

FOLDER = Path(os.environ["FLEET_FOLDER"])


class Clerk(BaseChatModel):
    """Told "call TOOL" it does, and told "wait GATE" it stops midway until that file exists."""

    _llm_type = property(lambda self: "clerk")

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, *arguments, **options):
        raise NotImplementedError("Every test streams.")

    async def _astream(self, messages, stop=None, run_manager=None, **options):
        verb, _, name = messages[-1].text.partition(" ")
        if verb == "call":
            name, _, about = name.partition(" ")
            call = {"name": name, "args": '{"descrip', "id": f"call-{len(messages)}", "index": 0}
            for part in (call, {"args": f'tion": "{about or "order 7"}"}}', "index": 0}):
                yield ChatGenerationChunk(message=AIMessageChunk("", tool_call_chunks=[part]))
            return
        yield ChatGenerationChunk(message=AIMessageChunk("About "))
        while verb == "wait" and not (FOLDER / name).exists():
            await asyncio.sleep(0.02)
        yield ChatGenerationChunk(message=AIMessageChunk(verb))


@tool
def refund(description: str):
    """Refund an order."""
    push_ui_message("receipt", {"of": description}, state_key=None)
    return "refunded" if interrupt(f"Refund {description}?") == "yes" else "refused"


@tool
async def task(description: str):
    """Ask a colleague."""
    return (await colleague.ainvoke({"messages": [("human", description)]}))["messages"][-1].text


class Desk(MessagesState):
    ui: Annotated[list, ui_message_reducer]


def greet(state):
    push_ui_message("card", {"title": "Hello"})


async def both(state):
    return {"messages": await asyncio.gather(Clerk().ainvoke("left"), Clerk().ainvoke("right"))}


class Payment(TypedDict, total=False):
    """Pays an amount."""

    amount: int
    service: str
    card: Annotated[str, Secret]
    decision: str
    log: Annotated[list, lambda old, new: old + new]


def check(state):
    return {"log": ["check"]}


def pay(state):
    if "service" in state and not (FOLDER / state["service"]).exists():
        raise ConnectionError(f"{state['service']} is down")
    asks = state["amount"] > 100
    decision = interrupt({"amount": state["amount"], "card": state.get("card")}) if asks else "paid"
    return {"decision": decision, "log": [get_config()["configurable"].get("bank", "pay")]}


async def talk(state):
    return {"messages": await Clerk().ainvoke(state["messages"])}


def ask(state):
    interrupt("Go on?")


def line(schema, *nodes):
    builder = StateGraph(schema).add_sequence(nodes)
    return builder.set_entry_point(next(iter(builder.nodes))).compile()


colleague = create_react_agent(Clerk(), [], name="colleague")
agent = create_react_agent(Clerk(), [refund, task])
keeping = agent.with_config(keep_cut_off_text=True)
desk = line(Desk, greet, ("clerk", agent)).with_config(keep_cut_off_text="messages")
twins, payment = line(MessagesState, both), line(Payment, check, pay)

beside = StateGraph(MessagesState).add_node("talk", talk).add_node("ask", ask)
eager = beside.add_edge(START, "talk").add_edge(START, "ask").compile(schedule="eager")

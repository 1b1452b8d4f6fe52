import asyncio
import os
from dataclasses import dataclass
from typing import TypedDict

from langgraph_sdk import get_client
from langgraph_sdk.runtime import ServerRuntime

from rotonda.graph import StateGraph
from rotonda.runtime import Runtime
from rotonda.types import answered_by, interrupt
from rotonda.usage import report_usage

EARLY_CLIENT = get_client(api_key=None)


class State(TypedDict, total=False):
    seconds: float
    wants: str
    seen: dict


def review(state):
    report_usage(input_tokens=30, output_tokens=12, cost=0.25)


def decide(state):
    timing = {"deadline": state["seconds"], "default": "no"} if "seconds" in state else {}
    answer = interrupt("Pay?", approvers=["finance", "cfo"], **timing)
    return {"seen": {"answer": answer, "by": answered_by()}}


async def look(state, config, runtime: Runtime):
    given = config["configurable"]
    seen = {
        "user": runtime.server_info.user.identity,
        "wanted": given["langgraph_auth_user"][state.get("wants", "team")],
        "permissions": given["langgraph_auth_permissions"],
        "headers": {name: value for name, value in given.items() if name.startswith("x-")},
        "started": os.environ.get("TEAM_APP_STARTED"),
        "made": (await get_client(api_key=None).threads.create())["metadata"],
        "child": await EARLY_CLIENT.runs.wait(None, "made", input={}, context={"tone": "dry"}),
    }
    return {"seen": seen}


@dataclass
class Context:
    tone: str = "plain"


def made(runtime: ServerRuntime[Context], config):
    running = runtime.execution_runtime
    seen = {
        "user": runtime.ensure_user().identity,
        "tone": running and running.context and running.context.tone,
    }
    name = runtime.access_context.replace(".", "_")
    return (
        StateGraph(State)
        .add_node("only", lambda state: {"seen": {**seen, "for": name}})
        .set_entry_point("only")
    )


async def research(state):
    while not os.path.exists(state["wants"]):
        await asyncio.sleep(0.02)


def pay(state):
    with open(state["wants"], "a") as payments:
        payments.write(f"paid for {state['seen']['by']}")


branches = StateGraph(State).add_sequence([decide, pay]).add_node(research)
branches = branches.set_entry_point("decide").set_entry_point("research").compile(schedule="eager")
claim = StateGraph(State).add_sequence([review, decide]).set_entry_point("review")
caller = StateGraph(State).add_node(look).set_entry_point("look")

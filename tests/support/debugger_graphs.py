"""Graphs whose past is hard to show or to fork. Each node that matters writes a line to its thread's log."""

import operator
import time
from pathlib import Path
from typing import Annotated, TypedDict

from rotonda.config import get_config
from rotonda.graph import END, START, StateGraph
from rotonda.prebuilt import create_react_agent
from rotonda.types import Command, RetryPolicy, Send, interrupt
from rotonda.usage import report_usage


def log(line):
    with Path(f"{get_config()['configurable']['thread_id']}.log").open("a") as file:
        file.write(f"{line}\n")


class Claim(TypedDict, total=False):
    risk: str
    amount: int
    reference: str
    findings: Annotated[list[str], operator.add]


class Check(TypedDict, total=False):
    source: str
    score: int
    findings: Annotated[list[str], operator.add]


def step(name, update=lambda state: None):
    def node(state):
        log(f"{name} {state.get('source') or state.get('amount', '')}".strip())
        return update(state)

    return node


_check = StateGraph(Check).add_node("fetch", step("fetch", lambda state: {"score": 1}))
_check.add_node("judge", step("judge", lambda state: {"findings": [f"{state['source']}: {state['score']}"]}))
_check = _check.add_edge(START, "fetch").add_edge("fetch", "judge").compile()


def by_risk(state):
    """Takes another way once a file says so, as new code would."""
    return "low" if Path("lenient").exists() and state["risk"] == "medium" else state["risk"]


claims = StateGraph(Claim).add_node("triage", step("triage")).add_node("review", step("review"))
claims.add_node("check", _check).add_node("pay", step("pay")).add_edge(START, "triage")
claims.add_conditional_edges("triage", by_risk, {"high": "review", "medium": "review", "low": END})
claims.add_conditional_edges(
    "review", lambda state: [Send("check", {"source": each}) for each in ("bank", "police")]
)
claims = claims.add_edge("check", "pay").compile(interrupt_before=["pay"])

handing = StateGraph(Claim).add_node("hand", step("hand", lambda state: Command(goto=["left", "right"])))
for _side in ("left", "right"):
    handing.add_node(_side, step(_side, lambda state, side=_side: {"findings": [side]}))
    handing.add_node(f"{_side}_end", step(f"{_side}_end")).add_edge(_side, f"{_side}_end")
handing.add_edge(START, "hand")


def download(state):
    report_usage(model="sample", input_tokens=90, output_tokens=10, cost=0.001)
    time.sleep(0.02)
    try:
        raise TimeoutError("no reply from the mirror")
    except TimeoutError as error:
        raise ConnectionError("the download failed") from error


def give_up(state, error):
    return Command(update={"reference": "5", "amount": 5}, goto="spin")


_spin = (
    StateGraph(Check)
    .add_node("turn", lambda state: {"score": state.get("score", 0) + 1})
    .add_edge(START, "turn")
)
_spin.add_conditional_edges("turn", lambda state: state["score"] < 120, {True: "turn", False: END})

brittle = StateGraph(Claim).add_node("spin", _spin.compile()).add_edge(START, "download")
_patiently = RetryPolicy(max_attempts=2, initial_interval=0.5, jitter=False, retry_on=ConnectionError)
brittle.add_node(download, retry_policy=_patiently, error_handler=give_up)


def slow(state):
    """Ends only after the other branch has gone two steps on, which takes the eager schedule."""
    while "quick_3" not in Path(f"{get_config()['configurable']['thread_id']}.log").read_text():
        time.sleep(0.01)
    time.sleep(0.3)


racing = StateGraph(Claim).add_node("plan", step("plan")).add_node(slow).add_node("join", step("join"))
racing.add_sequence([(f"quick_{number}", step(f"quick_{number}")) for number in (1, 2, 3)])
racing.add_edge(START, "plan").add_edge("plan", "slow").add_edge("plan", "quick_1")
racing = racing.add_edge(["slow", "quick_3"], "join").compile(schedule="eager")


def refund(amount: int) -> str:
    """Pay a customer back."""
    if interrupt({"question": "Refund this?", "amount": amount}) is not True:
        return "refused"
    log(f"refund {amount}")
    return f"refunded {amount}"


def _model(state, runtime):
    from langchain_openai import ChatOpenAI

    address = Path("model-address").read_text()
    return ChatOpenAI(model="gpt-4o", base_url=f"{address}/v1", api_key="none", stream_usage=True).bind_tools(
        [refund]
    )


assistant = create_react_agent(_model, [refund])

"""The workflow. Each report has a thread of its own, which goes through this graph:

START -> screen -> review -> auto_approve -> notify -> END
          ^  |       |                        ^  ^
          |  |       +-----> decide ----------+  |
          |  +-----------------|-- duplicate ----+
          +----- correct <-----+ returned
"""

from decimal import Decimal
from functools import partial
from typing import Any, Literal, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.runtime import Runtime

from .ledger import Ledger
from .questions import ask_for_correction, ask_for_verdict
from .report import Filed, Report, Review, Verdict
from .reviewers import Reviewer

LIMIT = Decimal(5000)
LAST_ROUND = 3


class Submission(TypedDict):
    report: Report
    filed: Filed


class State(Submission):
    round: int
    review: Review
    verdict: Verdict | None


Update = dict[str, Any]


def screen(state: State, ledger: Ledger) -> Update:
    report = state["report"]
    first = ledger.first_to_claim(report)
    duplicate = Verdict("duplicate", by="the ledger", note=f"the same expense as {first}")
    return {"round": state.get("round", 0) + 1, "verdict": None if first == report.id else duplicate}


def review(state: State, reviewer: Reviewer) -> Update:
    return {"review": reviewer.review(state["report"])}


def reasons_to_ask(state: State) -> list[str]:
    """The hard rules. They are code, so no model can be talked out of them."""
    reasons = list(state["review"].risks)
    if state["report"].amount > LIMIT:
        reasons.append(f"over {LIMIT}")
    if state["round"] >= LAST_ROUND:
        reasons.append(f"round {state['round']}")
    return reasons


def auto_approve(state: State) -> Update:
    return {"verdict": Verdict("approved", by="the rules")}


def decide(state: State) -> Update:
    # The run pauses here. Its process may end, and another may answer days later.
    return {"verdict": ask_for_verdict(state["report"], reasons_to_ask(state), state["review"])}


def correct(state: State) -> Update:
    assert state["verdict"]
    return {"report": ask_for_correction(state["report"], state["verdict"])}


def notify(state: State, runtime: Runtime[None], ledger: Ledger) -> None:
    # After a crash this node may run again. The key stays the same, so the notice is not sent again.
    assert runtime.execution_info and state["verdict"]
    ledger.send_notice(runtime.execution_info.idempotency_key, state["report"], state["verdict"])


def after_screen(state: State) -> Literal["review", "notify"]:
    return "notify" if state["verdict"] else "review"


def after_review(state: State) -> Literal["decide", "auto_approve"]:
    return "decide" if reasons_to_ask(state) else "auto_approve"


def after_decide(state: State) -> Literal["correct", "notify"]:
    return "correct" if state["verdict"] and state["verdict"].outcome == "returned" else "notify"


def build(reviewer: Reviewer, ledger: Ledger) -> StateGraph[State, None, Submission]:
    graph = StateGraph(State, input_schema=Submission)
    graph.add_node("screen", partial(screen, ledger=ledger))
    graph.add_node("review", partial(review, reviewer=reviewer))
    graph.add_node("auto_approve", auto_approve)
    graph.add_node("decide", decide)
    graph.add_node("correct", correct)
    graph.add_node("notify", partial(notify, ledger=ledger))

    graph.add_edge(START, "screen")
    graph.add_conditional_edges("screen", after_screen)
    graph.add_conditional_edges("review", after_review)
    graph.add_conditional_edges("decide", after_decide)
    graph.add_edge("correct", "screen")
    graph.add_edge("auto_approve", "notify")
    graph.add_edge("notify", END)
    return graph

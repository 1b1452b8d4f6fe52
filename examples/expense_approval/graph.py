"""The workflow. Each report has a thread of its own, which goes through this graph:

START -> screen -> review -> auto_approve -> notify -> END
          ^  |       |                        ^  ^
          |  |       +-----> decide ----------+  |
          |  +-----------------|-- duplicate ----+
          +----- correct <-----+ returned

After 72 hours with no decision, `escalate` asks in place of `decide`. After four corrections, `give_up` rejects.
"""

from datetime import timedelta
from decimal import Decimal
from functools import partial
from typing import Any, Literal, TypedDict

from rotonda.graph import END, START, StateGraph
from rotonda.runtime import Runtime
from rotonda.usage import Budget

from .ledger import Ledger
from .questions import ask_for_correction, ask_for_verdict
from .report import Filed, Report, Review, Verdict
from .reviewers import Reviewer

LIMIT = Decimal(5000)
LAST_ROUND = 3
MOST_CORRECTIONS = 4
PATIENCE = timedelta(hours=72)
STEPS, TOKENS = 60, 20_000  # for one report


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
    verdict = ask_for_verdict(
        state["report"], reasons_to_ask(state), state["review"], deadline=PATIENCE, escalate_to="escalate"
    )
    return {"verdict": verdict}


def escalate(state: State) -> Update:
    reasons = ["escalated to the head of finance", *reasons_to_ask(state)]
    return {"verdict": ask_for_verdict(state["report"], reasons, state["review"])}


def give_up(state: State) -> Update:
    note = f"returned again after {MOST_CORRECTIONS} corrections"
    return {"verdict": Verdict("rejected", by="the rules", note=note)}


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


def budget(reviewer: Reviewer) -> Budget:
    return Budget(steps=STEPS, tokens=TOKENS if reviewer.uses_model else None, per="thread", on_spent="pause")


def build(reviewer: Reviewer, ledger: Ledger) -> StateGraph[State, None, Submission]:
    graph = StateGraph(State, input_schema=Submission)
    graph.add_node("screen", partial(screen, ledger=ledger))
    graph.add_node("review", partial(review, reviewer=reviewer))
    graph.add_node("auto_approve", auto_approve)
    graph.add_node("decide", decide, destinations={"escalate": "after 72 hours"})
    graph.add_node("escalate", escalate)
    graph.add_node("correct", correct, max_visits=MOST_CORRECTIONS, on_max_visits="give_up")
    graph.add_node("give_up", give_up)
    graph.add_node("notify", partial(notify, ledger=ledger))

    graph.add_edge(START, "screen")
    graph.add_conditional_edges("screen", after_screen)
    graph.add_conditional_edges("review", after_review)
    graph.add_conditional_edges("decide", after_decide)
    graph.add_conditional_edges("escalate", after_decide)
    graph.add_edge("correct", "screen")
    graph.add_edge("give_up", "notify")
    graph.add_edge("auto_approve", "notify")
    graph.add_edge("notify", END)
    return graph

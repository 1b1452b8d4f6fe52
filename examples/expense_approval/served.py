"""The workflow behind a server, where a report arrives as JSON, and sample threads for the studio."""

from pathlib import Path
from typing import Any, TypedDict

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.graph import START, StateGraph
from rotonda.types import Command

from .demo import HERE, SCRIPT
from .graph import State, Update, build
from .ledger import Ledger
from .reading import read_file, read_report
from .report import Report
from .reviewers import RuleReviewer

NAME = "expense_approval"

# How far into its script each report gets. The rest is left for the visitor.
_ANSWERED = {"R-103": 4}


class Form(TypedDict):
    report: Report


def intake(state: Any) -> Update:
    given = state["report"]  # the studio's form sends a Report, and any other client its JSON
    return {"report": read_report(given.as_text() if isinstance(given, Report) else given)}


def served_graph(database: Path) -> StateGraph[State, None, Any]:
    graph: StateGraph[State, None, Any] = build(RuleReviewer(), Ledger(database))
    graph.input_schema = Form
    graph.edges.remove((START, "screen"))
    graph.add_node("intake", intake, input_schema=Form)
    return graph.add_edge(START, "intake").add_edge("intake", "screen")


def add_samples(database: Path) -> None:
    reports, _ = read_file(HERE / "samples" / "reports.csv")
    with SqliteSaver(str(database)) as saver:
        graph = served_graph(database).compile(checkpointer=saver, name=NAME)
        for _, report in reports:
            config = {"configurable": {"thread_id": report.id}}
            graph.invoke({"report": report.as_text()}, config)
            for answer in SCRIPT.get(report.id, [])[: _ANSWERED.get(report.id, 0)]:
                [pause] = graph.get_state(config).interrupts
                who = "finance" if "action" in answer else report.employee
                graph.invoke(Command(resume={pause.id: answer}), config, answered_by=who)

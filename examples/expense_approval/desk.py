"""Everything that can be done with a report, as calls on the compiled graph."""

import uuid
from dataclasses import dataclass, replace
from datetime import datetime
from enum import Enum, auto
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

from rotonda.checkpoint.sqlite import SqliteSaver
from rotonda.errors import KeyReusedError, LateAnswerError, UnknownInterruptError
from rotonda.types import Command, Interrupt
from rotonda.usage import Usage

from .graph import State, budget, build
from .ledger import Ledger
from .questions import corrected
from .report import Filed, Report
from .reviewers import Reviewer


class Refused(Exception):
    """The report is in no state to take this request. Nothing has changed."""


class Filing(Enum):
    NEW = auto()
    REPEAT = auto()
    ID_TAKEN = auto()


class Event(NamedTuple):
    time: datetime
    node: str
    state: State  # as the node left it


@dataclass(frozen=True)
class Case:
    """Where one report stands."""

    state: State
    pause: Interrupt | None
    finished: bool


class Desk:
    def __init__(self, saver: SqliteSaver, database: Path, reviewer: Reviewer) -> None:
        self.ledger = Ledger(database)
        self.reviewer = reviewer
        self._saver = saver
        self.graph = build(reviewer, self.ledger).compile(
            checkpointer=saver, name="expense_approval", budget=budget(reviewer)
        )

    def submit(self, report: Report) -> Filing:
        # A thread takes the input that comes with a key once, however many processes bring it at once.
        ours = Filed(uuid.uuid4().hex, report.fingerprint)
        try:
            self.graph.invoke({"report": report, "filed": ours}, _thread(report.id), idempotency_key="file")
        except KeyReusedError:
            state = self.finish(report.id).state
            known = state["filed"].fingerprint, state["report"].fingerprint
            return Filing.REPEAT if report.fingerprint in known else Filing.ID_TAKEN
        return Filing.NEW

    def decide(self, report_id: str, action: str, by: str, note: str) -> None:
        self._answer(self._waiting_for("decision", report_id), {"action": action, "note": note}, by)

    def allow(self, report_id: str, limit: int) -> None:
        self._answer(self._waiting_for("larger budget", report_id), limit)

    def escalate(self) -> list[str]:
        """Move on the reports whose time for a decision is up."""
        return list(self.graph.wake_due())

    def correct(self, report_id: str, changes: dict[str, str]) -> None:
        case = self._waiting_for("correction", report_id)
        corrected(case.state["report"], changes)  # refuse a bad value here, rather than be asked again
        self._answer(case, changes)

    def finish(self, report_id: str) -> Case:
        """Continue the report's run, if a crash or an error cut it short."""
        case = self.case(report_id)
        if case.finished or case.pause:
            return case
        self.graph.invoke(None, _thread(report_id))
        return self.case(report_id)

    def case(self, report_id: str) -> Case:
        snapshot = self.graph.get_state(_thread(report_id))
        if snapshot.created_at is None:
            raise Refused(f"There is no report {report_id!r}.")
        pause = next(iter(snapshot.interrupts), None)
        if pause and "budget" in pause.value:  # Rotonda's own question, put like those of the nodes
            why = "{spent:,} of {limit:,} {budget} spent".format(**pause.value)
            question = {"needs": "larger budget", "report": snapshot.values["report"].as_text(), "why": [why]}
            pause = replace(pause, value=question)
        return Case(snapshot.values, pause, finished=not snapshot.next)

    def usage(self, report_id: str) -> Usage:
        thread = self._saver.thread(report_id)
        return Usage.of(thread.spend if thread else {})

    def waiting(self) -> list[Interrupt]:
        """The open questions, oldest first."""
        pauses = (
            self.case(thread.thread_id).pause if "budget" in pause.value else pause
            for thread in self._saver.threads(status="interrupted")
            for pause in thread.interrupts
        )
        return [pause for pause in pauses if pause]

    def unfinished(self) -> list[str]:
        return [thread.thread_id for thread in self._saver.threads(status=["running", "failed"])]

    def trail(self, report_id: str) -> list[Event]:
        """The graph keeps no log of its own: its checkpoints are the trail."""
        history = reversed(list(self.graph.get_state_history(_thread(report_id))))
        return [
            Event(datetime.fromisoformat(after.created_at or ""), before.next[0], after.values)
            for before, after in pairwise(history)
            if before.next
        ]

    def _waiting_for(self, need: str, report_id: str) -> Case:
        case = self.finish(report_id)
        if case.pause is None:
            raise Refused(f"{report_id} needs no {need}. It was {case.state['verdict']}")
        if case.pause.value["needs"] != need:
            raise Refused(f"{report_id} waits for a {case.pause.value['needs']}, not for a {need}.")
        return case

    def _answer(self, case: Case, answer: Any, by: str | None = None) -> None:
        assert case.pause
        report_id = case.state["report"].id
        try:
            # By id, so that the answer can only ever reach the question that it was meant for.
            self.graph.invoke(Command(resume={case.pause.id: answer}), _thread(report_id), answered_by=by)
        except LateAnswerError:
            self.graph.invoke(None, _thread(report_id))
            raise Refused(
                f"The time to decide on {report_id} was up, so this answer was not used. "
                "It now waits for the head of finance."
            ) from None
        except UnknownInterruptError:
            raise Refused(
                f"Someone else answered first, so this answer was not used. See {report_id}'s trail."
            ) from None


def _thread(report_id: str) -> dict[str, Any]:
    return {"configurable": {"thread_id": report_id}}

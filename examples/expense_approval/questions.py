"""The two pauses. Questions and answers are plain JSON, so that any client can show and send them."""

from collections.abc import Callable
from functools import partial
from typing import Any, Final, TypeVar

from rotonda.types import answered_by, interrupt

from .reading import BadValue, read_report
from .report import Report, Review, Verdict

T = TypeVar("T")

OUTCOMES: Final[dict[str, Any]] = {"approve": "approved", "reject": "rejected", "return": "returned"}
CORRECTABLE = ("date", "amount", "currency", "category", "receipt", "description")

_TEXT = {"type": "string"}
_VERDICT_SCHEMA = {
    "type": "object",
    "properties": {"action": {"enum": list(OUTCOMES)}, "note": _TEXT},
    "required": ["action"],
}
_CORRECTION_SCHEMA = {"type": "object", "properties": dict.fromkeys(CORRECTABLE, _TEXT), "minProperties": 1}


def ask_for_verdict(report: Report, reasons: list[str], review: Review, **timing: Any) -> Verdict:
    question = _question(f"Pay {report.money} to {report.employee}?", report, reasons, "decision")
    if review.comment:
        question["comment"] = review.comment
    return _ask(question, _VERDICT_SCHEMA, _verdict, **timing)


def ask_for_correction(report: Report, verdict: Verdict) -> Report:
    question = _question(f"Correct the claim for {report.money}", report, [str(verdict)], "correction")
    return _ask(question, _CORRECTION_SCHEMA, partial(corrected, report))


def _question(title: str, report: Report, why: list[str], needs: str) -> dict[str, Any]:
    """The inbox takes `title` for its heading."""
    return {"title": title, "why": why, "report": report.as_text(), "needs": needs}


def _ask(
    question: dict[str, Any], schema: dict[str, Any], understand: Callable[[Any], T], **timing: Any
) -> T:
    """Pause until an answer makes sense. One that does not brings the question back, with its problem."""
    asked = question
    while True:
        answer = interrupt(asked, response_schema=schema, **timing)
        try:
            return understand(answer)
        except BadValue as problem:
            asked = {"problem": str(problem), **question}


def _verdict(answer: Any) -> Verdict:
    if not isinstance(answer, dict) or answer.get("action") not in list(OUTCOMES):
        raise BadValue(f"the answer needs an action, one of: {', '.join(OUTCOMES)}")
    by, note = answered_by() or "an approver", answer.get("note") or ""
    return Verdict(OUTCOMES[answer["action"]], str(by), str(note))


def corrected(report: Report, changes: Any) -> Report:
    if not isinstance(changes, dict) or not changes or not set(changes) <= set(CORRECTABLE):
        raise BadValue(f"a correction changes one or more of: {', '.join(CORRECTABLE)}")
    return read_report({**report.as_text(), **changes})

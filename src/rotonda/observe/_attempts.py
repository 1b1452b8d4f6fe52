"""How a task went: each time that it ran, and where it led."""

from __future__ import annotations

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rotonda._records import Amounts, TaskRecord
from rotonda._secrets import without_inputs
from rotonda.engine.accounts import routes_of
from rotonda.observe._calls import error_of

Status = Literal["done", "failed", "paused", "cancelled", "scheduled"]


@dataclass(frozen=True, slots=True)
class Attempt:
    """One execution of a task. The wait before a retry or for an answer is in none."""

    node: str  # the task's, or its error handler
    status: Literal["done", "failed", "paused", "cancelled"]
    started_at: float  # Unix time
    seconds: float
    usage: Mapping[str, float]
    error: str | None = None
    causes: tuple[str, ...] = ()  # of that error, the nearest first
    frames: tuple[tuple[str, int, str], ...] = ()


@dataclass(frozen=True, slots=True)
class Route:
    """A way that a router or a Command chose."""

    node: str
    label: str | None  # what the router returned, if a path map made the target of that
    target: str
    count: int  # of the Sends, if there were several


def status_of(record: TaskRecord) -> Status:
    if record.done or record.waiting:
        return "done" if record.done else "paused"
    for last in (record.notes or {}).get("tried", ())[-1:]:
        # A pause without a question is a subgraph's breakpoint.
        if last["started"] >= _began(record) and not (last["status"] == "paused" and record.pauses):
            return last["status"]
    return "failed" if record.error else "scheduled"


def attempts_of(record: TaskRecord, has_secrets: bool) -> tuple[Attempt, ...]:
    notes, status = record.notes or {}, status_of(record)
    attempts: list[Attempt] = []
    used: Amounts = {}
    for tried in notes.get("tried", ()):
        error, *causes = [
            without_inputs(each) if has_secrets else each for each in tried.get("errors", ())
        ] or [""]
        frames = tuple((file, line, name) for file, line, name in tried.get("frames", ()))
        spent, used = _since(used, tried.get("usage", used)), tried.get("usage", used)
        times = tried["started"], tried["seconds"]
        attempts.append(
            Attempt(tried["node"], tried["status"], *times, spent, error or None, (*causes,), frames)
        )
    began = _began(record)
    if record.started and status != "scheduled" and not (attempts and attempts[-1].started_at >= began):
        seconds = max(record.seconds - (began - record.started), 0)
        failure = error_of(record, has_secrets) if status == "failed" else None
        attempts.append(
            Attempt(record.node, status, began, seconds, _since(used, notes.get("usage", used)), failure)
        )
    return tuple(attempts)


def _began(record: TaskRecord) -> float:
    return max(record.started, (record.notes or {}).get("began", 0))


def _since(before: Amounts, after: Amounts) -> Amounts:
    return {name: round(amount - before.get(name, 0), 10) for name, amount in after.items()}


def routes_in(record: TaskRecord) -> tuple[Route, ...]:
    by_node = (record.notes or {}).get("rechosen") or {record.node: routes_of(record.goto, record.notes)}
    taken = Counter((node, label, target) for node, routes in by_node.items() for label, target in routes)
    return tuple(Route(*route, count) for route, count in taken.items())

"""What a graph's guards have learnt from its earlier runs."""

from __future__ import annotations

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from rotonda.engine.plan import Plan


class Learnt:
    def __init__(self) -> None:
        self.warned: set[tuple[str, str, str]] = set()
        self.idempotent: set[str] = set()  # keys whose reducer ignores what it already has
        self.careless: set[str] = set()  # nodes that change values in place


def learnt(plan: Plan) -> Learnt:
    assert isinstance(plan.guard, Learnt)
    return plan.guard

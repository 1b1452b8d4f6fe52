"""Killing a run at each of its commits, to see that it ends the same."""

from __future__ import annotations

import copy
from collections.abc import Callable
from typing import Any

from rotonda._base.diagnostics import listed
from rotonda.checkpoint._face import MemoryBackend
from rotonda.checkpoint.backend import Commit
from rotonda.checkpoint.base import BaseCheckpointSaver
from rotonda.graph._face import merge
from rotonda.observe._face import changes
from rotonda.testing._running import Outcome, Session, compiled


class _Crash(BaseException):
    """Not an `Exception`, so that no retry, handler or node takes it for a failure."""


class _FragileBackend(MemoryBackend):
    """Loses one commit and all after it, as a killed process does, until it is restarted."""

    def __init__(self, fatal: int | None) -> None:
        super().__init__()
        self.commits = 0
        self.fatal = fatal

    def commit(self, commit: Commit) -> bool:
        if commit.checkpoints or commit.tasks or "status" in commit.fields:
            self.commits += 1
        if self.fatal is None or self.commits < self.fatal:
            return super().commit(commit)
        super().commit(Commit(commit.thread_id, commit.token, {"holder": None}))  # the dead hold nothing
        raise _Crash


def crash_at_every_step(
    graph: Any,
    input: Any,
    config: Any = None,
    *,
    reset: Callable[[], object] | None = None,
    effects: Callable[[], Any] | None = None,
    **options: Any,
) -> int:
    """Run once undisturbed, then once for each commit, dying just before it and going on from what was stored.

    Raises `AssertionError` unless each run ends with the same state, path and effects. Returns the number
    of crashes. The graph's own saver is never used.

    Args:
        reset: called before each run, to put the outside world back.
        effects: returns what a run did to the outside world, such as the payments made.
        options: those of `run`, such as `answers`.
    """
    __tracebackhide__ = True
    config = merge({"configurable": {"thread_id": "crash"}}, config)

    def attempt(fatal: int | None) -> tuple[dict[str, Any], int, str]:
        if reset:
            reset()
        backend = _FragileBackend(fatal)
        fragile = compiled(graph).copy({"checkpointer": BaseCheckpointSaver(backend=backend)})
        with Session(fragile, config, **options) as session:
            outcome, where = _survive(session, backend, input)
        seen = {"values": outcome.values, "path": outcome.path, "next": outcome.next}
        return {**seen, "effects": copy.deepcopy(effects()) if effects else None}, backend.commits, where

    expected, commits, _ = attempt(None)
    for fatal in range(1, commits + 1):
        found, _, where = attempt(fatal)
        if difference := _difference(expected, found):
            if _difference(expected, attempt(None)[0]):
                raise AssertionError(
                    f"Two runs differ even with no crash:\n{difference}\nReplace the nodes that use the time, "
                    "chance or a model, and give reset= for what lies outside the graph."
                )
            raise AssertionError(
                f"A crash {where} changes the outcome:\n{difference}\nA node that was running at a crash runs "
                "again. Make its side effects safe to repeat, as with an idempotency key."
            )
    return commits


def _survive(session: Session, backend: _FragileBackend, input: Any) -> tuple[Outcome, str]:
    try:
        return session.play(copy.deepcopy(input)), "at the end"
    except _Crash:
        backend.fatal = None
    if session.graph.checkpointer.thread(session.thread_id) is None:
        return session.play(copy.deepcopy(input)), "before the input was stored"
    state = session.graph.get_state(session.config)
    return session.play(None), f"during {listed(state.next)} (step {state.metadata['step'] + 1})"


def _difference(expected: dict[str, Any], found: dict[str, Any]) -> str:
    lines = []
    for change in changes(expected, found, generated_ids=False):
        path = change.path[0] + "".join(f"[{part!r}]" for part in change.path[1:])
        was, now = (
            "nothing" if change.kind == absent else repr(side)
            for absent, side in (("added", change.old), ("removed", change.new))
        )
        lines.append(f"  {path}: {was} became {now}")
    return "\n".join(lines[:10])

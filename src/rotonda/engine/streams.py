"""Stream modes: an observer that turns what happens in a run into events."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda.constants import INTERRUPT, START, TAG_HIDDEN
from rotonda.engine import payloads
from rotonda.engine.observer import Observer

if TYPE_CHECKING:
    from rotonda.engine.run import Run
    from rotonda.engine.state import Values
    from rotonda.engine.task import Task

Namespace = tuple[str, ...]
Sink = Callable[[Namespace, str, Any], None]

LIVE_MODES = frozenset({"custom", "messages", "tools"})  # their events come from inside a running node


class Outbox:
    """Events on their way to the caller. Any thread may put one."""

    wake: Callable[[None], None] | None = None
    suspended: tuple[Any, float] | None = None  # who was handed an event and has not come back, and when

    def __init__(self, is_live: bool) -> None:
        self.is_live = is_live  # the caller wants events while a node is still running
        self.events: deque[Any] = deque()

    def put(self, event: Any) -> None:
        self.events.append(event)
        if wake := self.wake:
            wake(None)

    def hand_over(self, reader: Any) -> Iterator[Any]:
        try:
            for _ in range(len(self.events)):  # not for ever, so that the run can record a task in between
                self.suspended = reader, time.monotonic()
                yield self.events.popleft()
        finally:
            self.suspended = None


class Streamer(Observer):
    def __init__(
        self, run: Run, modes: Collection[str], sink: Sink, subgraphs: bool, root: Streamer | None = None
    ) -> None:
        self.modes = modes
        self._sink = sink
        self.subgraphs = subgraphs
        self._root = root  # None in the outermost run
        self.message_ids: set[str | None] = root.message_ids if root else set()  # not to be shown again
        self._namespace = tuple(run.namespace.split("|")) if run.namespace else ()
        self._hidden = TAG_HIDDEN in (run.config.get("tags") or ())
        # A subgraph's pause is shown only once the outermost run has stored it and let go of the thread.
        self._held_back: list[tuple[Namespace, str, Any]] = []
        self._asked: set[str] = set()
        self._ahead: Callable[[], Values] | None = None  # the state so far, while eager branches run

    def nested(self, run: Run) -> Observer | None:
        return Streamer(run, self.modes, self._sink, True, self._root or self) if self.subgraphs else None

    def sent(self, task: Task, mode: str, data: Any) -> None:
        if mode in self.modes:
            self._sink(self._namespace, mode, data)

    def resumed(self, run: Run) -> None:
        if "values" in self.modes:
            self._sink(self._namespace, "values", run.settings.output.plain(run.shown or run.at.values))
        self._checkpoint(run)

    def repeated(self, run: Run) -> None:
        question = {INTERRUPT: tuple(run.pauses)} if run.pauses else {}
        if "values" in self.modes:
            state = run.settings.output.plain(run.at.values if run.shown is None else run.shown)
            self._sink(
                self._namespace, "values", state | question if isinstance(state, dict) else question or state
            )
        if question and "updates" in self.modes:
            self._sink(self._namespace, "updates", question)
        self._checkpoint(run)

    def went_ahead(self, run: Run, finished: Sequence[Task], state: Callable[[], Values]) -> None:
        self._ahead = state
        if "values" in self.modes and run.shows(finished):
            self._sink(self._namespace, "values", run.settings.output.plain(state()))

    def passed(self, run: Run, ran: Sequence[Task]) -> None:
        self._checkpoint(run)

    def stepped(self, run: Run, ran: Sequence[Task]) -> None:
        self._ahead = None
        self._release()
        if "values" in self.modes and run.shows(ran):
            self._sink(self._namespace, "values", run.settings.output.plain(run.at.values))
        self._checkpoint(run)

    def task_scheduled(self, task: Task) -> None:
        if task.name != START and not self._hidden:
            self._detail(self._sink, "tasks", "task", task.number, payloads.task_start, task)

    def task_ended(self, task: Task) -> None:
        if task.name == START or self._hidden or task.sends_up:
            return
        if not task.parent and (task.paused or (task.failure is not None and not task.node.handler)):
            self._release()  # the step has failed, and what paused beside the failure is stored
        if task.paused:
            self._question(self._when_stored, task)
            return
        if task.done and "updates" in self.modes:
            self._sink(self._namespace, "updates", payloads.update(task))
        if not task.cached:
            self._detail(self._sink, "tasks", "task_result", task.number, payloads.task_result, task)

    def paused(self, run: Run, tasks: Sequence[Task]) -> None:
        self._release()
        sink = self._when_stored
        for task in tasks:
            if not task.announced:
                self._question(sink, task)
        if (
            not run.parent
            and "values" in self.modes
            and run.shown
            and run.shows([t for t in run.tasks if t.done])
        ):
            sink(self._namespace, "values", run.settings.output.plain(run.shown))
        if not run.parent and not run.pauses and "updates" in self.modes:
            sink(self._namespace, "updates", {INTERRUPT: ()})

    def _question(self, sink: Sink, task: Task) -> None:
        if task.pauses and not self._hidden:
            new = tuple(pause for pause in task.pauses if pause.id not in self._asked)
            if not task.parent:  # branches that a budget stops share one question
                self._asked.update(pause.id for pause in new)
            question = {INTERRUPT: new}
            if new and "updates" in self.modes:
                sink(self._namespace, "updates", question)
            if new and "values" in self.modes:
                state = task.run.settings.output.plain(self._ahead() if self._ahead else task.values)
                sink(self._namespace, "values", state | question if isinstance(state, dict) else question)
            self._detail(sink, "tasks", "task_result", task.number, payloads.task_result, task)

    def _when_stored(self, namespace: Namespace, mode: str, data: Any) -> None:
        if self._root is None:
            self._sink(namespace, mode, data)
        else:
            self._root._held_back.append((namespace, mode, data))

    def _release(self) -> None:
        while self._held_back:
            self._sink(*self._held_back.pop(0))

    def _checkpoint(self, run: Run) -> None:
        if run.step:
            self._detail(self._sink, "checkpoints", "checkpoint", run.number, payloads.checkpoint, run)

    def _detail(
        self, sink: Sink, mode: str, kind: str, step: int, build: Callable[[Any], Any], subject: Any
    ) -> None:
        """An event of the `tasks` or `checkpoints` mode, which `debug` wraps."""
        if "debug" in self.modes:
            when = clock.iso(time.time())
            sink(
                self._namespace,
                "debug",
                {"step": step, "timestamp": when, "type": kind, "payload": build(subject)},
            )
        if mode in self.modes:
            sink(self._namespace, mode, build(subject))

"""Questions that are open while other branches run: the run lists them, and takes their answers and deadlines."""

from __future__ import annotations

import math
import time
from collections.abc import Mapping
from contextlib import suppress

from rotonda._base import clock
from rotonda._records import TaskRecord
from rotonda.engine import answers
from rotonda.engine.drivers import Job
from rotonda.engine.eager.lineage import Unit
from rotonda.engine.questions import is_refused_answer
from rotonda.engine.run import Run
from rotonda.engine.task import Task
from rotonda.errors import LateAnswerError


class Listener:
    INTERVAL = 0.05  # seconds between two looks for answers

    def __init__(self, run: Run) -> None:
        self._run = run
        # A subgraph's questions are its task's, and under "exit" nothing is stored before the run ends.
        self.is_open = not run.parent and not (run.recorder and run.settings.durability == "exit")
        self._recorder = run.recorder if self.is_open and run.recorder and run.recorder.sets_status else None
        self._began, self._looked = clock.now(), -math.inf
        self._awaited: dict[
            str, TaskRecord
        ] = {}  # by question: the offers whose callers wait for the outcome

    def publish(self) -> Job[None]:
        """Store what was noted, with the open questions in the thread's row."""
        if recorder := self._recorder:
            recorder.lease.listens = True
            yield from recorder.save(
                [*answers.waiting([*self._run.records.values()]).values()], restates=True
            )

    def close(self) -> None:
        if self._recorder:
            self._recorder.lease.listens = False

    def listen(self, paused: Mapping[Unit, Task], at_once: bool) -> Job[list[Unit]]:
        """The tasks that have an answer now, or a question whose time is up."""
        run, recorder = self._run, self._recorder
        if not recorder or not (at_once or time.monotonic() - self._looked >= self.INTERVAL):
            return []
        recorder.lease.listens, self._looked = True, time.monotonic()
        records = {unit.slot: run.records[unit.slot] for unit in paused if unit.slot in run.records}
        changed: dict[str, TaskRecord] = {}
        for offer in (yield from recorder.call(recorder.mailbox.offers)):
            changed |= {record.slot: record for record in self._take(offer, records | changed)}
        expired = answers.settle((records | changed).values(), {}, None, None) if not at_once else []
        changed |= {record.slot: record for record in expired}
        if changed:
            run.take_answers([*changed.values()])
            yield from self.publish()
        return [unit for unit in paused if unit.slot in changed]

    def _take(self, offer: TaskRecord, records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
        """An offer that this run leaves is for its caller to make again, once the thread is free."""
        given, questions = offer.answers or {}, answers.waiting(records.values())
        signature = (offer.notes or {}).get("offered", {})
        is_current = offer.done or offer.started >= self._began  # its caller may have given up since
        if (
            self._recorder
            and is_current
            and all(name in questions and not questions[name].is_timer for name in given)
        ):
            with suppress(LateAnswerError):
                answers.refuse_late(
                    self._run.thread_id, map(questions.__getitem__, given), signature.get("at")
                )
                self._recorder.mailbox.close(self._recorder.journal, offer.slot)
                self._awaited |= {} if offer.done else dict.fromkeys(given, offer)
                return answers.settle(records.values(), given, signature.get("by"), signature.get("at"))
        return []

    def takes_back(self, task: Task) -> bool:
        """An offered answer that does not fit is an error for who gave it, and the task goes on waiting."""
        if not self._recorder or task.failure is None or not is_refused_answer(task, task.failure):
            return False
        refusal = ValueError(f"The answer to {task.name!r} does not fit, so it still waits. {task.failure}")
        unfit = [p.id for p in task.pauses if p.id in self._awaited and p.id not in (task.answers or ())]
        for question in unfit:
            self._recorder.mailbox.close(self._recorder.journal, self._awaited.pop(question).slot, refusal)
        if unfit:
            task.start_over()
            task.outcome = "paused"
        return bool(unfit)

"""Questions that are open while other branches run: the run lists them, and takes their answers and deadlines."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

from rotonda._base import clock
from rotonda._records import TaskRecord
from rotonda.engine import answers
from rotonda.engine.drivers import Job
from rotonda.engine.eager.lineage import Unit
from rotonda.engine.offering import Offer
from rotonda.engine.questions import is_refused_answer
from rotonda.engine.run import Run
from rotonda.engine.task import Task
from rotonda.errors import LateAnswerError
from rotonda.types import Interrupt


class Listener:
    INTERVAL = 0.05  # seconds between two looks for answers

    def __init__(self, run: Run, paused: Mapping[Unit, Task]) -> None:
        self._run, self._paused = run, paused
        # A subgraph's questions are its task's, and under "exit" nothing is stored before the run ends.
        self.is_open = not run.parent and not (run.recorder and run.settings.durability == "exit")
        self._recorder = run.recorder if self.is_open and run.recorder and run.recorder.sets_status else None
        self._began, self._looked = clock.now(), -math.inf
        self._taken: dict[str, TaskRecord] = {}  # the offers, by question
        self._settled: set[str] = set()  # the slots of the paused tasks that may go on
        if self._recorder and answers.waiting(run.records.values()):
            self._recorder.lease.listener = self

    def publish(self) -> Job[None]:
        """Store what was noted, with the open questions in the thread's row."""
        if recorder := self._recorder:
            recorder.lease.listener = self
            yield from recorder.save(
                [*answers.waiting([*self._run.records.values()]).values()], restates=True
            )

    def close(self) -> None:
        if self._recorder:
            self._recorder.lease.listener = None

    def listen(self, at_once: bool) -> Job[list[Unit]]:
        """The tasks that have an answer now, or a question whose time is up."""
        if at_once or time.monotonic() - self._looked >= self.INTERVAL:
            yield from self._look(with_deadlines=not at_once)
        settled, self._settled = self._settled, set()
        return [unit for unit in self._paused if unit.slot in settled] if settled else []

    def hand(self, offer: Offer, vet: Callable[[Interrupt], None] | None) -> Job[None]:
        """For the reader of the run's stream, who may never read on: its answer is checked and stored now."""
        recorder = self._recorder
        assert recorder is not None
        if not (offer.is_keyed and (yield from recorder.call(partial(offer.look, recorder.mailbox)))):
            offer.check(recorder.thread_id, answers.waiting([*self._run.records.values()]).values(), vet)
            yield from recorder.call(partial(offer.post, recorder.mailbox, is_awaited=False))
            yield from self._look(with_deadlines=False)

    def _records(self) -> dict[str, TaskRecord]:
        records = self._run.records
        return {unit.slot: records[unit.slot] for unit in self._paused if unit.slot in records}

    def _look(self, with_deadlines: bool) -> Job[None]:
        recorder, records, changed = self._recorder, self._records(), dict[str, TaskRecord]()
        if not recorder:
            return
        self._looked = time.monotonic()
        # Tasks that a budget stops share a question, and one may have stopped after it was answered.
        for question in answers.waiting(records.values()).keys() & self._taken.keys():
            changed |= _with_answers(records | changed, self._taken[question])
        for offer in (yield from recorder.call(recorder.mailbox.offers)):
            changed |= self._take(offer, records | changed)
        expired = answers.settle((records | changed).values(), {}, None, None) if with_deadlines else []
        changed |= {record.slot: record for record in expired}
        if changed:
            self._run.take_answers([*changed.values()], {*self._taken})
            self._settled.update(changed)
            for task in self._paused.values():  # a run that ends here stores its tasks as they are
                if task.slot in changed:
                    task.restore(changed[task.slot])
            yield from self.publish()

    def _take(self, offer: TaskRecord, records: Mapping[str, TaskRecord]) -> dict[str, TaskRecord]:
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
                self._taken |= dict.fromkeys(given, offer)
                return _with_answers(records, offer)
        return {}

    def takes_back(self, task: Task) -> bool:
        """An offered answer that does not fit is an error for who gave it, and the task goes on waiting."""
        if not self._recorder or task.failure is None or not is_refused_answer(task, task.failure):
            return False
        refusal = ValueError(f"The answer to {task.name!r} does not fit, so it still waits. {task.failure}")
        unfit = [p.id for p in task.pauses if p.id in self._taken and p.id not in (task.answers or ())]
        awaited = [offer for offer in [self._taken.pop(question) for question in unfit] if not offer.done]
        for offer in awaited:
            self._recorder.mailbox.close(self._recorder.journal, offer.slot, refusal)
        if awaited:
            task.start_over()
            task.outcome = "paused"
        return bool(awaited)


def _with_answers(records: Mapping[str, TaskRecord], offer: TaskRecord) -> dict[str, TaskRecord]:
    """The records that the offer changes."""
    signature = (offer.notes or {}).get("offered", {})
    changed = answers.settle(records.values(), offer.answers or {}, signature.get("by"), signature.get("at"))
    return {record.slot: record for record in changed}

"""An answer for a run that is still going. It is left in the database, where the thread's holder finds it."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._records import Signature, TaskRecord, digest
from rotonda.constants import START
from rotonda.engine import answers
from rotonda.types import Command, Interrupt

if TYPE_CHECKING:
    from rotonda._records.keeping import Mailbox, Standing
    from rotonda.engine.run import Run


class Offer:
    is_posted = False

    def __init__(self, given: Mapping[str, Any], key: str | None, by: str | None, at: float | None) -> None:
        self.given, self.is_keyed = given, key is not None
        self._receipt = os.urandom(16).hex() if key is None else digest(key)
        self._signature = Signature(by=by, at=at or clock.now())

    @classmethod
    def of(cls, run: Run, command: Command[Any] | None) -> Offer | None:
        """Only answers with ids, and nothing beside them, can be handed to a live run."""
        if not command or not is_offerable(command) or run.parent or run.configurable.get("checkpoint_id"):
            return None
        settings = run.settings
        return cls(command.resume, settings.idempotency_key, settings.answered_by, settings.answered_at)

    def fits(self, thread: Standing | None, vet: Callable[[Interrupt], None] | None) -> bool:
        """Whether a live run lists all its questions. `vet` raises if one is not the caller's to answer."""
        listed = (
            {pause.id: pause for pause in thread.interrupts} if thread and thread.status == "running" else {}
        )
        if not self.given.keys() <= listed.keys():
            return False
        for question in self.given:
            if vet:
                vet(listed[question])
        return True

    def check(
        self, thread_id: str, waiting: Iterable[Interrupt], vet: Callable[[Interrupt], None] | None
    ) -> None:
        """Refuses what a resume of a paused thread would refuse."""
        questions = {pause.id: pause for pause in waiting if not pause.is_timer}
        self.given = answers.match(self.given, [*questions], thread_id)
        for question in self.given:
            if vet:
                vet(questions[question])
        answers.refuse_late(thread_id, map(questions.__getitem__, self.given), self._signature.get("at"))

    def post(self, mailbox: Mailbox, is_awaited: bool = True) -> None:
        """The record is `done` if its caller will not come back for the outcome."""
        offer = TaskRecord(self._receipt, START, done=not is_awaited, answers=self.given, kind="command")
        offer.started, offer.notes, self.is_posted = clock.now(), {"offered": self._signature}, True
        mailbox.post(offer)

    def settle(self, mailbox: Mailbox) -> bool:
        """Whether it was taken. If not, it no longer can be."""
        mailbox.withdraw(self._receipt)
        return self.look(mailbox)

    def look(self, mailbox: Mailbox) -> bool:
        """Whether it has been taken. Raises if it did not fit."""
        outcome = mailbox.outcome(self._receipt)
        if outcome and outcome.error is not None:
            raise outcome.error
        return outcome is not None


def is_offerable(command: Command[Any]) -> bool:
    return answers.is_by_id(command.resume) and command.update is None and not command.goto

"""A call of a model inside a task. Its reply is recorded, so a task that runs again sees the same one."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, TypeVar

from rotonda._base.copies import detached
from rotonda._base.likeness import likeness_of_texts
from rotonda._codec import encode
from rotonda._records import Amounts, Write
from rotonda.engine.call_book import REQUEST, RETURN, reply_in
from rotonda.engine.drivers import Abandoned, Job
from rotonda.engine.meter import ASKING
from rotonda.engine.requests import Prompt, packed
from rotonda.errors import SerializationError

if TYPE_CHECKING:
    from rotonda.engine.task import Task

T = TypeVar("T")


class ModelCall:
    usage: Amounts | None = None  # what was counted while the model was asked

    def __init__(self, task: Task, prompt: Prompt) -> None:
        self.task, self._prompt, self._script = task, prompt, task.run.settings.script
        self._calls = calls = task.calls
        like = likeness_of_texts(prompt.texts, prompt.composed, calls.settled)
        self._record = calls.begin("model", prompt.model, None, like=like)
        if self._script and not self._record.done:
            self._record = self._script.for_model(task, self._record)

    def recorded(self, read: Callable[[Any], T]) -> T | None:
        """What `read` makes of a copy of the recorded reply. With None, the model has to be asked."""
        record, calls = self._record, self._calls
        if record.done:
            with suppress(LookupError, TypeError, ValueError, AttributeError):  # another version's, perhaps
                result = read(detached(reply_in(record)))
                calls.take(record)
                self.usage = (record.notes or {}).get("usage")
                if type(name := getattr(reply_in(record), "id", None)) is str:
                    self.task.whole.calls.counted.add(name)
                return result
            calls.check_open()
        if self._script:
            self._script.admit(self.task, self._prompt)
        asked = self._record = record.copy()
        asked.started, asked.call = time.time(), record.call and record.call._replace(at=calls.began)
        calls.newest_reply = math.inf
        for around in (self.task, *self.task.around()):
            around.calls.has_fresh_reply = True
        return None

    @contextmanager
    def asking(self) -> Iterator[None]:
        token = ASKING.set(self)
        try:
            yield
        finally:
            ASKING.reset(token)

    def keep(self, reply: Any) -> Job[None]:
        """Record the model's reply. One that cannot be stored is asked for again, if it is needed again."""
        record = self._record.copy()
        record.writes = [*self._request(), (RETURN, detached(reply))]
        record.done, record.seconds, record.attempts = True, time.time() - record.started, 1
        record.notes = {"usage": self.usage} if self.usage else None
        if not self._calls.is_closed:
            with suppress(SerializationError, Abandoned):
                if self.task.run.settings.durability == "exit" or not self.task.run.recorder:
                    encode(reply)  # now, since a write that comes later would fail the step
                yield from self._calls.keep(record, synced=False)
                if self._script:
                    self._script.answered(record)
            self._calls.take(record)

    def _request(self) -> list[Write]:
        around, calls = self.task.around(), self._calls
        if self._script or not any(task.run.graph.keep_requests for task in around):
            return []
        step = next((task.step for task in around if task.step), None)
        parts = packed(self._prompt.texts, step.values if step else {}, calls.last_request)
        calls.last_request = {self._record.slot: self._prompt.texts}
        return [(REQUEST, parts)]


def records_replies(task: Task) -> bool:
    """A model that is built on another one makes one call, and not two."""
    outer = ASKING.get()
    if outer and outer.task is task:
        return False
    return bool(task.run.settings.script) or (not task.calls.is_closed and task.calls.remembers)


def items_in_state(task: Task) -> Iterator[Any]:
    """Where a conversation's messages are."""
    for value in task.values.values():
        if type(value) is list:
            yield from value

"""A call of a model inside a task. Its reply is recorded, so a task that runs again sees the same one."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from functools import lru_cache
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from rotonda._base.copies import detached
from rotonda._base.likeness import likeness_of_texts, text_of
from rotonda._base.optional import is_model_class
from rotonda._codec import encode
from rotonda._records import Amounts
from rotonda._secrets import names_credential
from rotonda.engine.calls import RETURN, reply_in
from rotonda.engine.drivers import Abandoned, Job
from rotonda.engine.meter import ASKING
from rotonda.errors import SerializationError

if TYPE_CHECKING:
    from rotonda.engine.task import Task

T = TypeVar("T")

_DELIVERY = frozenset({"stream", "streaming", "stream_options", "stream_usage", "timeout", "max_retries"})


class Prompt(NamedTuple):
    """All that decides a reply, as text that a person can read."""

    model: str
    texts: Sequence[str]  # the settings, then each message
    composed: Collection[int]  # those that the node made, and so may hold fresh times and UUIDs


class ModelCall:
    usage: Amounts | None = None  # what was counted while the model was asked

    def __init__(self, task: Task, prompt: Prompt) -> None:
        self.task = task
        self._calls = calls = task.calls
        like = likeness_of_texts(prompt.texts, prompt.composed, calls.settled)
        self._record = calls.begin("model", prompt.model, None, like=like)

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
        call = record.call and record.call._replace(at=calls.began)
        self._record = replace(record, started=time.time(), call=call)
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
        record = replace(
            self._record,
            writes=[(RETURN, detached(reply))],
            done=True,
            seconds=time.time() - self._record.started,
            attempts=1,
            notes={"usage": self.usage} if self.usage else None,
        )
        if not self._calls.is_closed:
            with suppress(SerializationError, Abandoned):
                encode(reply)  # now, since a write that is held back would fail the step
                yield from self._calls.keep(record, synced=False)
            self._calls.take(record)


def records_replies(task: Task) -> bool:
    """A model that is built on another one makes one call, and not two."""
    outer = ASKING.get()
    return not (outer and outer.task is task) and not task.calls.is_closed and task.calls.remembers


def items_in_state(task: Task) -> Iterator[Any]:
    """Where a conversation's messages are."""
    for value in task.values.values():
        if type(value) is list:
            yield from value


def settings_text(settings: Mapping[str, Any]) -> str:
    """Without credentials, and without what only says how the reply is delivered."""
    wanted = {name: value for name, value in settings.items() if value is not None and name not in _DELIVERY}
    return as_text(_without_credentials(wanted))


def as_text(value: Any) -> str:
    try:
        return _JSON.encode(value).decode()
    except (TypeError, ValueError, RecursionError):  # a key that is no text, or half a character
        return text_of(value)


def _without_credentials(value: Any) -> Any:
    if isinstance(value, dict):
        return {
            name: item if type(item) is str else _without_credentials(item)
            for name, item in value.items()
            if not (type(item) is str and _is_credential(name))
        }
    return [*map(_without_credentials, value)] if isinstance(value, (list, tuple)) else value


@lru_cache(maxsize=1024)
def _is_credential(name: Any) -> bool:
    return isinstance(name, str) and names_credential(name)


@lru_cache(maxsize=256)
def _schema_of(kind: Any) -> Any:
    return kind.model_json_schema()


_JSON = msgspec.json.Encoder(
    order="sorted", enc_hook=lambda value: _schema_of(value) if is_model_class(value) else text_of(value)
)

"""The `messages` and `tools` streams, fed by the models and tools that nodes call."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any, TypeVar
from uuid import UUID, uuid4

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import BaseMessage
from pydantic import BaseModel

from rotonda._langchain._tracing import INTEGRATION
from rotonda._langchain._usage import UsageTap
from rotonda.constants import START, TAG_HIDDEN, TAG_NOSTREAM
from rotonda.engine.drivers import Job
from rotonda.engine.observer import Observer
from rotonda.errors import GraphDrained, GraphInterrupt
from rotonda.types import Command

if TYPE_CHECKING:
    from rotonda.engine.streams import Streamer
    from rotonda.engine.task import Task

T = TypeVar("T")


class LiveStreams(Observer):
    """Each stream remembers the messages that it has shown, since a subgraph's reach only some of them."""

    def __init__(self, streams: Sequence[Streamer]) -> None:
        self._streams = [stream for stream in streams if "messages" in stream.modes]
        self.shows_subgraphs = any(stream.subgraphs for stream in streams)
        self._shows_tools = any("tools" in stream.modes for stream in streams)

    def taps(self, task: Task) -> Iterator[BaseCallbackHandler]:
        yield _ModelTap(task, self) if self._streams else UsageTap(task)
        if self._shows_tools:
            yield _ToolTap(task, self)

    def sent(self, task: Task, mode: str, data: Any) -> None:
        if mode == "messages":
            for stream in self._streams:
                stream.message_ids.add(data[0].id)

    def around_attempt(self, task: Task, job: Job[T]) -> Job[T]:
        is_hidden = task.name == START or TAG_HIDDEN in (task.run.config.get("tags") or ())
        return job if is_hidden or task.cached or not self._streams else self._showing_result(task, job)

    def _showing_result(self, task: Task, job: Job[T]) -> Job[T]:
        given = [message.id for message in _messages_in(task.input[0] if task.parent else task.input)]
        for stream in self._streams:
            stream.message_ids.update(given)
        outcome = yield from job
        if not task.sent_up:
            self.show_new(task, _messages_in(task.result), {**INTEGRATION, **task.metadata})
        return outcome

    def show_new(self, task: Task, messages: Sequence[BaseMessage], metadata: dict[str, Any]) -> None:
        for message in messages:
            if message.id is None:
                message.id = str(uuid4())
            for stream in self._streams:
                if message.id not in stream.message_ids:
                    stream.message_ids.add(message.id)
                    stream.sent(task, "messages", (message, metadata))


def _messages_in(value: Any) -> list[BaseMessage]:
    """The messages of a state, an update or a list of updates: in its keys and their lists, and no deeper."""
    if isinstance(value, Command):
        value = value.update
    if isinstance(value, (list, tuple)):
        return [message for item in value for message in _messages_in(item)]
    if isinstance(value, BaseMessage):
        return [value]
    if isinstance(value, dict):
        parts = [*value.values()]
    elif isinstance(value, BaseModel):
        parts = [part for _, part in value]
    elif is_dataclass(value):
        parts = [getattr(value, field.name, None) for field in fields(value)]
    else:
        return []
    items = [item for part in parts for item in (part if isinstance(part, (list, tuple)) else (part,))]
    # A conversation is long and has few classes, and isinstance() is slow on pydantic's.
    kinds = {kind for kind in set(map(type, items)) if BaseMessage in kind.__mro__}
    return [item for item in items if type(item) in kinds]


class Tap(BaseCallbackHandler):
    """Passes on what one task's Runnables report."""

    run_inline = True  # in order, and without a thread for each token
    ignore_chain = True
    ignore_llm = False  # the inherited property would be called for each token

    def __init__(self, task: Task, streams: LiveStreams) -> None:
        self._task = task
        self._streams = streams
        self._calls: dict[UUID, Any] = {}

    def also_serves(self, inner: Task) -> bool:
        """A subgraph's tasks have their own taps. Those of a graph on a thread of its own use the caller's."""
        run = inner.run
        while run.parent and run is not self._task.run:
            run = run.parent.run
        return run is not self._task.run and self._streams.shows_subgraphs

    def lent(self) -> Tap:
        return self


class _ModelTap(Tap, UsageTap):
    """It counts usage too, since a second handler would be paid for with every token."""

    def __init__(self, task: Task, streams: LiveStreams) -> None:
        Tap.__init__(self, task, streams)
        UsageTap.__init__(self, task)

    def lent(self) -> Tap:
        twin = _ModelTap(self._task, self._streams)
        twin.counts = False  # the inner task has its own count, which reaches this one
        return twin

    # A model streams, also under `invoke`, if one of its handlers has these two methods.

    def tap_output_iter(self, run_id: UUID, output: T) -> T:
        return output

    def tap_output_aiter(self, run_id: UUID, output: T) -> T:
        return output

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self.on_llm_start(serialized, messages, run_id=run_id, **details)
        tags = [tag for tag in details.get("tags") or () if not tag.startswith("seq:step:")]
        if TAG_NOSTREAM not in tags:
            self._calls[run_id] = {**(details.get("metadata") or {}), **({"tags": tags} if tags else {})}

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, run_id: UUID, **_: Any) -> None:
        self._answering.add(run_id)
        metadata = self._calls.get(run_id)
        if metadata is not None and chunk is not None:
            self._task.emit("messages", (chunk.message, metadata))

    def on_llm_end(self, response: Any, *, run_id: UUID, **_: Any) -> None:
        super().on_llm_end(response, run_id=run_id)
        metadata = self._calls.pop(run_id, None)
        if metadata is not None and response.generations and response.generations[0]:
            self._streams.show_new(self._task, [response.generations[0][0].message], metadata)

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **details: Any) -> None:
        self._calls.pop(run_id, None)
        super().on_llm_error(error, run_id=run_id, **details)


class _ToolTap(Tap):
    def on_tool_start(self, serialized: Any, input_str: str, *, run_id: UUID, **details: Any) -> None:
        if TAG_NOSTREAM in (details.get("tags") or ()):
            return
        call_id = self._calls[run_id] = details.get("tool_call_id") or str(run_id)
        event = {"event": "tool-started", "tool_call_id": call_id, "tool_name": serialized["name"]}
        if details.get("inputs") is not None:
            event["input"] = details["inputs"]
        self._task.emit("tools", event)

    def on_tool_end(self, output: Any, *, run_id: UUID, **_: Any) -> None:
        self._end(run_id, "tool-finished", output=output)

    def on_tool_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        if isinstance(error, (GraphInterrupt, GraphDrained)):  # the call has not ended, and will go on
            self._calls.pop(run_id, None)
        else:
            self._end(run_id, "tool-error", message=str(error))

    def _end(self, run_id: UUID, event: str, **details: Any) -> None:
        if call_id := self._calls.pop(run_id, None):
            self._task.emit("tools", {"event": event, "tool_call_id": call_id, **details})

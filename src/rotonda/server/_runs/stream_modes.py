"""From what a graph streams to the events of the protocol."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Sequence
from contextlib import aclosing
from typing import Any, Protocol

from rotonda.constants import INTERRUPT
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.thread_events import CLOSED, MODE
from rotonda.server._runs.views import checkpoint_of

Emit = Callable[[str, Any], None]

# The starts and ends of tasks, for those who follow a run that does not stream them.
EAGER_TASKS = "eager_tasks"


class Listener(Protocol):
    @property
    def modes(self) -> Collection[str]: ...

    def take(self, namespace: Sequence[str], mode: str, data: Any) -> None: ...


class Translator:
    """Runs a graph, emits the events of the modes that were asked for, and keeps the final state."""

    def __init__(self, modes: Collection[str], subgraphs: bool, emit: Emit) -> None:
        self.listeners: list[Listener] = []
        self._modes = set(modes) - {MODE}
        self._subgraphs = subgraphs
        self._emit = emit
        self._messages: dict[str, Any] = {}
        self._tells_of_tasks = False
        self._values: Any = None
        self._pauses: list[Any] = []
        self._asked_by: dict[str, set[str]] = {}  # the ids of the pauses of each task

    @property
    def result(self) -> Any:
        if not self._pauses:
            return self._values
        return {**(self._values if isinstance(self._values, dict) else {}), INTERRUPT: self._pauses}

    async def run(self, graph: Graph, input: Any, config: dict[str, Any], **options: Any) -> None:
        modes = {mode.removesuffix("-tuple") for mode in self._modes - {"events"}} | {"values"}
        modes.update(*(listener.modes for listener in self.listeners), ["tasks"] if graph.is_eager else [])
        self._tells_of_tasks = graph.is_eager and "tasks" not in self._modes
        options.update(stream_mode=sorted(modes), subgraphs=self._subgraphs)
        start: Any = self._with_events if "events" in self._modes else type(graph).astream
        async with aclosing(start(graph, input, config, **options)) as parts:
            async for part in parts:
                self.take(*(part if self._subgraphs else ((), *part)))

    async def _with_events(self, graph: Any, input: Any, config: Any, **options: Any) -> AsyncIterator[Any]:
        async with aclosing(graph.astream_events(input, config, version="v2", **options)) as events:
            async for event in events:
                if event["event"] == "on_chain_stream" and not event["parent_ids"]:
                    yield event["data"]["chunk"]
                else:
                    self._emit("events", event)

    def take(self, namespace: Sequence[str], mode: str, data: Any) -> None:
        for listener in self.listeners:
            listener.take(namespace, mode, data)
        suffix = "".join(f"|{part}" for part in namespace)
        if mode == "values" and not namespace:
            self._values = data
            if isinstance(data, dict):
                self._pauses += data.get(INTERRUPT, ())
        elif mode == "tasks" and not namespace and "interrupts" in data:
            self._close_pauses(data["id"], {pause["id"] for pause in data["interrupts"]})
        if mode == "messages":
            if "messages-tuple" in self._modes:
                self._emit(f"messages{suffix}", data)
            if "messages" in self._modes:
                self._accumulate(data[0], data[1], suffix)
        elif mode in self._modes:
            if mode == "checkpoints":
                data = _addressed(data)
            elif mode == "debug" and data["type"] == "checkpoint":
                data = {**data, "payload": _addressed(data["payload"])}
            self._emit(mode + suffix, data)
        elif mode == "tasks" and self._tells_of_tasks:
            end = {"result": None} if "result" in data else {}
            self._emit(EAGER_TASKS + suffix, {"id": data["id"], "name": data["name"], **end})

    def _close_pauses(self, task_id: str, waiting: set[str]) -> None:
        """An eager run takes answers and deadlines as it goes, and then runs their tasks again."""
        if closed := self._asked_by.pop(task_id, set()) - waiting:
            self._pauses = [pause for pause in self._pauses if pause.id not in closed]
            for listener in self.listeners:
                listener.take((), CLOSED, sorted(closed))
        if waiting:
            self._asked_by[task_id] = waiting

    def _accumulate(self, message: Any, metadata: Any, suffix: str) -> None:
        is_chunk = type(message).__name__.endswith("Chunk")
        if message.id not in self._messages:
            self._emit(f"messages/metadata{suffix}", {message.id: {"metadata": metadata}})
        elif is_chunk and self._messages[message.id]:
            message = self._messages[message.id] + message
        self._messages[message.id] = message if is_chunk else None
        if is_chunk:
            from langchain_core.messages import message_chunk_to_message

            self._emit(f"messages/partial{suffix}", [message_chunk_to_message(message)])
        else:
            self._emit(f"messages/complete{suffix}", [message])


def _addressed(payload: dict[str, Any]) -> dict[str, Any]:
    """Only the address of each config goes out, since the rest may hold credentials."""
    here, parent = checkpoint_of(payload["config"]), checkpoint_of(payload["parent_config"])
    return {
        **payload,
        "config": {"configurable": here},
        "parent_config": parent and {"configurable": parent},
        "checkpoint": here,
        "parent_checkpoint": parent,
    }

"""From what a graph streams to the events of the thread protocol.

An event's `seq` is the time in microseconds, made to rise. So it orders the events of all of a thread's runs, on
any machine and across restarts, with no counter to store. A run's end is told by its reader, once it is stored.
"""

from __future__ import annotations

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

from rotonda.constants import INTERRUPT
from rotonda.server._runs.content_blocks import Json, StreamedMessage

MODE = "protocol"  # the stream mode of such a run, and the name of its events
PAUSED = "protocol-paused"  # tells the reader how the run is going to end
CLOSED = "closed"  # as a mode: the ids of pauses that ended while other branches ran
GRAPH_MODES = ("values", "updates", "messages", "tools", "custom", "checkpoints", "tasks")

ROOM_FOR_THE_END = 1000  # numbers that a reader may use after the time of a run's end

Namespace = tuple[str, ...]


def seq_at(seconds: float) -> int:
    return int(seconds * 1e6)


def seq_after_end(ended_at: float) -> int:
    return seq_at(ended_at) + ROOM_FOR_THE_END


def envelope(id: str, seq: int, method: str, namespace: Sequence[str], data: Any, **more: Any) -> Json:
    params = {"namespace": namespace, "timestamp": seq // 1000, "data": data, **more}
    return {"type": "event", "event_id": id, "seq": seq, "method": method, "params": params}


def question(pause: Any) -> Json:
    return {"interrupt_id": pause.id, "payload": pause.value}


@dataclass
class _Message:
    stream: StreamedMessage
    task: str
    unsent: list[Json] = field(default_factory=list)
    is_over: bool = False


class ThreadEvents:
    """Listens to one attempt of a run."""

    modes = GRAPH_MODES

    def __init__(self, emit: Callable[[str, Any], None], name: str, after: int) -> None:
        """`name` is unique to the attempt, and `after` a number that no earlier event is past."""
        self._emit = emit
        self._name = name
        self._seq = after
        # Held back, since clients want its checkpoint first.
        self._values: tuple[Namespace, Any] | None = None
        self._waiting: set[str] = set()  # the ids of pauses
        self._is_at_breakpoint = False
        self._tool_calls: dict[str, str] = {}  # by the id of the task that makes it
        self._subgraphs: dict[Namespace, str] = {}  # the names of those under way
        # Clients read a message's id only at its start, so those of one node take turns.
        self._messages: dict[tuple[Namespace, str], dict[str, _Message]] = {}

    def begin(self, graph_id: str, answered: Sequence[str]) -> None:
        self._send("lifecycle", (), {"event": "running", "graph_name": graph_id})
        if answered:
            self._send("input.answered", (), {"interrupt_ids": answered})

    def take(self, namespace: Sequence[str], mode: str, data: Any) -> None:
        namespace = tuple(namespace)
        if mode == "checkpoints":
            self._checkpoint(namespace, data)
        self._flush()
        if mode == "values":
            self._values = namespace, _without_pauses(data)
        elif mode == "updates":
            self._updates(namespace, data)
        elif mode == "messages":
            self._message(namespace, *data)
        elif mode == "tasks":
            self._task(namespace, data)
        elif mode == CLOSED:
            self._waiting.difference_update(data)
            self._send("input.answered", (), {"interrupt_ids": data})
        elif mode == "tools":
            self._send("tools", namespace, data)
        elif mode == "custom":
            is_named = isinstance(data, dict) and data.keys() == {"name", "payload"}
            self._send("custom", namespace, data if is_named else {"payload": data})

    def _flush(self) -> None:
        if self._values:
            self._send("values", *self._values)
            self._values = None

    def end(self, status: str) -> None:
        """`status` is for the subgraphs that are still under way."""
        self._flush()
        self._end_messages(lambda message: True)
        self._end_subgraphs([*self._subgraphs], status)
        if self._waiting or self._is_at_breakpoint:
            self._emit(PAUSED, None)

    def _send(self, method: str, namespace: Namespace, data: Any, **more: Any) -> None:
        self._seq = max(self._seq + 1, seq_at(time.time()))
        self._emit(MODE, envelope(f"{self._name}:{self._seq}", self._seq, method, namespace, data, **more))

    def _checkpoint(self, namespace: Namespace, data: Json) -> None:
        shown = {name: data["metadata"][name] for name in ("step", "source")}
        for name, config in (("id", data["config"]), ("parent_id", data["parent_config"])):
            if config:
                shown[name] = config["configurable"]["checkpoint_id"]
        self._send("checkpoints", namespace, shown)

    def _updates(self, namespace: Namespace, data: Json) -> None:
        for node, values in data.items():
            if node == INTERRUPT:
                self._is_at_breakpoint |= not values
                for pause in values:
                    if not (pause.id in self._waiting or pause.is_timer):
                        self._send("input.requested", namespace, question(pause))
                    self._waiting.add(pause.id)
            elif node != "__metadata__":
                for each in values if isinstance(values, list) else [values or {}]:
                    self._send("updates", namespace, {"node": node, "values": each})

    def _task(self, namespace: Namespace, data: Json) -> None:
        if "input" in data:
            self._begin_subgraph(namespace, data.get("metadata", {}))
            if call_id := _tool_call_in(data["input"]):
                self._tool_calls[data["id"]] = call_id
        else:
            self._tool_calls.pop(data["id"], None)
            own, depth = f"{data['name']}:{data['id']}", len(namespace)
            self._end_messages(lambda message: own in message.task)
            status = "failed" if data["error"] else "interrupted" if data["interrupts"] else "completed"
            self._end_subgraphs([each for each in self._subgraphs if own in each[depth:]], status)
        self._send("tasks", namespace, data)

    def _begin_subgraph(self, namespace: Namespace, metadata: Json) -> None:
        if namespace and namespace not in self._subgraphs:
            node, _, task_id = next(
                (part for part in reversed(namespace) if ":" in part), namespace[-1]
            ).partition(":")
            data: Json = {"event": "started", "graph_name": node, "trigger_call_id": task_id}
            if call_id := self._tool_calls.get(task_id):
                data["graph_name"] = metadata.get("lc_agent_name", node)
                data["cause"] = {"type": "toolCall", "tool_call_id": call_id}
            self._subgraphs[namespace] = data["graph_name"]
            self._send("lifecycle", namespace, data)

    def _end_subgraphs(self, namespaces: list[Namespace], status: str) -> None:
        for namespace in reversed(namespaces):
            self._send(
                "lifecycle", namespace, {"event": status, "graph_name": self._subgraphs.pop(namespace)}
            )

    def _message(self, namespace: Namespace, message: Any, metadata: Json) -> None:
        if message.type not in ("ai", "AIMessageChunk"):  # the others come with the values
            return
        lane = namespace, metadata.get("langgraph_node", "")
        waiting = self._messages.setdefault(lane, {})
        if (known := waiting.get(message.id)) is None:
            stream = StreamedMessage(message.id)
            task = metadata.get("langgraph_checkpoint_ns", "")
            known = waiting[message.id] = _Message(stream, task, [stream.start()])
        known.unsent += known.stream.add(message)
        known.is_over = message.type == "ai" or message.chunk_position == "last"
        self._send_messages(lane)

    def _end_messages(self, is_over: Callable[[_Message], bool]) -> None:
        for lane, waiting in [*self._messages.items()]:
            for message in waiting.values():
                message.is_over |= is_over(message)
            self._send_messages(lane)

    def _send_messages(self, lane: tuple[Namespace, str]) -> None:
        waiting = self._messages[lane]
        while waiting:
            id, message = next(iter(waiting.items()))
            for event in (*message.unsent, *(message.stream.finish() if message.is_over else ())):
                self._send("messages", lane[0], event, node=lane[1], message_id=id, task=message.task)
            message.unsent.clear()
            if not message.is_over:
                return
            del waiting[id]
        del self._messages[lane]


def _without_pauses(values: Any) -> Any:
    if isinstance(values, dict) and INTERRUPT in values:
        return {key: value for key, value in values.items() if key != INTERRUPT}
    return values


def _tool_call_in(input: Any) -> str | None:
    """Agents send each tool call to a task of its own: in a list, or with the state."""
    call = input[0] if isinstance(input, list) and len(input) == 1 else input
    call = call.get("tool_call", call) if isinstance(call, dict) else None
    return call.get("id") if isinstance(call, dict) and call.get("type") == "tool_call" else None

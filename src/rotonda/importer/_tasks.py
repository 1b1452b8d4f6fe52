"""A checkpoint's pending writes as the records of its tasks."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from rotonda._blobs import error_from
from rotonda._records import UNNAMED, TaskRecord, Write, interrupt_id
from rotonda.checkpoint._face import kind_by_slot
from rotonda.constants import START
from rotonda.importer._channels import is_state, targets_in
from rotonda.importer._source import WriteRow
from rotonda.types import Interrupt, Send

_CALLER = "00000000-0000-0000-0000-000000000000"  # the task id of what a Command wrote
_HANDLER = "|error"


@dataclass
class Written:
    """What one task has written, over all of its attempts."""

    id: str
    slot: str | None = None  # None if its rows do not say
    has_path: bool = False
    writes: list[Write] = field(default_factory=list)  # its result, with the hidden channels
    error: str | None = None
    pauses: list[Interrupt] = field(default_factory=list)
    answers: list[Any] = field(default_factory=list)
    # A pause and an error both stay when a later attempt ends otherwise.
    paused_at: int = -1
    failed_at: int = -2


def by_task(rows: Iterable[WriteRow]) -> list[Written]:
    tasks: dict[str, Written] = {}
    for row in rows:
        task = tasks.setdefault(row.task_id, Written(row.task_id))
        task.slot = task.slot or (":command0" if row.task_id == _CALLER else slot_at(row.path))
        task.has_path |= bool(row.path) or row.task_id == _CALLER
        if row.channel == "__interrupt__":
            task.pauses = [*map(_pause, row.value if type(row.value) is list else [row.value])]
            task.paused_at = row.moment
        elif row.channel == "__resume__":
            # The caller's own copy of an answer stays after it was used, so it proves nothing.
            task.answers = [] if row.task_id == _CALLER else list.copy(row.value)
        elif row.channel == "__error__":
            task.error, task.failed_at = str(row.value), row.moment
        elif row.channel != "__error_source_node__" and (not row.path or slot_at(row.path)):
            task.writes.append((row.channel, row.value))
    return [task for task in tasks.values() if task.id != _CALLER or task.writes]


def _pause(value: Any) -> Interrupt:
    if type(value) is not Interrupt or type(value.id) is not str:
        raise ValueError("a pause is not an Interrupt")
    return value


def slot_at(path: str) -> str | None:
    """None for writes that are no scheduled task's, such as those of `update_state`."""
    if found := re.fullmatch(r"~__pregel_push, (~.*), (\d{10}), 0{9}1", path, re.DOTALL):
        parent = slot_at(found[1])
        return parent and f"{parent}|{int(found[2])}"
    if found := re.fullmatch(r"(.*), node_error_handler(, 0{10})?", path, re.DOTALL):
        failed = slot_at(found[1])
        return failed and failed + _HANDLER
    if found := re.fullmatch(r"~__pregel_push, (\d{10})(, 0{10})?", path):
        return f":{int(found[1])}"
    return path.removeprefix("~__pregel_pull, ") if path.startswith("~__pregel_pull, ") else None


@dataclass
class Inside:
    """The ids of the pauses in a thread's subgraphs, which the tasks around them list too."""

    asked: set[str] = field(default_factory=set)
    answered: set[str] = field(default_factory=set)


class Tasks:
    """The records of one step, and the ids that let the engine go on with them."""

    def __init__(self, written: Iterable[Written], nodes: Mapping[str, str], inside: Inside) -> None:
        """`nodes` names the node of each scheduled slot."""
        self.nodes = nodes
        self.ids: dict[str, str] = {}
        self.pause_ids: dict[str, str] = {}
        self.questions: dict[str, str] = {}  # by slot, the id of the task's own open question
        self.answered: set[str] = set()
        self.records: dict[str, TaskRecord] = {}
        by_slot = {
            task.slot: task
            for task in written
            if task.slot and (task.id == _CALLER or task.slot.partition("|")[0] in nodes)
        }
        self._inside = inside
        self._asked: set[str] = set()
        # Children first, since a parent lists their pauses. A handler then comes before the task it replaces.
        for slot in sorted(by_slot, key=lambda slot: -slot.count("|")):
            self._follow_pauses(slot, by_slot[slot])
            self._add(slot, by_slot[slot])

    def _follow_pauses(self, slot: str, task: Written) -> None:
        own = [p.id for p in task.pauses if p.id not in self._asked and p.id not in self._inside.asked]
        self._asked.update(own)
        if task.writes or (task.answers and task.failed_at >= task.paused_at):
            self.answered.update(own)
        elif own:
            self.questions[slot] = self.pause_ids[interrupt_id(task.id, len(task.answers))] = own[0]

    def _add(self, slot: str, task: Written) -> None:
        if task.id != _CALLER:
            self.ids[slot] = task.id
        error = None if task.error is None else error_from(task.error)
        if handler := self.records.get(slot):
            handler.error = error
            return
        node = START if task.id == _CALLER else self.nodes.get(slot, UNNAMED)
        record = TaskRecord(slot.removesuffix(_HANDLER), node, error=error, attempts=1)
        record.kind = kind_by_slot(record.slot)
        record.answers = {interrupt_id(task.id, n): answer for n, answer in enumerate(task.answers)} or None
        record.pauses = [
            pause
            for pause in task.pauses
            if task.writes or not (pause.id in self.answered or pause.id in self._inside.answered)
        ]
        if task.writes:
            record.writes = [write for write in task.writes if is_state(write[0])]
            record.goto = targets_in(task.writes)
            # Writes beside an error may be those of a node whose router raised, so they are routed again.
            is_routed = error is None or slot not in self.nodes
            record.done = is_routed or any(isinstance(target, Send) for target in record.goto)
        self.records[record.slot] = record


def tool_calls_in(input: Any) -> int:
    """How many calls a tool node would make, if it were given this input."""
    if type(input) is dict:
        return 1 if "tool_call" in input else max(map(_calls_of_last_request, input.values()), default=0)
    if type(input) is list and all(type(item) is dict and item.get("type") == "tool_call" for item in input):
        return len(input)
    return _calls_of_last_request(input)


def _calls_of_last_request(messages: Any) -> int:
    for message in reversed(messages) if type(messages) is list else ():
        fields = getattr(message, "fields", None) or getattr(message, "__dict__", None)
        if type(fields) is dict and fields.get("type") == "ai":
            return len(fields.get("tool_calls") or ())
    return 0

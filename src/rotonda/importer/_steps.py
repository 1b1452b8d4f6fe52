"""One namespace of a LangGraph thread as Rotonda's steps."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._blobs import CannotCarry
from rotonda._codec import encode
from rotonda._records import Step, Target, TaskRecord, interrupt_id, send_slot, task_id
from rotonda._secrets import storable_metadata
from rotonda.constants import START
from rotonda.engine.transition import with_more
from rotonda.importer._channels import (
    Schedule,
    entry_in,
    is_state,
    last_nodes,
    schedule_in,
    shared,
    targets_in,
)
from rotonda.importer._deltas import Deltas
from rotonda.importer._source import Checkpoint
from rotonda.importer._tasks import Tasks, Written, by_task, tool_calls_in
from rotonda.types import Send

if TYPE_CHECKING:
    from rotonda.importer._thread import SourceThread

_GO_ON = "Resume it in LangGraph past this step, and import again."


class Call(NamedTuple):
    """A task that ran a subgraph, as the subgraph's namespace and first checkpoint show it."""

    node: str
    task_id: str
    input: bytes  # encoded


class Read(NamedTuple):
    """A checkpoint without its hidden channels."""

    checkpoint: Checkpoint
    state: dict[str, Any]
    schedule: Schedule
    inputs: dict[str, Any]  # what each scheduled slot is given
    tasks: Tasks

    def task_id(self, slot: str) -> str:
        return self.tasks.ids.get(slot) or task_id(self.checkpoint.id, slot)


class Steps:
    def __init__(self, thread: SourceThread, namespace: str) -> None:
        self._thread = thread
        self._namespace = namespace
        self._ids = thread.outline[namespace]
        self._deltas = Deltas(lambda key: thread.plan_with(key, namespace), self._load)
        self._entry = self._find_entry(self._load(self._ids[-1]))

    def __iter__(self) -> Iterator[tuple[Step, Tasks]]:
        """Oldest first, each with the tasks that were started from it."""
        last: Read | None = None
        caller = None
        for checkpoint in map(self._load, self._ids):
            delta_values = self._deltas.values_at(checkpoint)
            if (source := checkpoint.metadata.source) is None:
                continue
            read = self.read(checkpoint, delta_values)
            parent = self._parent_of(checkpoint, last)
            if parent and self._namespace and source == "update":
                self._ask_again(read, parent)
            if checkpoint.id == self._ids[-1]:
                self._note_tool_calls(read)
            caller = self._thread.caller_of(self._namespace, checkpoint) or caller
            marks: Any = {
                "task_ids": read.tasks.ids,
                "pause_ids": read.tasks.pause_ids,
                "caller": caller,
                "by_position": True,
            }
            step = Step(
                id=checkpoint.id,
                parent_id=parent.checkpoint.id if parent else None,
                number=checkpoint.metadata.step,
                source=source,
                created=checkpoint.created,
                values=read.state,
                next=read.schedule.next,
                joins=read.schedule.joins,
                deferred=read.schedule.deferred,
                ran=_ran(read, parent) if source == "loop" else (),
                metadata=storable_metadata({"metadata": checkpoint.all_metadata}),
                parents=checkpoint.metadata.parents,
                marks={name: mark for name, mark in marks.items() if mark},  # type: ignore[arg-type]
            )
            yield step, read.tasks
            last = read

    def read(self, checkpoint: Checkpoint, delta_values: dict[str, Any] | None = None) -> Read:
        stored = checkpoint.body.channel_values
        state = {key: value for key, value in stored.items() if is_state(key)} | (delta_values or {})
        schedule, written = schedule_in(checkpoint.body, state), by_task(checkpoint.writes)
        if START in stored:
            schedule = schedule._replace(next=[self._input(checkpoint, written), *schedule.next])
        commanded = targets_in(write for task in written if task.slot == ":command0" for write in task.writes)
        nodes, inputs = {}, {}
        for index, target in enumerate(with_more(schedule.next, commanded)):
            name = target if isinstance(target, str) else target.node
            slot = name if isinstance(target, str) or name == self._entry else send_slot(index)
            nodes[slot], inputs[slot] = name, state if isinstance(target, str) else target.arg
        self._place_calls(checkpoint, written, nodes, inputs)
        self._place_pathless(checkpoint, written, nodes)
        return Read(checkpoint, state, schedule, inputs, Tasks(written, nodes, self._thread.inside))

    def _load(self, checkpoint_id: str) -> Checkpoint:
        if checkpoint_id not in self._thread.ids:
            raise CannotCarry(
                f"A DeltaChannel key needs checkpoint {checkpoint_id}, which is gone. Restore it from a backup."
            )
        return self._thread.load(self._namespace, checkpoint_id)

    def _parent_of(self, checkpoint: Checkpoint, last: Read | None) -> Read | None:
        """None also if the parent was deleted, or is only a placeholder."""
        if last and last.checkpoint.id == checkpoint.parent_id:
            return last
        if checkpoint.parent_id is None or checkpoint.parent_id not in self._thread.ids:
            return None
        if checkpoint.parent_id >= checkpoint.id:
            raise ValueError("a checkpoint is older than its parent")
        parent = self._load(checkpoint.parent_id)
        return self.read(parent) if parent.metadata.source else None

    def _find_entry(self, newest: Checkpoint) -> str:
        if entry := entry_in(newest.body):
            return entry
        if START not in newest.body.channel_values:  # it began with update_state
            return START
        for task in by_task(newest.writes):
            if task.slot and not task.slot.startswith(":"):
                return task.slot.partition("|")[0]
        if calls := self._thread.calls.get(newest.id):
            return calls[0].node
        if plan := self._thread.plan_at(self._namespace):
            return plan.entry
        raise CannotCarry(
            "It stops at its first input, and no row says which node takes that. Give the graph (--graph)."
        )

    def _input(self, checkpoint: Checkpoint, written: list[Written]) -> Target:
        """A graph's input is stored as its writes. Without the schema, only its task can say what they are."""
        given = checkpoint.body.channel_values[START]
        if self._entry != START:
            return Send(self._entry, given)
        if task := next((task for task in written if task.slot == START and task.writes), None):
            return Send(START, [write for write in task.writes if is_state(write[0])])
        if type(given) is dict:
            plan = self._thread.plan_at(self._namespace)
            writes = [write for write in given.items() if type(write[0]) is str]
            return Send(START, plan.parse_input(given)[0] if plan else writes)
        if checkpoint.id == self._ids[-1]:
            raise CannotCarry(f"It stops at an input that is not a dict and was never applied. {_GO_ON}")
        return Send(START, [])

    def _place_calls(
        self, checkpoint: Checkpoint, written: list[Written], nodes: dict[str, str], inputs: dict[str, Any]
    ) -> None:
        """A task that stopped inside a subgraph may have no rows, and its id is needed to find the subgraph."""
        tasks = {task.id: task for task in written}
        taken = {task.slot for task in written}
        for call in self._thread.calls.get(checkpoint.id, ()):
            if call.task_id in tasks and tasks[call.task_id].slot:
                continue
            free = [slot for slot, node in nodes.items() if node == call.node and slot not in taken]
            if len(free) > 1:
                free = [slot for slot in free if encode(inputs[slot]) == call.input]
            if free:
                if call.task_id not in tasks:
                    written.append(tasks.setdefault(call.task_id, Written(call.task_id)))
                tasks[call.task_id].slot = free[0]
                taken.add(free[0])
            elif checkpoint.id == self._ids[-1]:
                raise CannotCarry(
                    f"It stops inside a subgraph of {call.node!r}, and no row says in which task. {_GO_ON}"
                )

    def _place_pathless(self, checkpoint: Checkpoint, written: list[Written], nodes: dict[str, str]) -> None:
        """Older savers do not store which task wrote a row. That is plain only in a step with one task."""
        unplaced = [task for task in written if not task.has_path and not task.slot]
        free = nodes.keys() - {task.slot for task in written}
        if len(unplaced) == len(free) == 1 and "__return__" not in dict(unplaced[0].writes):
            unplaced[0].slot = free.pop()
        elif unplaced and nodes and checkpoint.id == self._ids[-1]:
            raise CannotCarry(
                f"It stops in a step with several tasks, and its saver did not store which wrote what. {_GO_ON}"
            )

    def _ask_again(self, read: Read, parent: Read) -> None:
        """After an update in a subgraph, the graph around it still lists the pause under its old id."""
        for slot, pause_id in parent.tasks.questions.items():
            if slot in read.tasks.nodes and slot not in read.tasks.records:
                read.tasks.questions[slot] = pause_id
                read.tasks.pause_ids[interrupt_id(read.task_id(slot), 0)] = pause_id

    def _note_tool_calls(self, read: Read) -> None:
        for slot, name in read.tasks.nodes.items():
            record = read.tasks.records.get(slot)
            if record and record.waiting and (calls := tool_calls_in(read.inputs[slot])) > 1:
                self._thread.note = (
                    f"It waits in {name!r} with {calls} tool calls, and LangGraph does not store which one "
                    "asked. If that is a ToolNode, resume with None first: each call then asks for itself."
                )


def _ran(read: Read, parent: Read | None) -> list[TaskRecord]:
    """The tasks that led to a "loop" checkpoint. Of some, all that is known is that they ran."""
    if parent is None or parent.checkpoint.metadata.step + 1 != read.checkpoint.metadata.step:
        return [TaskRecord(name, name, (), done=True) for name in last_nodes(read.checkpoint.body)]
    nodes = parent.tasks.nodes
    known = {slot: TaskRecord(slot, name, (), done=True) for slot, name in nodes.items()}
    for slot, record in parent.tasks.records.items():
        writes = [(key, shared(key, value, read.state)) for key, value in record.writes or ()]
        known[slot] = replace(record, writes=writes, done=record.done or slot in nodes)
    order = {slot: (slot != name, place) for place, (slot, name) in enumerate(nodes.items())}
    return sorted(known.values(), key=lambda record: order.get(record.slot, (2, 0)))

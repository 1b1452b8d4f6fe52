"""The checkpoints that one `update_state` call is making, and what all kinds of edit share."""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any

from rotonda._base.likeness import Settled, likeness
from rotonda._records import Marks, Step, Target, TaskRecord
from rotonda.constants import START
from rotonda.engine._recorder import Recorder
from rotonda.engine.continuing import carry
from rotonda.engine.drivers import Job
from rotonda.engine.perform import perform
from rotonda.engine.plan import NodePlan
from rotonda.engine.run import Run
from rotonda.engine.standing import edited, finished, mark_replies
from rotonda.engine.task import Task
from rotonda.engine.transition import (
    Due,
    Position,
    due,
    in_write_order,
    standing_writes,
)
from rotonda.errors import GraphInterrupt
from rotonda.types import Send


class Draft:
    def __init__(self, run: Run, recorder: Recorder, is_head: bool) -> None:
        self.run = run
        self.plan = run.plan
        self.recorder = recorder
        self.made: dict[str, Step] = {}  # the checkpoints of this call, which are not stored yet
        self._left: dict[str, Mapping[str, TaskRecord]] = {}  # the records of those that it has moved on from
        self.is_head = is_head
        if not is_head:  # a fork is new work
            run.records, run.calls, run.at = {}, {}, replace(run.at, edited=None)

    def origin(self) -> Job[Step | None]:
        """The checkpoint whose tasks scheduled the current step, if they ran and it is still stored."""
        step = self.run.step
        while step and step.source != "input":
            if step.ran and step.source != "fork" and "amends" not in step.marks:
                return step
            if not step.next and step.source == "update" and "amends" not in step.marks:
                return None
            step = yield from self.read(
                step.marks.get("amends") or step.marks.get("copy_of") or step.parent_id
            )
        return None

    def read(self, checkpoint: str | None) -> Job[Step | None]:
        if checkpoint is None or checkpoint in self.made:
            return self.made.get(checkpoint or "")
        saved = yield from self.recorder.peek(self.run.namespace, checkpoint)
        return saved.step if saved else None

    def _records_at(self, step: Step) -> Job[Mapping[str, TaskRecord]]:
        """Unlike those in the next checkpoint's `ran`, they have the arguments of their Sends."""
        if step.id in self._left:
            return self._left[step.id]
        saved = yield from self.recorder.peek(self.run.namespace, step.id)
        return saved.tasks if saved else {}

    def finished_earlier(self, origin: Step) -> Job[list[Due]]:
        """The finished tasks that earlier edits of this step routed away from. Their writes are in the state."""
        run, found = self.run, list[Due]()
        known, step = {(record.node, record.started) for record in run.records.values()}, run.step
        while self.is_head and step and step.marks.get("amends") == origin.id:
            dropped = {record.slot for record in step.ran if record.kind == "edit"}
            step = yield from self.read(step.parent_id)
            if not (step and dropped):
                continue
            records = yield from self._records_at(step)
            for task in due(self.plan, step.next):
                record = records.get(task.slot) if task.slot in dropped else None
                if record and (record.node, record.started) not in known:
                    known.add((record.node, record.started))
                    run.remember([replace(record, slot=(slot := f":earlier{len(found)}"), writes=[])])
                    found.append(task._replace(slot=slot))
        return found

    def stand_in(self, node: NodePlan, slot: str, values: Any) -> Task:
        """Only the node's routers run, so its policies do not apply."""
        task = Task(
            self.run, replace(node, retry=(), cache=None, handler=None), slot, Send(node.name, values)
        )
        task.kind, task.started = "update", time.time()
        return task

    def given(self, node: NodePlan, values: Any, position: int) -> Task:
        task = self.stand_in(node, f":update{position}", values)
        task.result, task.outcome = values, "done"
        task.writes, task.goto = (
            self.plan.parse_input(values) if node.name == START else node.parse(values, node)
        )
        if self.plan.guard:
            self.plan.guard.inspect_edit(self.run, values, task.writes, "The update")
        mark_replies(self.run, task.writes)
        return task

    def route(self, task: Task, at: Position) -> Job[None]:
        run = self.run
        before, run.at, task.values = run.at, at, at.values
        yield from perform(task)
        run.at = before
        if task.failure is not None:
            raise task.failure
        if task.paused:
            raise GraphInterrupt(task.pauses)

    def apply(self, given: Sequence[Task], is_step: bool = False) -> Position:
        run = self.run
        run.at, changed = edited(self.plan, run.at, run.records, given, is_step)
        if self.plan.validate:
            self.plan.validate(run.at.values, given)
        run.remember(changed)
        return run.at

    def finished(self) -> list[Task]:
        run, tasks = self.run, []
        for slot, name, send, index in in_write_order(due(self.plan, run.at.next)):
            if slot in run.records and run.records[slot].done and name in self.plan.nodes:
                tasks.append(Task(run, self.plan.nodes[name], slot, send, index))
                tasks[-1].restore(run.records[slot])
                tasks[-1].goto = [
                    to for to in tasks[-1].goto if isinstance(to, str) or to.node in self.plan.nodes
                ]
        return tasks

    def move(
        self,
        at: Position,
        given: Sequence[Task],
        followed: Sequence[Task],
        marks: Marks,
        commanded: Sequence[Target] = (),
        anew: Collection[str] = (),
        earlier: Sequence[Due] = (),
    ) -> None:
        """Make the checkpoint. A task that is still scheduled keeps its work, unless its node is to run `anew`."""
        run, plan = self.run, self.plan
        if run.step:
            self._left[run.step.id] = run.records
        gone = {task.slot for task in followed}
        before = [
            task
            for task in due(plan, run.at.next)
            if self.is_head and task.slot not in gone and task.node not in anew
        ]
        scheduled, moves = matched([*before, *earlier], due(plan, at.next), Settled(at.values))
        dropped = [record for record in finished(plan, run.at, run.records) if record.slot not in moves]
        values = (
            plan.keys.apply(at.values, [*map(standing_writes, dropped)], is_step=False)
            if dropped
            else at.values
        )
        is_pending = any(
            (run.records[old].notes or {}).get("overruled") for old in moves if old in run.records
        )
        if at.edited is not None and not is_pending:
            values = plan.keys.replaced(values, at.edited)
        at = replace(at, values=values, next=scheduled, edited=at.edited if is_pending else None)
        # -1 is for input, so a thread that starts with an update starts at 0.
        run.number = max(run.number, -1)
        led = {task.slot for task in followed}
        ran = [record if record.slot in led else replace(record, kind="edit") for record in dropped]
        ran += [task.record() for task in given]
        if not moves:
            run.move_to("update", at, ran, marks)
            return
        writes = [write for task in given for write in task.writes or ()]
        slot = f":command{len(run.records)}"
        run.remember([TaskRecord(slot, START, writes, commanded, True, kind="command")])
        carry(run, "update", at, moves, ran, marks)


def matched(
    before: Sequence[Due], after: Sequence[Due], settled: Settled
) -> tuple[list[Target], dict[str, str]]:
    """What runs next, and the new slot of each task that was scheduled already. A Send is known by its argument."""
    if not before:
        return [task.send or task.node for task in after], {}

    def identity(task: Due) -> tuple[str, str]:
        return task.node, likeness(_work_in(task.send.arg), settled).loose if task.send else ""

    old: dict[tuple[str, str], deque[Due]] = {}
    for task in before:
        old.setdefault(identity(task), deque()).append(task)
    scheduled: list[Target] = []
    moves = {}
    for task in after:
        was = old[identity(task)].popleft() if old.get(identity(task)) else None
        if was:
            moves[was.slot] = task.slot
        keeps_argument = was and task.send and _work_in(task.send.arg) is task.send.arg
        scheduled.append((was.send if was and keeps_argument else task.send) or task.node)
    return scheduled, moves


def _work_in(argument: Any) -> Any:
    """Agents send the whole state along with each tool call."""
    is_tool_call = isinstance(argument, Mapping) and "tool_call" in argument and "state" in argument
    return argument["tool_call"] if is_tool_call else argument

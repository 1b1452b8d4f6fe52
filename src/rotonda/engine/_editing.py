"""`update_state`: adding checkpoints by hand."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._records import Saved, Step, TaskRecord, ThreadChange
from rotonda.constants import END, START
from rotonda.engine import _answers, _payloads
from rotonda.engine._attach import attach
from rotonda.engine._deadlines import wake_time
from rotonda.engine._guards import check_given
from rotonda.engine._jobs import Job
from rotonda.engine._loops import diverted
from rotonda.engine._perform import perform
from rotonda.engine._recorder import Recorder
from rotonda.engine._run import Run
from rotonda.engine._schedule import Schedule, advance, consume, path_of, slots, with_more
from rotonda.engine._snapshots import Place
from rotonda.engine._standing import stand_at
from rotonda.engine._task import Task
from rotonda.errors import GraphInterrupt, InvalidUpdateError, UnknownNodeError
from rotonda.types import Send, StateUpdate


def edit(run: Run, place: Place, supersteps: Sequence[Sequence[StateUpdate]]) -> Job[dict[str, Any]]:
    """Add one checkpoint for each superstep, all or none of them. Returns the config of the last."""
    if not supersteps or not all(supersteps):
        raise ValueError(
            f"No {'updates' if supersteps else 'supersteps'} provided: there is nothing to apply."
        )
    run.saver, run.namespace = place.saver, place.namespace
    try:
        recorder = yield from attach(run)
        saved = yield from recorder.load(place.checkpoint_id)
        if place.checkpoint_id and saved is None:
            raise InvalidUpdateError(
                f"Thread {place.thread_id!r} has no checkpoint {place.checkpoint_id!r}. "
                "Take a config from get_state_history(), or leave checkpoint_id out to use the latest."
            )
        stand_at(run, saved)
        if saved:
            recorder.parents = run.parents = saved.step.parents
            recorder.marks.update((name, mark) for name, mark in saved.step.marks.items() if name == "caller")
        editor = _Editor(run, recorder, saved, is_latest=place.checkpoint_id is None)
        asking = {record.node for record in editor.on_the_clock()} or {*run.schedule.next_names}
        for updates in supersteps:
            yield from editor.superstep([StateUpdate(*update) for update in updates])
        recorder.opening = ThreadChange("done", graph=run.graph.name, version=recorder.marks.get("version"))
        if thread := recorder.hold.lease.thread:
            if not asking.isdisjoint(run.schedule.next_names):
                recorder.opening.wake_at = thread.wake_at  # so that a task that starts anew asks again
            if thread.status == "done" or place.checkpoint_id not in (None, thread.head):
                recorder.opening.input_digest = ""  # what follows is no part of the call before it
        pauses = [*_answers.waiting(run.records.values()).values()]
        yield from recorder.close("interrupted" if run.schedule.next else "done", pauses)
    finally:
        run.ended = True
        if run.recorder:
            yield from run.recorder.release()
    assert run.step is not None
    return _payloads.address(place.thread_id, run.namespace, run.step, run.step.id)


class _Editor:
    def __init__(self, run: Run, recorder: Recorder, saved: Saved | None, is_latest: bool) -> None:
        self._run = run
        self._recorder = recorder
        self._stored = run.step
        self._is_open = not (saved and saved.closed)
        self._is_latest = is_latest
        thread = recorder.hold.lease.thread
        is_head = run.namespace or not (saved and thread) or thread.head == saved.step.id
        self._overtaken = None if is_head else saved and saved.step.id  # a fork leaves its history alone

    def superstep(self, updates: list[StateUpdate]) -> Job[None]:
        special = next(
            (update for update in updates if update.as_node in (END, "__input__", "__copy__")), None
        )
        if special and len(updates) > 1:
            raise InvalidUpdateError(
                f"Cannot apply multiple updates in one superstep with as_node={special.as_node!r}."
            )
        if special is None:
            yield from self._as_nodes(updates)
        elif special.as_node == "__copy__":
            yield from self._copy(special.values)
        elif special.as_node == "__input__":
            self._as_input(special.values)
        elif special.values is None:
            self._commit([], self._finished())
        else:
            raise InvalidUpdateError("as_node=END drops the waiting tasks, and takes no values. Pass None.")
        self._is_open = True

    def _as_nodes(self, updates: list[StateUpdate]) -> Job[None]:
        run, tasks = self._run, []
        for position, (values, name, _) in enumerate(updates):
            if name is None and len(updates) > 1:
                raise InvalidUpdateError(
                    "as_node is required when applying multiple updates in one superstep."
                )
            node = run.plan.nodes.get(name := name or (yield from self._last_node()))
            if node is None:
                raise UnknownNodeError(
                    f"Node {name} does not exist.{did_you_mean(name, run.plan.nodes)} "
                    f"as_node can be {listed(run.plan.nodes)}."
                )
            # Only the node's routers run, so its policies do not apply.
            task = Task(
                run,
                replace(node, retry=(), cache=None, handler=None),
                f":update{position}",
                Send(name, values),
            )
            task.result = values
            task.writes, task.goto = (
                run.plan.parse_input(values) if name == START else node.parse(values, node)
            )
            check_given(run, task.writes, "The update")
            yield from perform(task)
            if task.failure is not None:
                raise task.failure
            if task.paused:
                raise GraphInterrupt(task.pauses)
            tasks.append(task)

        # A sibling that finished is not lost: it either runs again, on the new state, or is kept.
        replaced = {task.name for task in tasks} | set(advance(run.plan, run.schedule, tasks).next_names)
        kept = [task for task in self._finished() if self._is_latest and task.name not in replaced]
        self._stand_in(tasks, [update.task_id for update in updates])
        self._commit(tasks, kept, consumes=False)

    def _commit(self, given: list[Task], finished: list[Task], consumes: bool = True) -> None:
        run = self._run
        # -1 is for input, so a thread that starts with an update starts at 0.
        run.number = max(run.number, -1)
        values = (
            run.plan.keys.apply(run.values, finished, is_step=False) if finished and given else run.values
        )
        values = run.plan.keys.apply(values, given or finished)
        before = run.schedule
        if consumes:
            before = Schedule((), consume(run.plan, before.joins, self._scheduled().keys()), before.deferred)
        schedule = advance(run.plan, before, [*finished, *given])
        if not consumes:  # like a complete join, a deferred node whose turn has come keeps it
            past = {task.slot for task in finished}.union(schedule.deferred)
            due = [name for name in self._scheduled() if name in run.plan.nodes and name not in past]
            due = [name for name in due if run.plan.nodes[name].defer]
            schedule = schedule.running(with_more(schedule.next, due))
        schedule = diverted(run.plan, run.visits, schedule)
        # A question with a deadline stays open. A subgraph has to start anew, to be given the update.
        untouched = {*schedule.next_names} - {task.name for task in given}
        timed = {r.slot: r for r in self.on_the_clock() if r.slot in untouched}
        timed = {slot: record for slot, record in timed.items() if not run.graph._subgraph(slot)}
        ran = [task.record() for task in (*finished, *given)]
        run.move_to("update", values, schedule, ran, self._same_ids(schedule, timed))
        if timed and run.step:
            run.records = timed
            self._recorder.note(run.step, [*timed.values()])

    def on_the_clock(self) -> list[TaskRecord]:
        """The thread's tasks that wait for a deadline or a timer."""
        is_current = not (self._run.namespace or self._overtaken)
        return [record for record in self._run.records.values() if is_current and wake_time(record.waiting)]

    def _same_ids(self, schedule: Schedule, timed: Collection[str]) -> Mapping[str, Any] | None:
        """A task that is scheduled again keeps its id if its pause stays listed, as those of a subgraph do."""
        run, waiting = self._run, self._scheduled()
        if not ((run.namespace or timed) and run.step and self._is_open):
            return None
        again = [slot for slot, name, _ in slots(run.plan, schedule.next) if waiting.get(slot) == name]
        return {"task_ids": {slot: run.step.task_id(slot) for slot in timed or again}}

    def _stand_in(self, tasks: list[Task], ids: list[str | None]) -> None:
        """The history shows an update as the result of the waiting task that it took the place of."""
        run = self._run
        if not (run.step and self._is_open and run.step.id != self._overtaken):
            return
        waiting = {slot: name for slot, name in self._scheduled().items() if not self._is_done(slot)}
        for task, wanted in zip(tasks, ids, strict=True):
            candidates = [slot for slot, name in waiting.items() if name == task.name]
            if slot := next((slot for slot in candidates if wanted in (None, run.step.task_id(slot))), None):
                del waiting[slot]
                was = run.records.get(slot) or task.record()
                record = replace(task.record(), slot=slot, pauses=was.pauses, error=was.error)
                self._recorder.note(run.step, [record])

    def _as_input(self, values: Any) -> None:
        run = self._run
        if values is None:
            raise InvalidUpdateError("as_node='__input__' received no input. Pass it as the values.")
        payload = run.plan.parse_input(values)[0] if run.plan.entry == START else values
        others = [t for t in run.schedule.next if isinstance(t, str) or t.node != run.plan.entry]
        scheduled = with_more([Send(run.plan.entry, payload)], others)
        run.move_to("input", run.values, run.schedule.running(scheduled))

    def _copy(self, updates: Any) -> Job[None]:
        run = self._run
        if run.step is None:
            raise InvalidUpdateError(
                f"Cannot copy a non-existent checkpoint: thread {run.thread_id!r} has none."
            )
        marks = {"copy_of": run.step.id}
        run.step = replace(run.step, id=run.step.parent_id) if run.step.parent_id else None  # a sibling
        run.move_to("fork", run.values, run.schedule, marks=marks)
        self._is_open = True
        if isinstance(updates, list) and updates:
            yield from self._as_nodes([StateUpdate(*update) for update in updates])

    def _scheduled(self) -> dict[str, str]:
        return {slot: name for slot, name, _ in slots(self._run.plan, self._run.schedule.next)}

    def _is_done(self, slot: str) -> bool:
        return slot in self._run.records and self._run.records[slot].done

    def _finished(self) -> list[Task]:
        run, tasks = self._run, []
        for slot, name in sorted(self._scheduled().items(), key=lambda item: path_of(item[0])):
            if self._is_done(slot) and name in run.plan.nodes:
                tasks.append(Task(run, run.plan.nodes[name], slot, None))
                tasks[-1].restore(run.records[slot])
        return tasks

    def _last_node(self) -> Job[str]:
        """The last node that an edge led to. Updates and `Send`s since then do not count."""
        run, hold = self._run, self._recorder.hold
        step: Step | None = self._stored
        while step and run.plan.entry == START:
            names = [task.slot for task in step.ran if task.slot in run.plan.nodes and step.source == "loop"]
            if len(names) > 1:
                raise InvalidUpdateError(
                    f"Ambiguous update, specify as_node: {listed(names)} ran last, side by side, and the "
                    "update is routed as if one node had returned it."
                )
            if names:
                return names[0]
            earlier = step.marks.get("copy_of") or step.parent_id
            step = (yield from hold.call(partial(self._read, earlier))) if earlier else None
        return run.plan.entry

    def _read(self, checkpoint: str) -> Step | None:
        hold = self._recorder.hold
        found = hold.ledger.read(hold.thread_id, self._run.namespace, checkpoint_id=checkpoint, lenient=True)
        return next((saved.step for saved in found), None)

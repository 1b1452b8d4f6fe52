"""`update_state`: adding checkpoints by hand. An edit changes values, not work."""

from __future__ import annotations

import time
from collections import defaultdict, deque
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from rotonda._base.copies import equal
from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._base.likeness import Settled, likeness
from rotonda._records import Marks, Notes, Saved, Step, Target, TaskRecord, ThreadChange, send_slot
from rotonda.constants import END, START
from rotonda.engine import payloads
from rotonda.engine._recorder import Recorder, attach
from rotonda.engine.accounts import rechosen
from rotonda.engine.answers import waiting
from rotonda.engine.continuing import carry, same_slots
from rotonda.engine.drivers import Job
from rotonda.engine.eager.flow import Flow
from rotonda.engine.eager.lineage import Unit, Views
from rotonda.engine.eager.meeting import close_up
from rotonda.engine.opening import validate_input
from rotonda.engine.perform import perform
from rotonda.engine.plan import NodePlan
from rotonda.engine.run import Run
from rotonda.engine.snapshots import Place
from rotonda.engine.standing import edited, finished, shown, stand_at
from rotonda.engine.state import Values, Writes
from rotonda.engine.task import Task
from rotonda.engine.topology import reached_from
from rotonda.engine.transition import (
    Due,
    Position,
    advance,
    consume,
    due,
    in_write_order,
    standing_writes,
    still_waiting,
    with_more,
)
from rotonda.errors import GraphInterrupt, InvalidUpdateError, UnknownNodeError
from rotonda.types import Send, StateUpdate

VALUES_ONLY = (
    "__values__"  # as `as_node`: for a step that was cut off, which stays as it is, with no router asked
)


def edit(run: Run, place: Place, supersteps: Sequence[Sequence[StateUpdate]]) -> Job[dict[str, Any]]:
    """Add one checkpoint for each superstep, all or none of them. Returns the config of the last."""
    if not supersteps or not all(supersteps):
        raise ValueError(
            f"No {'updates' if supersteps else 'supersteps'} provided: there is nothing to apply."
        )
    run.namespace = place.namespace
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
            kept: Any = saved.step.marks
            run.mark({name: kept[name] for name in ("caller", "within", "delivered") if name in kept})  # type: ignore[arg-type]
        is_head = not saved or (saved.is_newest and not saved.closed)
        editor = _Editor(run, recorder, is_head)
        for updates in supersteps:
            yield from editor.superstep([StateUpdate(*update) for update in updates])
        recorder.opening = ThreadChange("done", graph=run.graph.stored_name, version=run.marks.get("version"))
        if (thread := recorder.lease.thread) and (thread.status == "done" or not is_head):
            recorder.opening.input_digest = ""  # what follows is no part of the call before it
        pauses = [*waiting(run.records.values()).values()]
        stays = thread and supersteps[-1][0][1:2] == (VALUES_ONLY,) and thread.status
        yield from recorder.close(stays or ("interrupted" if run.at.next else "done"), pauses)
    finally:
        run.ended = True
        if run.recorder:
            yield from run.recorder.release()
    assert run.step is not None
    return payloads.address(place.thread_id, run.namespace, run.step, run.step.id)


class _Editor:
    def __init__(self, run: Run, recorder: Recorder, is_head: bool) -> None:
        self._run = run
        self._plan = run.plan
        self._recorder = recorder
        self._made: dict[str, Step] = {}  # the checkpoints of this call, which are not stored yet
        self._is_head = is_head
        if not is_head:  # a fork is new work
            run.records, run.calls, run.at = {}, {}, replace(run.at, edited=None)

    def superstep(self, updates: list[StateUpdate]) -> Job[None]:
        special = next(
            (update for update in updates if update.as_node in (END, "__input__", "__copy__", VALUES_ONLY)),
            None,
        )
        if special and len(updates) > 1:
            raise InvalidUpdateError(
                f"Cannot apply multiple updates in one superstep with as_node={special.as_node!r}."
            )
        if special is None and len(updates) > 1 and not all(update.as_node for update in updates):
            raise InvalidUpdateError("as_node is required when applying multiple updates in one superstep.")
        run = self._run
        is_ahead = run.has_branches and finished(self._plan, run.at, run.records)
        coming = {None, *(unit.node for unit in run.flow().open.values())} if is_ahead else ()
        is_among = is_ahead and all(update.as_node in coming for update in updates)
        if is_ahead and not is_among and updates[0].as_node != "__copy__":
            close_up(run)
        if is_among:
            yield from self._among_branches(updates)
            if not run.flow().open:
                close_up(run)
        elif special is None:
            yield from self._as_nodes(updates) if updates[0].as_node else self._amend(updates[0].values)
        elif special.as_node == "__copy__":
            yield from self._copy(special.values)
        elif special.as_node == "__input__":
            self._as_input(special.values)
        elif special.as_node == VALUES_ONLY:
            yield from self._beside_waiting(special.values)
        elif special.values is None:
            self._drop_waiting()
        else:
            raise InvalidUpdateError("as_node=END drops the waiting tasks, and takes no values. Pass None.")
        if self._run.step:
            self._made[self._run.step.id] = self._run.step
        self._is_head = True

    # Without as_node: the last step's routers choose again

    def _amend(self, values: Any) -> Job[None]:
        run, plan = self._run, self._plan
        origin = (yield from self._origin()) if plan.entry == START else None
        if plan.subscribers:  # only a node says which keys the values are for
            yield from self._as_nodes([StateUpdate(values, _last_node(origin))])
            return
        is_past_input = not self._is_head and run.step and run.step.source == "input"
        if not origin and (plan.entry != START or not run.at.next or is_past_input):
            yield from self._as_nodes([StateUpdate(values, plan.entry)])
            return
        last = self._last_tasks(origin) if origin else []
        own = self._given(last[0].node if last else plan.nodes[START], values, 0)
        at = self._apply([own])
        commands = [
            to for record in run.records.values() if record.kind in ("edit", "command") for to in record.goto
        ]
        chosen, commands = own.goto, [*commands, *own.goto]
        if origin and last:
            views = yield from self._router_views(origin, last, at.values)
            for task, view in zip(last, views, strict=True):
                if task.node.routers:
                    task.result = values
                    yield from self._route(task, replace(at, values=view, edited=None))
            # Joins and deferred nodes have taken this step in already, and only what is due must stay so.
            waiting = [
                name
                for name in at.next
                if isinstance(name, str) and name in plan.nodes and plan.nodes[name].defer
            ]
            at = advance(plan, replace(at, deferred=[*at.deferred, *waiting]), last, at.values, is_step=False)
            at.edited = run.at.edited
            own.goto = [*(to for task in last for to in task.goto), *chosen]
            own.note(rechosen(last))
        marks: Marks = {"amends": origin.id} if origin else {}
        self._move(
            replace(at, next=with_more(at.next, commands if origin and last else chosen)),
            [own],
            [],
            marks,
            chosen,
        )

    def _origin(self) -> Job[Step | None]:
        """The checkpoint whose tasks scheduled the current step, if they ran and it is still stored."""
        step = self._run.step
        while step and step.source != "input":
            if step.ran and step.source != "fork" and "amends" not in step.marks:
                return step
            if not step.next and step.source == "update" and "amends" not in step.marks:
                return None
            step = yield from self._read(
                step.marks.get("amends") or step.marks.get("copy_of") or step.parent_id
            )
        return None

    def _read(self, checkpoint: str | None) -> Job[Step | None]:
        recorder = self._recorder
        if checkpoint is None or checkpoint in self._made:
            return self._made.get(checkpoint or "")
        found = partial(
            recorder.ledger.read, recorder.thread_id, self._run.namespace, checkpoint_id=checkpoint
        )
        saved: Saved | None = yield from recorder.call(lambda: next(found(lenient=True), None))
        return saved.step if saved else None

    def _last_tasks(self, origin: Step) -> list[Task]:
        """The tasks that led to `origin`, with what their Commands chose, and nothing left to write."""
        sends: dict[str, deque[Send]] = {}
        for target in origin.next:
            if isinstance(target, Send):
                sends.setdefault(target.node, deque()).append(target)
        versions, tasks = self._plan.versions, []
        renamed = (
            versions.current_name if versions and origin.marks.get("version") != versions.current else str
        )
        for record in origin.ran:
            if record.kind in ("node", "update") and (node := self._plan.nodes.get(renamed(record.node))):
                # A checkpoint keeps a Send's argument once, with what runs next.
                whole = [
                    to if isinstance(to, str) else sends[to.node].popleft() if sends.get(to.node) else None
                    for to in record.goto
                ]
                task = self._stand_in(node, "", None)
                task.writes, task.notes, task.goto = [], record.notes, record.goto
                if (record.notes or {}).get("escalated"):
                    task.leave_edges()
                goto = filter(None, whole[: len(task.commanded)])
                task.goto = [
                    renamed(to) if isinstance(to, str) else Send(renamed(to.node), to.arg, timeout=to.timeout)
                    for to in goto
                ]
                task.slot = f"{record.slot} "  # no join is waiting for it to run
                tasks.append(task)
        return tasks

    def _router_views(self, origin: Step, last: Sequence[Task], values: Values) -> Job[list[Values]]:
        """A router sees its own node's writes and no sibling's, and the keys that were edited since as they are now."""
        keys = self._plan.keys
        if len(last) > 1 and origin.source == "loop" and any(task.node.routers for task in last):
            whole, before = (yield from self._read(origin.id)), (yield from self._read(origin.parent_id))
            if (
                whole
                and before
                and before.number + 1 == origin.number
                and before.marks.get("version") == self._run.marks.get("version")
            ):
                now, base = keys.stored(values), keys.restore(before.values)
                theirs = {
                    key for record in whole.ran if record.kind == "node" for key, _ in record.writes or ()
                }
                same = {
                    key: value
                    for key, value in now.items()
                    if key not in theirs or not equal(value, whole.values.get(key))
                }
                records = {f"{record.slot} ": record for record in whole.ran}
                own = (
                    [Writes("", [w for w in records[task.slot].writes or () if w[0] not in same])]
                    for task in last
                )
                return [
                    keys.replaced(keys.apply(base, writes, trial=True, is_step=False), same) for writes in own
                ]
        return [values] * len(last)

    # With as_node: as if that node had returned the values

    def _as_nodes(self, updates: list[StateUpdate]) -> Job[None]:
        run, plan, given = self._run, self._plan, []
        for position, (values, name, _) in enumerate(updates):
            if name not in plan.nodes:
                raise UnknownNodeError(
                    f"Node {name} does not exist.{did_you_mean(name, plan.nodes)} as_node can be {listed(plan.nodes)}."
                )
            given.append(task := self._given(plan.nodes[name], values, position))
            yield from self._route(task, replace(run.at, edited=None))
        done = {record.slot for record in finished(plan, run.at, run.records)}
        left = [task for task in due(plan, run.at.next) if task.slot not in done]
        is_under_way = bool(run.calls) or any(r.kind == "node" and r.attempts for r in run.records.values())
        replaced = self._replace_waiting(given, [update.task_id for update in updates], left)
        errors = {slot: record.error for slot, record in run.records.items()}
        # A task whose writes clashed is what the update stands in for too.
        others = [
            t
            for t in left
            if t.slot not in replaced and not isinstance(errors.get(t.slot), InvalidUpdateError)
        ]
        # The step goes on with those, and then from all of them.
        if replaced and others and is_under_way and not plan.subscribers:
            at = self._apply(given)
            run.remember([replace(record, writes=[]) for record in replaced.values()])
            origin = yield from self._origin()
            self._move(at, given, [], {"amends": origin.id} if origin else {})
            return
        at, names = self._apply(given, is_step=True), {task.name for task in given}
        if run.is_eager:  # a node that was due stays reached only if the run may still come that way
            passed = {*at.next_names} - reached_from(plan, names)
            at = replace(at, deferred=still_waiting(plan, at, names | passed))
        again = {*advance(plan, at, given, at.values, is_step=False).next_names}
        # A sibling that finished is not lost: it is either still scheduled, or what follows it is.
        followed = [task for task in self._finished() if task.name not in again]
        after = advance(plan, at, [*followed, *given], at.values, is_step=False)
        # Like a complete join, a deferred node whose turn has come keeps it.
        past = {task.slot for task in followed}.union(after.deferred)
        waiting = [
            t.node for t in due(plan, at.next) if not t.send and t.slot not in past and t.node in plan.nodes
        ]
        # So does a subscriber that has yet to see a change.
        waiting = [
            name for name in waiting if plan.nodes[name].defer or (plan.subscribers and name not in names)
        ]
        self._move(
            replace(after, next=with_more(after.next, waiting), edited=at.edited),
            given,
            followed,
            {},
            anew=names,
        )

    def _replace_waiting(
        self, given: list[Task], ids: list[str | None], left: list[Due]
    ) -> dict[str, TaskRecord]:
        """The history shows an update as the result of the waiting task that it took the place of."""
        run, replaced = self._run, dict[str, TaskRecord]()
        if not (run.step and self._is_head):
            return replaced
        for task, wanted in zip(given, ids, strict=True):
            free = (each.slot for each in left if each.node == task.name and each.slot not in replaced)
            if slot := next((slot for slot in free if wanted in (None, run.step.task_id(slot))), None):
                was = run.records.get(slot) or task.record()
                replaced[slot] = replace(
                    task.record(), slot=slot, kind="node", pauses=was.pauses, error=was.error
                )
        self._recorder.note(run.step, [*replaced.values()])
        for task, wanted in zip(given, ids, strict=True):  # one update may stand for all the node's Sends
            for slot in (each.slot for each in left if each.node == task.name and wanted is None):
                replaced.setdefault(slot, TaskRecord(slot, task.name, (), done=True))
        return replaced

    def _beside_waiting(self, values: Any) -> Job[None]:
        if not (waiting := due(self._plan, self._run.at.next)):
            raise InvalidUpdateError(f"as_node={VALUES_ONLY!r} needs a step that has not finished.")
        given, origin = (
            [self._given(self._plan.nodes[waiting[0].node], values, 0)],
            (yield from self._origin()),
        )
        self._move(self._apply(given), given, [], {"amends": origin.id} if origin else {})

    def _drop_waiting(self) -> None:
        run, plan, followed = self._run, self._plan, self._finished()
        values = (
            shown(plan, run.at, finished(plan, run.at, run.records))
            if followed
            else plan.keys.apply(run.at.values, [])
        )
        at = replace(run.at, joins=consume(plan, run.at.joins, same_slots(run)))
        at.deferred = still_waiting(plan, at, at.next_names)
        run.number = max(run.number, -1)
        run.move_to(
            "update", advance(plan, at, followed, values, is_step=False), [task.record() for task in followed]
        )

    def _as_input(self, values: Any) -> None:
        run, plan = self._run, self._plan
        if values is None:
            raise InvalidUpdateError("as_node='__input__' received no input. Pass it as the values.")
        payload = plan.parse_input(values)[0] if plan.entry == START else values
        if plan.guard:
            plan.guard.inspect_edit(run, values, payload, "The update")
        others = [to for to in run.at.next if isinstance(to, str) or to.node != plan.entry]
        state = shown(plan, run.at, finished(plan, run.at, run.records))
        validate_input(run, state, payload)
        run.move_to(
            "input",
            Position(
                state, with_more([Send(plan.entry, payload)], others), run.at.joins, run.at.deferred, {}
            ),
        )

    def _copy(self, updates: Any) -> Job[None]:
        run = self._run
        if run.step is None:
            raise InvalidUpdateError(
                f"Cannot copy a non-existent checkpoint: thread {run.thread_id!r} has none."
            )
        marks: Marks = {"copy_of": run.step.id}
        run.step = replace(run.step, id=run.step.parent_id) if run.step.parent_id else None  # a sibling
        run.move_to("fork", replace(run.at, edited=None), marks=marks)
        self._is_head = True
        if isinstance(updates, list) and updates:
            yield from self.superstep([StateUpdate(*update) for update in updates])

    # Among eager branches, some of which have got ahead

    def _among_branches(self, updates: list[StateUpdate]) -> Job[None]:
        """With as_node it is that task's result. Without, the routers that nothing has followed choose again."""
        run, plan, given = self._run, self._plan, []
        flow = run.flow()
        views = Views(plan, run.at, flow.root)
        for position, (values, name, wanted) in enumerate(updates):
            node = plan.nodes.get(name or flow.finished[-1].node, plan.nodes[START])
            given.append(task := self._given(node, values, position))
            for number, unit in enumerate(self._open_units(flow, name, wanted)):
                if not number:
                    yield from self._route(task, replace(run.at, values=views.seen_by(unit), edited=None))
                was = run.records.get(unit.slot) or TaskRecord(unit.slot, unit.node)
                notes: Notes = (task.notes or {}) | {"ahead": unit.note}
                result = replace(was, node=unit.node, writes=[], goto=() if number else task.goto, done=True)
                run.remember([replace(result, notes=(was.notes or {}) | notes)])
        self._apply(given)
        chosen = () if updates[0].as_node else given[0].goto
        if not updates[0].as_node:
            yield from self._choose_again(updates[0].values)
        run.at = replace(run.at, next=with_more(run.at.next, chosen))
        writes = [write for task in given for write in task.writes or ()]
        run.remember([TaskRecord(f":command{len(run.records)}", START, writes, chosen, True, kind="command")])
        carry(run, "update", run.at, same_slots(run), [task.record() for task in given])

    def _open_units(self, flow: Flow, node: str | None, wanted: str | None) -> list[Unit]:
        step = self._run.step
        units = [unit for unit in flow.open.values() if unit.node == node]
        return [unit for unit in units if step and wanted in (None, step.task_id(unit.slot))]

    def _choose_again(self, values: Any) -> Job[None]:
        run, flow = self._run, self._run.flow()
        views, sent = Views(self._plan, run.at, flow.root), defaultdict[Unit, list[Unit]](list)
        for unit in flow.open.values():
            sent[unit.parents[0]] += [] if unit.sent is None else [unit]
        for unit in sorted(flow.tips, key=lambda unit: unit.slot):
            record, node = run.records[unit.slot], self._plan.nodes.get(run.records[unit.slot].node)
            if not (node and node.routers) or (record.notes or {}).get("escalated"):
                continue
            task, state = self._stand_in(node, "", None), views.after([unit])
            task.writes, task.notes, task.goto, task.result = [], record.notes, record.goto, values
            task.goto = task.commanded
            yield from self._route(task, replace(run.at, values=state, edited=None))
            goto, moves = _matched(due(self._plan, record.goto), due(self._plan, task.goto), Settled(state))
            notes: Notes = {"rerouted": (record.notes or {}).get("rerouted", 0) + 1}
            notes["chose"] = (task.notes or {}).get("chose", ())
            run.remember([replace(record, goto=goto, notes=(record.notes or {}) | notes)])
            places = {each.slot: each.index for each in due(self._plan, goto)}
            for child in sent[unit]:
                was = run.records.pop(child.slot, None) or TaskRecord(child.slot, child.node)
                if moved := moves.get(send_slot(child.sent or 0)):
                    child.sent = places[moved]
                    run.remember([replace(was, notes=(was.notes or {}) | {"ahead": child.note})])
        flow = run.flow()
        kept = {task.slot for task in flow.scheduled()}
        for slot, record in [*run.records.items()]:
            if record.kind == "node" and slot not in kept and record.node not in flow.waiting:
                del run.records[slot]
        run.calls = {slot: book for slot, book in run.calls.items() if slot in kept or slot in run.records}

    # What they share

    def _stand_in(self, node: NodePlan, slot: str, values: Any) -> Task:
        """Only the node's routers run, so its policies do not apply."""
        task = Task(
            self._run, replace(node, retry=(), cache=None, handler=None), slot, Send(node.name, values)
        )
        task.kind, task.started = "update", time.time()
        return task

    def _given(self, node: NodePlan, values: Any, position: int) -> Task:
        task = self._stand_in(node, f":update{position}", values)
        task.result, task.outcome = values, "done"
        task.writes, task.goto = (
            self._plan.parse_input(values) if node.name == START else node.parse(values, node)
        )
        if self._plan.guard:
            self._plan.guard.inspect_edit(self._run, values, task.writes, "The update")
        return task

    def _route(self, task: Task, at: Position) -> Job[None]:
        run = self._run
        before, run.at, task.values = run.at, at, at.values
        yield from perform(task)
        run.at = before
        if task.failure is not None:
            raise task.failure
        if task.paused:
            raise GraphInterrupt(task.pauses)

    def _apply(self, given: Sequence[Task], is_step: bool = False) -> Position:
        run = self._run
        run.at, changed = edited(self._plan, run.at, run.records, given, is_step)
        if self._plan.validate:
            self._plan.validate(run.at.values, given)
        run.remember(changed)
        return run.at

    def _finished(self) -> list[Task]:
        run, tasks = self._run, []
        for slot, name, send, index in in_write_order(due(self._plan, run.at.next)):
            if slot in run.records and run.records[slot].done and name in self._plan.nodes:
                tasks.append(Task(run, self._plan.nodes[name], slot, send, index))
                tasks[-1].restore(run.records[slot])
                tasks[-1].goto = [
                    to for to in tasks[-1].goto if isinstance(to, str) or to.node in self._plan.nodes
                ]
        return tasks

    def _move(
        self,
        at: Position,
        given: Sequence[Task],
        followed: Sequence[Task],
        marks: Marks,
        commanded: Sequence[Target] = (),
        anew: Collection[str] = (),
    ) -> None:
        """Make the checkpoint. A task that is still scheduled keeps its work, unless its node is to run `anew`."""
        run, plan = self._run, self._plan
        gone = {task.slot for task in followed}
        before = [
            task
            for task in due(plan, run.at.next)
            if self._is_head and task.slot not in gone and task.node not in anew
        ]
        scheduled, moves = _matched(before, due(plan, at.next), Settled(at.values))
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


def _last_node(origin: Step | None) -> str:
    names = {record.node for record in origin.ran if record.kind in ("node", "update")} if origin else ()
    if len(names) > 1:
        raise InvalidUpdateError(f"Ambiguous update, specify as_node: {listed(sorted(names))} ran last.")
    return next(iter(names), START)


def _matched(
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

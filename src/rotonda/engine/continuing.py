"""Going on from a stored checkpoint: as it is, as a fork, with a Command, or with an answer."""

from __future__ import annotations

import time
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from rotonda._base import clock
from rotonda._records import Marks, Saved, Source, Target, TaskRecord, Write
from rotonda.channels.base import MISSING
from rotonda.constants import START
from rotonda.engine import answers
from rotonda.engine.drivers import Job
from rotonda.engine.run import Run
from rotonda.engine.standing import EDITED, commands_in, edited, finished, mark_replies, shown, taken_in
from rotonda.engine.transition import Position, due, with_more
from rotonda.types import Command, Overwrite, Send

if TYPE_CHECKING:
    from rotonda._records.keeping import Standing
    from rotonda.engine._recorder import Recorder
    from rotonda.engine.task import Task


def go_on(
    run: Run, recorder: Recorder, given: Mapping[str, Any] | None = None, covers_edits: bool = False
) -> None:
    run.check_nodes_exist()
    _store_upgrade(run)
    settings, resumption = run.settings, run.resumption
    # Deadlines close where answers are kept: on the outermost run, unless a node itself resumes a subgraph.
    records = run.records.values() if given or not run.parent else ()
    if edits := len(run.edits):
        mark_replies(run, (write for edit in run.edits for write in edit.writes or ()))
    if settled := answers.settle(
        records, given or {}, settings.answered_by, settings.answered_at, edits * covers_edits
    ):
        run.note(settled)
    resumption.covering = answers.covering(run.records.values(), edits) if edits else ()
    if covers_edits and given:  # also edits inside its subgraphs, which this run does not count
        resumption.covering = [*resumption.covering, *given]
    done = finished(run.plan, run.at, run.records) if run.has_branches else ()
    run.continuing, run.shown = True, shown(run.plan, run.at, done)
    resumption.answered, resumption.unasked = given or (), answers.unclaimed(run.records)
    resumption.is_selective = not resumption.named and any(
        len(record.waiting) < len(record.pauses) for record in run.records.values() if not record.done
    )
    recorder.touched |= bool(run.at.next)
    for observer in run.observers:
        observer.resumed(run)


def _store_upgrade(run: Run) -> None:
    """A migrated step goes on from a checkpoint of its own, so that the old one stays as it was written."""
    if run.step and run.step is run.resumption.upgraded and run.at.next:
        carry(
            run,
            "update",
            run.at,
            same_slots(run),
            marks={"breakpoint": True} if "breakpoint" in run.step.marks else {},
        )


def same_slots(run: Run) -> dict[str, str]:
    slots = [task.slot for task in due(run.plan, run.at.next)]
    if run.has_branches:
        slots += [
            *run.at.deferred,
            *run.calls,
            *(s for s, record in run.records.items() if record.kind == "node"),
        ]
    return {slot: slot for slot in slots}


def carry(
    run: Run,
    source: Source,
    at: Position,
    moves: Mapping[str, str],
    ran: Sequence[TaskRecord] = (),
    marks: Marks | None = None,
) -> None:
    """Make a checkpoint whose step goes on with the current one's work. `moves` has each kept task's new slot."""
    step = run.step
    assert step is not None
    kept = step.marks
    own = same_slots(run)
    ids = {slot: task for slot, task in kept.get("task_ids", {}).items() if slot not in own}
    ids |= {new: step.task_id(old) for old, new in moves.items()}
    names = {moves[old]: name for old, name in kept.get("known_as", {}).items() if old in moves}
    more: Marks = {"task_ids": ids, "known_as": names, "pause_ids": kept.get("pause_ids", {})}
    more["delivered"], more["carried_from"] = _delivered(run), kept.get("carried_from", step.id)
    carried: list[TaskRecord] = []
    for old, new in moves.items():
        carried += [replace(run.records[old], slot=new)] if old in run.records else []
        calls = run.calls.get(old, ())
        carried += [replace(record, call=record.call._replace(root=new)) for record in calls if record.call]
    for record in run.records.values() if moves else ():
        if record.kind in ("task", "tool") or (record.kind == "edited" and at.edited is not None):
            carried.append(record)
    # The state holds the edits from now on. Their records stay for subgraphs, which have yet to take them.
    edits = sorted((r for r in run.records.values() if r.kind == "edit"), key=lambda r: (len(r.slot), r.slot))
    for number, record in enumerate([*edits, *commands_in(run.records)] if moves else ()):
        carried.append(replace(record, slot=f":edit{number}", kind="edit"))
        carried = (
            [_having_taken(each, record.slot, f":edit{number}") for each in carried]
            if record.answers
            else carried
        )
    asking = [record for slot, record in run.records.items() if slot in moves and record.waiting]
    run.move_to(source, at, ran, {name: mark for name, mark in more.items() if mark} | (marks or {}), carried)  # type: ignore[arg-type]
    if run.recorder and run.step and asking:
        moved = [replace(record, notes=(record.notes or {}) | {"moved_to": run.step.id}) for record in asking]
        run.recorder.note(step, moved)


def _having_taken(record: TaskRecord, old: str, new: str) -> TaskRecord:
    notes = record.notes or {}
    return replace(record, notes=notes | {"took": new}) if notes.get("took") == old else record


def fork(run: Run, saved: Saved, is_head: bool) -> None:
    """Run an older checkpoint's tasks anew. To name the latest is no new work."""
    named = run.resumption.named
    if is_head and not saved.closed:
        # A task whose subgraph is taken back has to run again.
        again = [
            r
            for r in run.records.values()
            if r.done and any(saved.step.task_id(r.slot) in at for at in named)
        ]
        run.remember([replace(record, writes=None, goto=(), done=False) for record in again])
        if again or saved.step.source not in ("update", "fork"):
            carry(run, "fork", run.at, same_slots(run))
        return
    # A task keeps its id if the caller named a checkpoint inside its subgraph, since the id is in that namespace.
    ids = {slot: saved.step.task_id(slot) for slot in same_slots(run)}
    kept = {slot: task for slot, task in ids.items() if any(task in namespace for namespace in named)}
    carried = []
    if kept and saved.step.marks.get("by_position"):
        nodes = {task.slot: task.node for task in due(run.plan, run.at.next)}
        carried = [TaskRecord(slot, nodes[slot], notes={"place": [saved.step.id, slot]}) for slot in kept]
    if run.settings.is_fork and (around := _around_named(run)):
        beside = [saved.tasks[slot] for slot in ids if slot in saved.tasks and slot not in around]
        carried += filter(None, (_taken_over(run, record, saved.closed) for record in beside))
        kept |= {record.slot: ids[record.slot] for record in carried}
    run.move_to("fork", replace(run.at, edited=None), marks={"task_ids": kept} if kept else {})
    run.note(carried)


def _around_named(run: Run) -> set[str]:
    """The slots of the tasks in whose subgraphs the caller has named a checkpoint."""
    if not run.step:
        return set()
    depth = run.namespace.count("|") + 1 if run.namespace else 0
    parts = {part for namespace in run.resumption.named for part in namespace.split("|")[depth : depth + 1]}
    ids = {part.rpartition(":")[2] for part in parts}  # or a node's name, if its subgraph keeps its state
    return {
        task.slot for task in run.scheduled if not ids.isdisjoint((task.node, run.step.task_id(task.slot)))
    }


def _taken_over(run: Run, record: TaskRecord, is_closed: bool) -> TaskRecord | None:
    """A committed step has no arguments in its Sends: routers make them again, and a Command's need their node."""
    if not (is_closed and any(isinstance(target, Send) for target in record.goto)):
        return record
    node, commanded = run.plan.nodes.get(record.node), record.goto[: (record.notes or {}).get("commanded", 0)]
    if node and node.routers and all(isinstance(target, str) for target in commanded):
        return replace(record, goto=commanded, done=False)
    return None


def is_at_gate(run: Run, saved: Saved) -> bool:
    """Whether a breakpoint stands between `saved`, which the run goes on from, and a task that is still to run."""
    begun = {slot for slot, record in run.records.items() if record.writes is not None}
    if around := _around_named(run):
        begun |= {*around, *run.records}
    coming = [task.node for task in run.scheduled if task.slot not in begun]
    ran = [
        name
        for record in saved.step.ran
        if record.kind in ("node", "update")
        for name in (record.notes or {}).get("rechosen", [record.node])
    ]
    if saved.step.source == "fork":  # it does not say who led there
        ran = [*run.plan.nodes]
    return bool(coming) and run.stops_between(ran, () if run.has_branches else coming)


def where_the_pause_is(recorder: Recorder, named: Saved) -> Job[Saved | None]:
    """A resume may come with the config that a replay started from, or one from before an edit."""
    head = yield from recorder.load()
    if head and head.step.marks.get("origin") == named.step.id:
        return head
    saved = yield from recorder.load(named.step.id)
    while saved and not saved.closed:
        later = max(
            (record.notes or {}).get("moved_to", "") for record in [TaskRecord("", ""), *saved.tasks.values()]
        )
        if later <= saved.step.id:
            break
        saved = (yield from recorder.load(later)) or (yield from recorder.load())
    return saved


def resume(
    run: Run, recorder: Recorder, saved: Saved | None, command: Command[Any], thread: Standing | None
) -> None:
    if saved is None:
        raise answers.not_pending(run.thread_id, "is unknown to this checkpointer; check the thread_id")
    run.check_nodes_exist()
    by_id = answers.is_by_id(command.resume)
    status = thread.status if thread and thread.head == saved.step.id else "interrupted"
    waiting = answers.waiting(run.records.values())
    questions = {pause.id: pause for pause in waiting.values() if not pause.is_timer}
    if not by_id:
        _check_bare_answer(run, recorder, saved, status, [*waiting])
    if waiting and not questions:
        until = clock.iso(answers.wake_time(waiting.values()) or 0, "seconds")
        raise answers.not_pending(run.thread_id, f"asks nothing: it sleeps until {until}")
    if status == "failed" and not questions:  # the answer may be why it failed, so a new one replaces it
        questions = {p.id: p for record in run.records.values() if not record.done for p in record.pauses}
    given = answers.match(command.resume, [*questions], run.thread_id)
    if vet := run.settings.vet_answer:
        for pause_id in given:
            vet(questions[pause_id])
    answers.refuse_late(run.thread_id, (questions[pause_id] for pause_id in given), run.settings.answered_at)
    if command.update is not None or command.goto or run.settings.durability == "exit":
        from rotonda._codec import encode_as

        encode_as(command.resume, "The answer")  # else it is refused only after other things have changed
    unasked = {answers.UNASKED: command.resume} if not given and status == "interrupted" else None
    if unasked or command.update is not None or command.goto:
        add_command(run, command, unasked)
    go_on(run, recorder, given, covers_edits=not by_id or command.update is not None)


def _check_bare_answer(run: Run, recorder: Recorder, saved: Saved, status: str, open_ids: list[str]) -> None:
    """An answer without an id is for the pause that was pending when it arrived, and for no other."""
    found, problem = recorder.found, None
    if recorder.waited and not (
        found
        and {pause.id for pause in found.interrupts} == set(open_ids)
        and ((found.head == saved.step.id and found.status != "running") or (open_ids and not run.edits))
    ):
        problem = "was being run by someone else when this answer arrived, who may have answered first"
    elif saved.closed:
        problem = (
            f"has already gone on from checkpoint {saved.step.id}. To decide again, replay it with None first"
        )
    elif not run.at.next and not saved.step.marks.get("breakpoint"):
        problem = "has finished, so its pause, if it had one, was already answered"
    elif status == "running" and not open_ids:
        problem = "was cut off while it was running, not paused. Continue it with None as the input"
    if problem:
        raise answers.not_pending(run.thread_id, problem, open_ids)


def add_command(run: Run, command: Command[Any], unasked: Mapping[str, Any] | None = None) -> None:
    """A caller's update and goto belong to the current step, and are stored with it as a task of their own."""
    writes, goto = run.plan.parse_input(command)
    if run.plan.guard:
        run.plan.guard.inspect_edit(run, command, writes, "The Command's update")
    _store_upgrade(run)
    _give(run, writes, goto, unasked)


def _give(
    run: Run,
    writes: Sequence[Write],
    goto: Sequence[Target],
    unasked: Mapping[str, Any] | None,
    delivered: int = 0,
) -> None:
    slot = f":command{len(commands_in(run.records))}"
    record = TaskRecord(slot, START, writes, goto, True, answers=unasked, started=time.time(), kind="command")
    record.notes = {"delivered": delivered} if delivered else None
    at, changed = edited(run.plan, run.at, run.records, [record])
    if run.plan.validate:
        run.plan.validate(at.values, [record])
    nothing = {slot: replace(record, writes=(), goto=(), answers=None, notes=None)}
    nothing[EDITED] = TaskRecord(EDITED, START, (), done=True, kind="edited")
    before = [run.records.get(each.slot) or nothing[each.slot] for each in (record, *changed)]
    run.note([record, *changed])
    run.at = replace(at, next=with_more(at.next, goto)) if goto else at
    run.resumption.replaced = [*before, *run.resumption.replaced]


def take_edits(run: Run, caller: Task, edits: Sequence[TaskRecord]) -> None:
    """Edits of the state that a subgraph was called with reach the keys that it shares."""
    keys, around = run.plan.keys, caller.run.plan.keys
    for number, edit in list(enumerate(edits, 1))[_delivered(run) :]:
        writes, values = [], run.at.values
        for key, value in [*taken_in(caller.run, caller.slot, number), *(edit.writes or ())]:
            if key in run.plan.input_keys and key in caller.values:
                if not (keys.accumulates(key) and around.accumulates(key)):
                    writes.append(
                        (
                            key,
                            Overwrite(caller.values[key]) if key in keys.reducers else caller.values[key],
                        )
                    )
                elif (after := keys.tried(values, key, value)) is not MISSING:
                    values = {**values, key: after}
                    writes.append((key, value))
        if writes:
            _store_upgrade(run)
            _give(
                run,
                [*dict(writes).items()] if not any(map(keys.accumulates, dict(writes))) else writes,
                (),
                None,
                number,
            )


def _delivered(run: Run) -> int:
    """How many edits of the graph around it a subgraph has taken."""
    taken = [(record.notes or {}).get("delivered", 0) for record in run.records.values()]
    return max([run.step.marks.get("delivered", 0) if run.step else 0, *taken])

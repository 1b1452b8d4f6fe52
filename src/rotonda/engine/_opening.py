"""How a run begins: with new input, with an answer, or where an earlier run stopped."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import listed, warn
from rotonda.constants import START
from rotonda.engine import _answers, _continuing, _same_call
from rotonda.engine._attach import attach
from rotonda.engine._guards import inspect_input
from rotonda.engine._jobs import Job
from rotonda.engine._run import GOTO, Run
from rotonda.engine._schedule import Schedule, consume, slots
from rotonda.engine._standing import stand_at
from rotonda.errors import EmptyInputError
from rotonda.types import Command, Send

if TYPE_CHECKING:
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._task import Task


def begin(run: Run, input: Any) -> Job[None]:
    command = input if isinstance(input, Command) else None
    if command and command.resume is None and command.update is None and not command.goto:
        raise EmptyInputError(
            "The Command is empty, and None is not an answer. To answer a pause give any other value as "
            "resume=; to continue without an answer, pass None as the input."
        )
    if not run.saver:
        if command and command.resume is not None:
            raise RuntimeError(
                "Cannot use Command(resume=...) without checkpointer: nothing remembers the pause. "
                "Compile the graph with checkpointer=InMemorySaver() or a SqliteSaver, and give a thread_id."
            )
        stand_at(run, None)
        _take_input(run, input)
        return
    recorder = yield from attach(run)
    if run.namespace:
        yield from _begin_subgraph(run, recorder, input, command)
    else:
        yield from _begin_root(run, recorder, input, command)
    if run.pauses == () and recorder.touched:
        yield from recorder.close("interrupted")
    elif recorder.touched and run.input is None:  # an input shares the commit of the step that applies it
        yield from recorder.save([*_answers.waiting(run.records.values()).values()])


def _begin_root(run: Run, recorder: Recorder, input: Any, command: Command[Any] | None) -> Job[None]:
    thread = recorder.hold.lease.thread if recorder.sets_status else None
    if run.only_if and not (thread and run.only_if(thread)):
        return
    run.replay = _named_checkpoints(run.configurable)
    named = run.replay.get("")
    is_latest = _same_call.identify(run, recorder, input, thread)
    if (key := run.idempotency_key) is not None and thread:
        has_ended = yield from _same_call.repeat_if_ended(run, recorder, thread, key, is_latest)
        if has_ended:
            return
    if thread and is_latest and (thread.status == "running" or key is not None):
        input = command = named = None  # the same call again, after its run was cut off
        run.replay = {}

    saved = yield from recorder.load(named)
    if named and saved is None:
        raise EmptyInputError(
            f"Thread {run.thread_id!r} has no checkpoint {named!r}. "
            "Take a config from get_state_history(), or leave checkpoint_id out to use the latest."
        )
    if command and command.resume is not None:
        if named and saved and thread and named != thread.head:
            saved = yield from _continuing.where_the_pause_is(run, recorder, saved)
        stand_at(run, saved)
        _continuing.resume(run, recorder, saved, command, thread)
        return
    stand_at(run, saved)
    if named and saved:
        made_for_it = saved.step.source in ("update", "fork")
        moment = (made_for_it and saved.step.parent_id) or named
        recorder.marks.update(origin=named, rewind=[moment, run.id])
    if saved is None or (input is not None and command is None):
        if not named:
            recorder.marks.pop("origin", None)
        if thread and thread.status == "running" and run.schedule.next and not named:
            warn(
                f"Thread {run.thread_id!r} was cut off before {listed(run.unfinished)} finished. This input "
                "differs from that run's, so it starts from START and those tasks are dropped. "
                "To finish a run that was cut off, pass None or the same input."
            )
        _take_input(run, input)
        return
    if named:
        _continuing.fork(run, saved, is_latest=not thread or thread.head == named)
    if command:
        _continuing.add_command(run, recorder, command)
    _continuing.go_on(run, recorder)
    recorder.touched |= bool(thread and thread.status == "running")  # even with nothing left to run


def _begin_subgraph(run: Run, recorder: Recorder, input: Any, command: Command[Any] | None) -> Job[None]:
    """A subgraph continues whatever this same call of it left behind, whatever the input."""
    assert run.parent is not None
    outer, call = run.parent.run, recorder.marks.get("caller")  # set if it keeps its state across calls
    # A replay names where the first step's subgraphs stand. Later ones see what was there before it.
    first = outer.continuing and run.parent.attempts == 1
    named = outer.replay.get(run.namespace) if first else None
    run.replay = outer.replay if named else {}
    saved = None
    if named or call or _was_tried(run.parent):
        saved = yield from recorder.load(named)
    is_retry = saved and run.parent.attempts > 1 and not saved.step.next
    if saved and call and not named and (saved.step.marks.get("caller") != call or is_retry):
        rewind = recorder.marks.get("rewind")
        if rewind and saved.step.marks.get("rewind") != rewind:
            saved = yield from recorder.load(before=rewind[0])
        if command is None and input is not None:
            stand_at(run, saved)
            _take_input(run, input)
            return
    stand_at(run, saved)
    if command and command.resume is not None:
        _continuing.resume(run, recorder, saved, command, None)
    elif saved is None:
        _take_input(run, input)
    else:
        if named:
            _continuing.fork(run, saved)
        _continuing.go_on(run, recorder)


def _was_tried(task: Task) -> bool:
    """A graph without checkpoints does not know, so the task around it is asked."""
    run = task.run
    return task.retrying or bool(not run.saver and run.parent and _was_tried(run.parent))


def _take_input(run: Run, input: Any) -> None:
    """Start from the graph's entry, on the state that the thread has. What was scheduled is dropped."""
    if input is None:
        where = (
            f"thread {run.thread_id!r} has no run to continue" if run.saver else "there is no checkpointer"
        )
        raise EmptyInputError(
            f"Received no input for {START}: None continues an earlier run, and {where}. "
            "Pass the input, or {} to start with an empty state."
        )
    if run.recorder:
        run.recorder.marks.pop("run_began", None)  # a budget per run counts from here
        run.recorder.marks.pop("span", None)
    plan, before = run.plan, run.schedule
    payload = input
    if plan.entry == START:
        writes, goto = plan.parse_input(input)
        inspect_input(run, writes)
        payload = [*writes, (GOTO, goto)] if goto else writes
    joins = before.joins and consume(plan, before.joins, [slot for slot, _, _ in slots(plan, before.next)])
    schedule = Schedule(
        [Send(plan.entry, payload)], joins, [name for name in before.deferred if name in plan.nodes]
    )
    run.move_to("input", run.values, schedule)
    if plan.entry == START:
        run.input = input
    for observer in run.observers:
        observer.stepped(run, ())
    if run.break_before and run.is_breakpoint((), schedule):
        run.stop_at_breakpoint()


def _named_checkpoints(configurable: Mapping[str, Any]) -> Mapping[str, str]:
    named = dict(configurable.get("checkpoint_map") or {})
    if checkpoint := configurable.get("checkpoint_id"):
        named[configurable.get("checkpoint_ns") or ""] = str(checkpoint)
    return named

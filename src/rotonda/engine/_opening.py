"""How a run begins: with new input, with an answer, or where an earlier run stopped."""

from __future__ import annotations

from collections.abc import Mapping
from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rotonda._diagnostics import listed, warn
from rotonda.checkpoint._records import Saved, ThreadChange
from rotonda.constants import START
from rotonda.engine import _answers, _continuing
from rotonda.engine._attach import attach, stand_at
from rotonda.engine._guards import inspect_input
from rotonda.engine._jobs import Job
from rotonda.engine._run import DEFAULT_RECURSION_LIMIT, GOTO, Run
from rotonda.engine._schedule import Schedule, consume, path_of, slots
from rotonda.errors import EmptyInputError, SerializationError
from rotonda.types import Command, Send

if TYPE_CHECKING:
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._task import Task

_KEYED = "key "  # with the idempotency key, it takes the place of an input's digest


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
        _stand_at(run, None)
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
    digest_input = partial(_fingerprint, run, recorder, input, [*run.replay.values()])
    fingerprint, key = digest_input(), run.idempotency_key
    latest = (thread and thread.input_digest) or ""
    if fingerprint is None and named and thread and named != thread.head:
        fingerprint = ""  # a replay is no part of the call before it
    elif fingerprint is None and latest.startswith(_KEYED):
        key = latest.removeprefix(_KEYED)  # whoever continues a run, its result is that key's
    recorder.opening = ThreadChange(
        "running",
        graph=run.graph.name,
        version=recorder.marks.get("version"),
        input_digest=fingerprint,
        metadata=recorder.metadata or None,
        idempotency_key=key,
    )
    recorder.digest_input = digest_input
    is_latest = fingerprint in ([latest] if latest.startswith(_KEYED) else latest.split())

    if run.idempotency_key is not None and thread:
        look_up = partial(recorder.hold.lease.head_of_run, run.idempotency_key)
        earlier = None if is_latest else (yield from recorder.hold.call(look_up))
        if earlier or (is_latest and thread.status in ("done", "interrupted")):
            _repeat_result(run, (yield from recorder.load(earlier)), is_latest)
            return
    if thread and is_latest and (thread.status == "running" or run.idempotency_key is not None):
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
        _stand_at(run, saved)
        _continuing.resume(run, recorder, saved, command, thread)
        return
    _stand_at(run, saved)
    if named and saved:
        made_for_it = saved.step.source in ("update", "fork")
        moment = (made_for_it and saved.step.parent_id) or named
        recorder.marks.update(origin=named, rewind=[moment, run.id])
    if saved is None or (input is not None and command is None):
        if not named:
            recorder.marks.pop("origin", None)
        if thread and thread.status == "running" and run.schedule.next and not named:
            warn(
                f"Thread {run.thread_id!r} was cut off before {listed(_unfinished(run))} finished. This input "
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
            _stand_at(run, saved)
            _take_input(run, input)
            return
    _stand_at(run, saved)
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


def _stand_at(run: Run, saved: Saved | None) -> None:
    stand_at(run, saved)
    run.last_step = run.number + 2 + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)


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


def _repeat_result(run: Run, saved: Saved | None, is_latest: bool) -> None:
    """A retry of a call that already ended gets that call's result, and changes nothing."""
    _stand_at(run, saved)
    run.shown = run.values
    if saved and saved.closed:
        records = saved.tasks.values()
        run.pauses = [pause for record in records if "|" not in record.slot for pause in record.pauses]
    elif saved and run.schedule.next:
        finished = [run.records.get(slot) for slot, _, _ in slots(run.plan, run.schedule.next)]
        in_order = sorted((r for r in finished if r and r.done), key=lambda record: path_of(record.slot))
        run.shown = run.plan.keys.apply(run.values, in_order, trial=True) if in_order else run.values
        run.pauses = [*_answers.waiting(run.records.values()).values()]
        was_asking = any(record.pauses for record in run.records.values())
        if not (is_latest or was_asking or saved.step.marks.get("breakpoint")):
            warn(
                f"The run of idempotency key {run.idempotency_key!r} stopped before {listed(_unfinished(run))} "
                f"finished, and thread {run.thread_id!r} has since taken other input. The result is the state "
                "that it got to. To run it again, give a new key."
            )
    for observer in run.observers:
        observer.resumed(run)


def _named_checkpoints(configurable: Mapping[str, Any]) -> Mapping[str, str]:
    named = dict(configurable.get("checkpoint_map") or {})
    if checkpoint := configurable.get("checkpoint_id"):
        named[configurable.get("checkpoint_ns") or ""] = str(checkpoint)
    return named


def _fingerprint(run: Run, recorder: Recorder, input: Any, named: list[str]) -> str | None:
    """What makes a later call the same one. None, for a call without input, leaves the thread's as it is."""
    if run.idempotency_key is not None:
        return _KEYED + run.idempotency_key
    if input is None:
        return None
    if isinstance(input, dict):  # other keys are dropped, and need not be storable
        keys = run.plan.keys
        if run.plan.entry == START and not run.plan.state.bare:
            input = {
                key: value
                for key, value in input.items()
                if key in keys.writable and key not in keys.untracked
            }
    with suppress(SerializationError):  # the checkpoint will name the key
        return recorder.hold.ledger.storage.fingerprint([input, *named])
    return ""


def _unfinished(run: Run) -> list[str]:
    done = {slot for slot, record in run.records.items() if record.done}
    return [*dict.fromkeys(name for slot, name, _ in slots(run.plan, run.schedule.next) if slot not in done)]

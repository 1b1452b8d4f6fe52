"""What a call means on a stored thread: new input, an answer, a replay, or the same call again."""

from __future__ import annotations

from collections.abc import Container, Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import product
from typing import Any, NoReturn

from rotonda._base.copies import equal
from rotonda._base.diagnostics import add_note, listed, warn
from rotonda._records import Saved, TaskRecord, ThreadChange
from rotonda._records.keeping import Standing
from rotonda.constants import START
from rotonda.engine import continuing
from rotonda.engine._recorder import HandedOver, Recorder, attach
from rotonda.engine.answers import waiting
from rotonda.engine.drivers import Job, sleep
from rotonda.engine.offering import Offer
from rotonda.engine.opening import take_input
from rotonda.engine.run import Run
from rotonda.engine.standing import finished, position_of, shown, stand_at
from rotonda.engine.state import Values
from rotonda.engine.subgraphs import Nesting, keep_through_retries
from rotonda.engine.task import Task
from rotonda.engine.transition import names_of
from rotonda.engine.versions import upgrade
from rotonda.errors import EmptyInputError, KeyReusedError, SerializationError, ThreadBusyError
from rotonda.types import Command, Send

_KEYED = "key "  # with the idempotency key, it takes the place of an input's digest
_TURN_SECONDS = 0.005


def begin_on_thread(run: Run, input: Any, command: Command[Any] | None) -> Job[None]:
    offer = Offer.of(run, command)
    try:
        recorder = yield from attach(run, offer)
    except HandedOver:
        yield from _show_live_run(run, offer)
        return
    may_be_posted = offer and (offer.is_posted or (offer.is_keyed and run.graph.is_eager))
    if offer and may_be_posted and (yield from recorder.call(partial(offer.settle, recorder.mailbox))):
        if recorder.lease.thread and recorder.lease.thread.status in ("done", "interrupted"):
            _repeat_result(run, (yield from recorder.load()), True)
            return
        if offer.is_posted and recorder.lease.thread and recorder.lease.thread.status == "failed":
            _fail_alike(run, (yield from recorder.load()))
        input, command, run.resumption.repeats_answer = None, None, True
    if run.parent and run.nesting:
        yield from _begin_subgraph(run, run.parent, run.nesting, recorder, input, command)
    else:
        yield from _begin_root(run, recorder, input, command)
    if run.pauses == () and recorder.touched:
        yield from recorder.close("interrupted")
    elif recorder.touched and run.input is None:  # an input shares the commit of the step that applies it
        yield from recorder.save([*waiting(run.records.values()).values()])


def _show_live_run(run: Run, offer: Offer | None) -> Job[None]:
    """The thread's holder has the answer and goes on, so this call returns the state so far."""
    recorder, run.recorder = run.recorder, None
    assert recorder is not None and offer is not None
    found = recorder.ledger.read(recorder.thread_id, "", limit=1)
    _repeat_result(run, (yield from recorder.call(partial(next, found, None))), True, offer.given)


def _fail_alike(run: Run, saved: Saved | None) -> NoReturn:
    """The run that took this call's answer has failed. To go on would be a retry that nobody asked for."""
    records = [record for record in (saved.tasks.values() if saved else ()) if record.kind == "node"]
    errors = (record.error for record in records if record.error is not None and not record.done)
    error = next(errors, None) or RuntimeError("The run failed.")
    add_note(
        error, f"The run that held thread {run.thread_id!r} took this answer. None continues the thread."
    )
    raise error


def _begin_root(run: Run, recorder: Recorder, input: Any, command: Command[Any] | None) -> Job[None]:
    thread, settings = recorder.lease.thread if recorder.sets_status else None, run.settings
    if settings.only_if and not (thread and settings.only_if(thread)):
        stand_at(run, None)
        return
    names = _named_checkpoints(run.configurable)
    is_latest = _identify(run, recorder, input, thread, names)
    if (key := settings.idempotency_key) is not None and thread:
        earlier = None if is_latest else (yield from recorder.call(partial(recorder.lease.head_of_run, key)))
        if earlier or is_latest:
            yield from _refuse_other_input(run, recorder, key)
        if earlier or (is_latest and thread.status in ("done", "interrupted")):
            _repeat_result(run, (yield from recorder.load(earlier)), is_latest)
            return
    if thread and is_latest and (thread.status == "running" or key is not None):
        run.resumption.repeats_answer |= bool(command and command.resume is not None)
        input, command, names = None, None, {}  # the same call again, after its run was cut off

    named = names.get("")
    saved = yield from recorder.load(named)
    if named and saved is None:
        raise EmptyInputError(
            f"Thread {run.thread_id!r} has no checkpoint {named!r}. "
            "Take a config from get_state_history(), or leave checkpoint_id out to use the latest."
        )
    if command and command.resume is not None:
        if named and saved and thread and named != thread.head:
            saved = yield from continuing.where_the_pause_is(recorder, saved)
        stand_at(run, saved)
        _mark_requesters(run, is_new=False)
        continuing.resume(run, recorder, saved, command, thread)
        return
    stand_at(run, saved)
    _mark_requesters(run, is_new=input is not None and command is None)
    if names:
        run.resumption.named = names
    if named and saved:
        made_for_it = saved.step.source in ("update", "fork")
        run.mark({"origin": named, "rewind": [(made_for_it and saved.step.parent_id) or named, run.id]})
    if saved is None or (input is not None and command is None):
        if not named and "origin" in run.marks:
            run.mark({}, without=["origin"])
        if thread and thread.status == "running" and run.at.next and not named:
            warn(
                f"Thread {run.thread_id!r} was cut off before {listed(run.unfinished)} finished. This input "
                "differs from that run's, so it starts from START and those tasks are dropped. "
                "To finish a run that was cut off, pass None or the same input."
            )
        is_head = not thread or named in (None, thread.head)
        is_retry = is_latest and thread and thread.status == "failed"
        yield from _take_other_input(run, recorder, input, is_head and not is_retry)
        return
    if named:
        continuing.fork(run, saved, is_head=not thread or thread.head == named)
    if command:
        continuing.add_command(run, command)
    continuing.go_on(run, recorder)
    if settings.is_fork and continuing.is_at_gate(run, saved):
        run.stop_at_breakpoint()
    recorder.touched |= bool(thread and thread.status == "running")  # even with nothing left to run


def _mark_requesters(run: Run, is_new: bool) -> None:
    """Whoever gave the input, and whoever has set the run going again since, other than by an answer."""
    if asking := run.settings.requesters:
        run.mark({"requesters": sorted({*asking, *(() if is_new else run.marks.get("requesters", ()))})})
    elif is_new and "requesters" in run.marks:
        run.mark({}, without=["requesters"])


def _take_other_input(run: Run, recorder: Recorder, input: Any, keeps_finished: bool) -> Job[None]:
    """What the state showed of a step that did not end stays in it."""
    close = run.plan.close_abandoned
    if run.step and run.step.source == "update" and close and close(run, run.at.values, ()):
        run.resumption.dropped_tools = yield from _dropped_tools(run, recorder)
    if keeps_finished and run.records and (done := finished(run.plan, run.at, run.records)):
        done = _valid(run, done)
        take_input(run, input, shown(run.plan, run.at, done), done)
    else:
        take_input(run, input)


def _dropped_tools(run: Run, recorder: Recorder) -> Job[list[TaskRecord]]:
    """An edit leaves open calls as they are, since the next edit may answer them or bring them back."""
    step = run.step
    while step and step.source == "update" and step.parent_id:
        saved = yield from recorder.peek(run.namespace, step.parent_id)
        if saved is None or saved.closed:
            break
        if tools := [record for record in saved.tasks.values() if record.kind == "tool"]:
            return tools
        step = saved.step
    return []


def _valid(run: Run, done: list[TaskRecord]) -> list[TaskRecord]:
    """Without those whose writes the step would have refused, had it ended."""
    done = [replace(record) for record in done]
    while done and run.plan.validate:
        try:
            run.plan.validate(shown(run.plan, run.at, done), done)
            break
        except ValueError:
            done = [record for record in done if record.done]
    return done


def _named_checkpoints(configurable: Mapping[str, Any]) -> Mapping[str, str]:
    named = dict(configurable.get("checkpoint_map") or {})
    if checkpoint := configurable.get("checkpoint_id"):
        named[configurable.get("checkpoint_ns") or ""] = str(checkpoint)
    return named


# The same call again


def _identify(
    run: Run, recorder: Recorder, input: Any, thread: Standing | None, names: Mapping[str, str]
) -> bool:
    """Have the run's first write say which call this is. Returns whether it is the thread's latest again."""
    digest_input = partial(_fingerprint, run, recorder, input, [*names.values()])
    fingerprint, key = digest_input(), run.settings.idempotency_key
    latest = (thread and recorder.lease.input_digest) or ""
    if fingerprint is None and thread and names.get("", thread.head) != thread.head:
        fingerprint = ""  # a replay is no part of the call before it
    elif fingerprint is None and latest.startswith(_KEYED):
        key = latest.removeprefix(_KEYED)  # whoever continues a run, its result is that key's
    recorder.opening = ThreadChange(
        "running",
        graph=run.graph.stored_name,
        version=run.marks.get("version"),
        input_digest=fingerprint,
        metadata=recorder.metadata or None,
        idempotency_key=key,
    )
    if key is None:
        recorder.digest_input = digest_input
    elif input is not None and not run.settings.lease_owner:  # a server has compared its requests already
        recorder.keys_of_input = partial(_keys_of_input, run, recorder, key, input, [*names.values()])
        recorder.opening.keys_of_input = recorder.keys_of_input()
    return fingerprint in ([latest] if latest.startswith(_KEYED) else latest.split())


def _fingerprint(run: Run, recorder: Recorder, input: Any, named: list[str]) -> str | None:
    """What makes a later call the same one. None, for a call without input, leaves the thread's as it is."""
    if run.settings.idempotency_key is not None:
        return _KEYED + run.settings.idempotency_key
    return None if input is None else _digest(run, recorder, input, named)


def _keys_of_input(run: Run, recorder: Recorder, key: str, input: Any, named: list[str]) -> list[str]:
    """The first says that the key's input is known under today's encryption key, and the second what it was."""
    digest = _digest(run, recorder, input, named)
    return [f"{key} {recorder.ledger.fingerprint(None)}", f"{key} {digest}"] if digest else []


def _refuse_other_input(run: Run, recorder: Recorder, key: str) -> Job[None]:
    keys, head_of = recorder.opening.keys_of_input if recorder.opening else (), recorder.lease.head_of_run
    if keys and (yield from recorder.call(lambda: head_of(keys[1]) is None and head_of(keys[0]))):
        raise KeyReusedError(
            f"Thread {run.thread_id!r} has taken other input under the idempotency key {key!r}. Nothing was changed. "
            "For new input give a new key. For that call's result, give its input again, or None."
        )


def _digest(run: Run, recorder: Recorder, input: Any, named: list[str]) -> str:
    if (
        isinstance(input, dict)
        and run.plan.entry == START
        and not (run.plan.state.bare or run.plan.subscribers)
    ):
        keys = run.plan.keys  # other keys are dropped, and need not be storable
        input = {
            key: value
            for key, value in input.items()
            if (key in keys.writable or key in run.plan.aliases) and key not in keys.untracked
        }
    with suppress(SerializationError):  # the checkpoint will name the key
        return recorder.ledger.fingerprint([input, *named])
    return ""


def _repeat_result(run: Run, saved: Saved | None, is_latest: bool, answered: Container[str] = ()) -> None:
    """A retry of a call that already ended gets that call's result, and changes nothing."""
    stand_at(run, saved)
    run.shown = shown(run.plan, run.at, finished(run.plan, run.at, run.records))
    if saved and saved.closed:
        run.pauses = [
            pause for record in saved.tasks.values() if record.kind == "node" for pause in record.pauses
        ]
    elif saved and run.at.next:
        run.pauses = [pause for pause in waiting(run.records.values()).values() if pause.id not in answered]
        was_asking = any(record.pauses for record in run.records.values())
        if not (is_latest or was_asking or saved.step.marks.get("breakpoint")):
            warn(
                f"The run of idempotency key {run.settings.idempotency_key!r} stopped before {listed(run.unfinished)} "
                f"finished, and thread {run.thread_id!r} has since taken other input. The result is the state "
                "that it got to. To run it again, give a new key."
            )
    for observer in run.observers:
        observer.repeated(run)


# Subgraphs


def _begin_subgraph(
    run: Run, caller: Task, nesting: Nesting, recorder: Recorder, input: Any, command: Command[Any] | None
) -> Job[None]:
    """A subgraph continues whatever this same call of it left behind, whatever the input."""
    outer = caller.run
    # A replay names where the first step's subgraphs stand. Later ones see what was there before it.
    named = (
        outer.resumption.named.get(run.namespace) if outer.continuing and caller.whole.attempts == 1 else None
    )
    if named:
        run.resumption.named = outer.resumption.named
    if edits := outer.edits if nesting.is_whole and outer.continuing else ():
        run.mark({"delivered": len(edits)})
    if run.graph.checkpointer is True:
        saved, is_new_call = yield from _take_turn(run, caller, nesting, recorder, named)
        is_fresh = command is None and (saved is None or (is_new_call and input is not None))
        if is_fresh and (former := _former_namespaces(run, caller)):
            values = yield from recorder.call(partial(_later_state, run, recorder, former, saved))
            if values is not None:
                stand_at(run, saved)
                take_input(run, input, values)
                return
        if is_new_call and command is None and input is not None:
            stand_at(run, saved)
            is_anothers = bool(saved and not saved.step.marks["caller"].startswith(caller.whole.id))
            yield from _take_other_input(run, recorder, input, is_anothers)
            return
    else:
        saved = (yield from recorder.load(named)) if named or nesting.may_exist else None
    stand_at(run, saved)
    if saved:
        keep_through_retries(run)
    if command and command.resume is not None:
        continuing.resume(run, recorder, saved, command, None)
    elif saved is None:
        take_input(run, input)
    else:
        if named:
            continuing.fork(run, saved, is_head=saved.is_newest)
        if nesting.shared and outer.plan.versions and outer.plan.versions.migrations:
            nesting.migrated = yield from recorder.call(
                partial(_migrated_since, run, caller, nesting, recorder)
            )
        if edits:
            continuing.take_edits(run, caller, edits)
        continuing.go_on(run, recorder)
        is_held = run.settings.is_fork and continuing.is_at_gate(run, saved)
        if is_held or (not named and _has_closed_breakpoint(run, caller, saved)):
            run.stop_at_breakpoint()


def _former_namespaces(run: Run, caller: Task) -> list[str]:
    """A subgraph that keeps its state is stored under the names of the nodes around it, which migrations change."""
    former = {
        task.name: plan.versions.former_names(task.name).difference(plan.nodes)
        for task in caller.around()
        if (plan := task.run.plan).versions
    }
    choices = ([part, *former.get(part, ())] for part in run.namespace.split("|"))
    return [*map("|".join, product(*choices))][1:]


def _later_state(run: Run, recorder: Recorder, namespaces: list[str], own: Saved | None) -> Values | None:
    """The newest in `namespaces`, unless `own` is newer. A node may get an earlier name back."""
    before = run.marks.get("rewind", [None])[0]
    read = partial(recorder.ledger.read, recorder.thread_id, before=before, limit=1)
    saved = max(
        (each for name in namespaces for each in read(name)), key=lambda each: each.step.id, default=None
    )
    if saved is None or (own and own.step.id > saved.step.id):
        return None
    return position_of(run.plan, upgrade(run.plan, saved)).values


def _migrated_since(run: Run, caller: Task, nesting: Nesting, recorder: Recorder) -> Values:
    """The subgraph has these keys in their old shape, so it must hand back no more than it added to that."""
    ledger, outer = recorder.ledger, caller.run
    history = ledger.read(recorder.thread_id, run.namespace)
    first = next((saved.step for saved in history if saved.step.source == "input"), None)
    if not (first and first.next and isinstance(sent := first.next[0], Send) and sent.node == START):
        return {}
    around = ledger.read(
        recorder.thread_id, outer.namespace, checkpoint_id=first.parents.get(outer.namespace), limit=1
    )
    if all(saved.step.marks.get("version") == outer.marks.get("version") for saved in around):
        return {}
    given = {
        key: value for key, value in sent.arg if key in nesting.shared and run.plan.keys.accumulates(key)
    }
    return {key: old for key, old in given.items() if not equal(old, _start_of(caller.values.get(key), old))}


def _start_of(value: Any, earlier: Any) -> Any:
    """An edit may have added to a list, and the subgraph has had that edit too."""
    return value[: len(earlier)] if isinstance(value, list) and isinstance(earlier, list) else value


def _has_closed_breakpoint(run: Run, caller: Task, saved: Saved) -> bool:
    """Nobody has said to go on: this call is for something else, or the run that got there could not pause."""
    marks = saved.step.marks
    if not marks.get("breakpoint") or marks.get("by_position") or not run.at.next:
        return False
    has_begun = any(record.kind == "node" for record in saved.tasks.values())
    is_unseen = saved.step.created > (caller.around()[-1].notes or {}).get("shown_at", 0)
    return not has_begun and (is_unseen or not run.opens_breakpoints)


def _take_turn(
    run: Run, caller: Task, nesting: Nesting, recorder: Recorder, named: str | None
) -> Job[tuple[Saved | None, bool]]:
    """All calls of a subgraph that keeps its state share one namespace. Returns where this one stands in it."""
    root, top = run.outermost, caller.around()[-1]
    while not _claim(root.turns, run):
        yield sleep(_TURN_SECONDS)
        run.check_wanted()
    run.mark({"caller": nesting.call, "within": top.id})
    saved = yield from recorder.load(named)
    if named or saved is None:
        return saved, False
    marks, live = saved.step.marks, {task.id for task in root.tasks}
    if marks.get("caller") == nesting.call:
        if not nesting.is_other_work and (saved.step.next or not caller.whole.restarts(nesting.call)):
            return saved, False
    elif marks.get("within") in live:
        if own := (yield from recorder.call(partial(_ended_earlier, run, recorder, nesting.call, live))):
            return (yield from recorder.load(own)), False
        _refuse_if_in_use(caller, saved, {task.id for task in root.tasks if not task.done}, top.id)
    if (rewind := run.marks.get("rewind")) and marks.get("rewind") != rewind:
        saved = yield from recorder.load(before=rewind[0])
    return saved, True


def _claim(turns: dict[str, Run], run: Run) -> bool:
    """The entry is that of the latest call, and a call that has ended gives way to one successor."""
    holder = turns.setdefault(run.namespace, run)
    if holder is not run and holder.ended and turns.setdefault(f"{run.namespace} {holder.id}", run) is run:
        turns[run.namespace] = holder = run
    return holder is run


def _ended_earlier(run: Run, recorder: Recorder, call: str, live: set[str]) -> str | None:
    """The last checkpoint of this call, if others have had their turns since."""
    for saved in (
        recorder.ledger.read(recorder.thread_id, run.namespace, lenient=True)
        if run.nesting and run.nesting.may_exist
        else ()
    ):
        if saved.step.marks.get("caller") == call:
            return saved.step.id
        if saved.step.marks.get("within") not in live:
            break
    return None


def _refuse_if_in_use(caller: Task, saved: Saved, unfinished: set[str], within: str) -> None:
    marks, records = saved.step.marks, saved.tasks.values()
    if (
        not saved.step.next
        or marks["within"] not in unfinished
        or marks["caller"].startswith(caller.whole.id)
    ):
        return
    has_left = any(Command.PARENT in names_of(record.goto) for record in records) and not waiting(records)
    has_failed = any(record.error is not None and not record.done for record in records)
    if not has_left and not (has_failed and marks["within"] == within):
        raise ThreadBusyError(
            f"The subgraph of node {caller.name!r} has checkpointer=True, so all its calls share one state, and "
            "another call beside this one has stopped halfway. This one was not started. Let the other finish and "
            "continue the thread, or compile the subgraph without checkpointer=True: each call then has its own state."
        )

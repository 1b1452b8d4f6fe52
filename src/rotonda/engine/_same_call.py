"""Recognising a call that was made before, by its idempotency key or else by its input."""

from __future__ import annotations

from contextlib import suppress
from functools import partial
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import listed, warn
from rotonda._records import Saved, ThreadChange
from rotonda.constants import START
from rotonda.engine import _answers
from rotonda.engine._jobs import Job
from rotonda.engine._schedule import path_of, slots
from rotonda.engine._standing import stand_at
from rotonda.errors import SerializationError

if TYPE_CHECKING:
    from rotonda.checkpoint.base import Thread
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._run import Run

_KEYED = "key "  # with the idempotency key, it takes the place of an input's digest


def identify(run: Run, recorder: Recorder, input: Any, thread: Thread | None) -> bool:
    """Have the run's first write say which call this is. Returns whether it is the thread's latest again."""
    named = run.replay.get("")
    digest_input = partial(_fingerprint, run, recorder, input, [*run.replay.values()])
    fingerprint, key = digest_input(), run.idempotency_key
    latest = (thread and recorder.hold.lease.input_digest) or ""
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
    return fingerprint in ([latest] if latest.startswith(_KEYED) else latest.split())


def repeat_if_ended(run: Run, recorder: Recorder, thread: Thread, key: str, is_latest: bool) -> Job[bool]:
    """A retry of a call that already ended gets that call's result, and changes nothing."""
    earlier = None
    if not is_latest:
        earlier = yield from recorder.hold.call(partial(recorder.hold.lease.head_of_run, key))
    if earlier or (is_latest and thread.status in ("done", "interrupted")):
        _repeat_result(run, (yield from recorder.load(earlier)), is_latest)
        return True
    return False


def _repeat_result(run: Run, saved: Saved | None, is_latest: bool) -> None:
    stand_at(run, saved)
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
                f"The run of idempotency key {run.idempotency_key!r} stopped before {listed(run.unfinished)} "
                f"finished, and thread {run.thread_id!r} has since taken other input. The result is the state "
                "that it got to. To run it again, give a new key."
            )
    for observer in run.observers:
        observer.resumed(run)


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

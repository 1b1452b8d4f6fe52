"""The stored form of a task's record.

It is `[slot, node, writes, goto, done, started, seconds, attempts, notes, trouble, identity]`. `trouble`
is nil or the encoded error, pauses and answers. A `Send` in `goto` is encoded in full while pending, and
is `[node]` once committed. `identity` is nil for a scheduled task, and otherwise starts with a kind:

- `command`, `update`: a caller's `Command` at this checkpoint; the `update_state` that made it.
- `edit`, `edited`: an earlier one of those, which the state already holds; the values that edits made of
  finished tasks' writes.
- `task`, `tool`, `model`, `graph`: a call inside a task, whose result is its last write. The fields of its
  `Call` follow. Once committed, a model's or tool's end after the digests, and the second is empty if it
  equals the first.

A model call's notes are a bare list of its usage. Its writes may start with `__request__`, a kept
request, and `__was__`, the fields of the reply that its node changed. A request is a list of texts and of
`[source, name, start, stop]`: items of a "state" key, or of an earlier "call"'s request.

A write is `[key, x]`, where `x` is:

- bytes: the encoded value;
- a number: the key in `spans` of a large input. In an input's own row, a span in the key's chain means the
  items that its last piece appends;
- `[0]`: this checkpoint's value of the key; `[1, start, stop]`, `[2, index]`: a slice or an item of that
  list; `[3, name, ...]`: these entries of that dict.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from rotonda._codec import encode, encode_as, refusal
from rotonda._records import Call, Kind, TaskRecord
from rotonda.checkpoint._rows.frames import Frames, pack
from rotonda.constants import START
from rotonda.errors import SerializationError, UnloadableValueError
from rotonda.types import Send

_FIELDS_IN_FORMAT_1 = 10
_USAGE = ("calls", "input_tokens", "output_tokens", "cost", "unpriced_calls")
_NO_PLACE = Call("", "", "")[5:]


def encode_write(node: str, key: str, value: Any) -> bytes:
    try:
        return encode(value)
    except SerializationError as error:
        writer = "The input's value for" if node == START else f"What node {node!r} wrote to"
        raise refusal(error, f"{writer} state key {key!r}", key) from error


def pack_plain(structure: Any) -> bytes:
    try:
        return pack(structure)
    except (TypeError, ValueError, OverflowError, RecursionError) as error:
        raise refusal(error, "A name, mark or note of this step, which must be plain data,") from error


def task_fields(task: TaskRecord, writes: list[Any] | None, goto: Sequence[Any]) -> tuple[Any, ...]:
    trouble = None
    if task.error is not None or task.pauses or task.answers is not None:
        trouble = (
            None if task.error is None else _encode_error(task.error),
            encode_as(list(task.pauses), f"The pause of node {task.node!r}"),
            None
            if task.answers is None
            else encode_as(dict(task.answers), f"The answer to node {task.node!r}"),
        )
    return (
        task.slot,
        task.node,
        writes,
        goto,
        task.done,
        task.started,
        task.seconds,
        task.attempts,
        _short_notes(task.notes) if task.kind == "model" and task.notes else task.notes,
        trouble,
        None if task.kind == "node" else (task.kind, *_short_call(task.call)),
    )


def _short_notes(notes: Any) -> Any:
    """An agent makes a model call at every other step, whose one note would be mostly names."""
    return [*notes["usage"].values()] if len(notes) == 1 and (*notes.get("usage", ()),) == _USAGE else notes


def notes_in(stored: Any) -> Any:
    return {"usage": dict(zip(_USAGE, stored, strict=True))} if type(stored) is list else stored


def _short_call(call: Call | None) -> Sequence[Any]:
    return () if call is None else call[:5] if call[5:] == _NO_PLACE else call


def encode_pending(task: TaskRecord) -> bytes:
    """Refers to nothing, since its step has no checkpoint yet."""
    writes = (
        None
        if task.writes is None
        else [(key, encode_write(task.node, key, value)) for key, value in task.writes]
    )
    goto = [
        encode_as(to, f"The Send from node {task.node!r} to {to.node!r}") if isinstance(to, Send) else to
        for to in task.goto
    ]
    return pack_plain(task_fields(task, writes, goto))


def decode_task(
    fields: list[Any], frames: Frames, lenient: bool, follow: Callable[[str, Any], Any]
) -> TaskRecord:
    """`follow` gives the value of a write that was stored as a reference."""
    slot, node, writes, goto, done, started, seconds, attempts, notes, trouble, *_ = fields
    kind, call = identity_in(fields)
    if writes is not None:
        try:
            writes = [
                (key, frames.decode(at, lenient) if type(at) is bytes else follow(key, at))
                for key, at in writes
            ]
        except UnloadableValueError:
            if kind != "model":
                raise
            writes, done = None, False  # the model can be asked again
    goto = [
        to if type(to) is str else frames.decode(to, lenient) if type(to) is bytes else Send(to[0], None)
        for to in goto
    ]
    task = TaskRecord(
        slot,
        node,
        writes,
        goto or (),
        done,
        None,
        (),
        None,
        started,
        seconds,
        attempts,
        notes_in(notes),
        kind,
        call,
    )
    if trouble:
        error, pauses, answers = trouble
        task.error = error and _decode_error(error, frames)
        task.pauses = frames.decode(pauses, lenient) or ()
        task.answers = answers and frames.decode(answers, lenient)
    if len(fields) == _FIELDS_IN_FORMAT_1 and task.answers:
        _upgrade_answers(task)
    return task


def identity_in(fields: list[Any]) -> tuple[Kind, Call | None]:
    if len(fields) == _FIELDS_IN_FORMAT_1:
        return kind_by_slot(fields[0]), None
    kind, *call = fields[-1] or ["node"]
    return kind, Call(*call) if call else None


def kind_by_slot(slot: str) -> Kind:
    """Format 1, like an import, spells out in its slot what a record is."""
    if "|" in slot:
        return "tool" if slot.endswith("|tool") else "task"
    return "command" if slot.startswith(":command") else "update" if slot.startswith(":update") else "node"


def _upgrade_answers(task: TaskRecord) -> None:
    """In format 1 a task that took a breakpoint's answer lists that Command's slot among its answers."""
    answers = dict(task.answers or {})
    for slot in [name for name in answers if name.startswith(":")]:
        del answers[slot]
        task.answers, task.notes = answers, {**(task.notes or {}), "took": slot}


def _encode_error(error: BaseException) -> bytes:
    try:
        return encode(error)
    except Exception:
        return encode(RuntimeError(f"{type(error).__name__} (its details could not be stored)"))


def _decode_error(data: bytes, frames: Frames) -> BaseException:
    """An old failure never stands in the way of a run."""
    error = frames.decode(data, lenient=True)
    return error if isinstance(error, BaseException) else RuntimeError(repr(error))

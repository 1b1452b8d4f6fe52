"""A thread as a JSON file that a person can read and edit, with its secrets masked, and back."""

from __future__ import annotations

import json
import os
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, get_args

from rotonda._base.likeness import likeness_of_texts
from rotonda._codec import decode, encode, from_readable, to_readable
from rotonda._records import Call, Kind, Saved, Step, TaskRecord, ThreadChange, send_slot
from rotonda._secrets import MASK, Scrubber, without_inputs
from rotonda.checkpoint._face import ledger_of
from rotonda.checkpoint.memory import InMemorySaver
from rotonda.engine.requests import requests_of
from rotonda.errors import CorruptCheckpointError, UnloadableValueError
from rotonda.observe._face import History

_VERSION_KEY, _VERSION = "rotonda_thread_file", 1
# A replay reads these.
_NOTES = (
    "asked",
    "answers",
    "commanded",
    "overruled",
    "escalated",
    "usage",
    "cached",
)
_UNUSED_MARKS = ("shape", "span", "rewind", "run_began", "run_limits", "thread_limits")
_COLLECTIONS = ("$tuple", "$set", "$frozenset")
_NO_FREE_TEXT = {
    "$bytes",
    "$date",
    "$datetime",
    "$decimal",
    "$enum",
    "$time",
    "$timedelta",
    "$class",
    "$given",
}


def save_thread(source: Any, thread_id: str, path: str | os.PathLike[str]) -> None:
    """Write a thread's latest branch to a new JSON file for `assert_replays`. `source` is a saver or a graph.

    What secret keys hold is masked, there and wherever else its text appears.
    """
    history = History(source, thread_id)
    stored = [*history.root.lineage(history.find(None)[1])]
    stored += [each for name in history.namespaces if name for each in history.rows(name).newest_first()]
    secret = frozenset(key for each in stored for key in history.secret(each))
    loaded = (
        history.rows(each.row.namespace).load(each) for each in sorted(stored, key=lambda each: each.row.id)
    )
    steps = [*_Writer(secret).steps(filter(None, loaded))]
    whole = {_VERSION_KEY: _VERSION, "thread_id": history.thread_id, "secret": sorted(secret), "steps": steps}
    text = _laid_out(whole, "") + "\n"
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    with open(path, "x", encoding="utf-8", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
        file.write(text)


class _Writer:
    def __init__(self, secret: Collection[str]) -> None:
        self._secret = secret
        self._scrubber = Scrubber(secret)

    def steps(self, loaded: Iterator[Saved]) -> Iterator[dict[str, Any]]:
        """Each has what changed since its parent."""
        saved = {each.step.id: each for each in loaded}
        tasks = [task for each in saved.values() for task in (*each.step.ran, *each.tasks.values())]
        held = [(each.step.values, each.step.next) for each in saved.values()]
        self._scrubber = Scrubber(self._secret, held, [(task.writes, task.answers) for task in tasks])
        shown: dict[str | None, dict[str, Any]] = {}
        for each in saved.values():
            step, parent = each.step, saved.get(each.step.parent_id or "")
            shown[step.id] = values = {key: self._value(value, key) for key, value in step.values.items()}
            entry = {
                "step": step.number,
                "source": step.source,
                "namespace": each.namespace,
                "tasks": self._tasks(step.ran, parent.step.values if parent else {}),
                **_difference(shown.get(step.parent_id, {}), values),
                "next": self._value([*step.next]),
                "unfinished": [] if each.closed else self._tasks([*each.tasks.values()], step.values),
                "joins": step.joins,
                "deferred": step.deferred,
                "metadata": self._value(dict(step.metadata)),
                "id": step.id,
                "parent": step.parent_id,
                "created": step.created,
                "marks": {name: mark for name, mark in step.marks.items() if name not in _UNUSED_MARKS},
            }
            yield {name: part for name, part in entry.items() if part or name in ("step", "next")}

    def _tasks(self, records: Sequence[TaskRecord], values: Mapping[str, Any]) -> list[dict[str, Any]]:
        requests = requests_of(records, values)
        makes_secret = {
            each.slot for each in records if any(key in self._secret for key, _ in each.writes or ())
        }
        entries = []
        for record in records:
            if record.call and record.call.root in makes_secret:  # the secret may be made of it in any way
                record = replace(record, writes=None)
            texts = requests.get(record.slot)
            if record.call and (masked := self._scrubber.scrub(texts)) != texts:
                digests = likeness_of_texts(masked, range(len(masked)), ())
                record = replace(record, call=record.call._replace(exact=digests.exact, loose=digests.loose))
            entries.append(self._task(record))
        return entries

    def _task(self, record: TaskRecord) -> dict[str, Any]:
        given: Any = record.notes or {}
        notes = {name: given[name] for name in _NOTES if name in given}
        for pause in record.pauses:  # one that is masked is known by its text, and not by its old digest
            if "asked" in notes and self._value(pause.value) != to_readable(encode(pause.value)):
                notes["asked"] = {name: each for name, each in notes["asked"].items() if name != pause.id}
        entry = {
            record.kind: record.node,
            "writes": [{key: self._value(value, key)} for key, value in record.writes or ()],
            "goto": self._value([*record.goto]),
            "error": record.error and self._scrubber.scrub(without_inputs(repr(record.error))),
            "questions": self._value([*record.pauses]),
            "answers": self._value(record.answers and dict(record.answers)),
            "slot": record.slot,
            "done": record.done,
            "time": [record.started, record.seconds],
            "notes": notes,
            "call": record.call,
        }
        return {name: part for name, part in entry.items() if part or name == record.kind}

    def _value(self, value: Any, key: str = "") -> Any:
        return self._masked(to_readable(encode(value)), key in self._secret)

    def _masked(self, plain: Any, is_secret: bool) -> Any:
        """Collections and objects keep their form, so that the code that reads them still runs."""
        if isinstance(plain, list):
            is_write = len(plain) == 2 and isinstance(plain[0], str) and plain[0] in self._secret
            return [
                self._masked(item, is_secret or (is_write and place == 1)) for place, item in enumerate(plain)
            ]
        if not isinstance(plain, dict):
            return MASK if is_secret and plain is not None else self._scrubber.scrub(plain)
        is_tagged = "$class" not in plain and any(key[:1] == "$" and key not in _COLLECTIONS for key in plain)
        if is_tagged and (is_secret or self._quotes_a_secret(plain)):
            return MASK
        return {
            self._scrubber.scrub(key): item
            if key in _NO_FREE_TEXT
            else self._masked(item, is_secret or key in self._secret or key == "_secret_value")
            for key, item in plain.items()
        }

    def _quotes_a_secret(self, tagged: dict[str, Any]) -> bool:
        """Bytes or a number, say, which cannot be masked in part."""
        if not self._scrubber or tagged.keys().isdisjoint(_NO_FREE_TEXT):
            return False
        text = repr(decode(from_readable(tagged), lenient=True))
        return bool(self._scrubber.scrub(text) != text)


def _difference(old: Mapping[str, Any], new: Mapping[str, Any]) -> dict[str, Any]:
    changed = {key: value for key, value in new.items() if key not in old or repr(old[key]) != repr(value)}
    appended = {
        key: value[len(before) :]
        for key, value in changed.items()
        if type(value) is list
        and type(before := old.get(key)) is list
        and before
        and value[: len(before)] == before
    }
    changed = {key: value for key, value in changed.items() if key not in appended}
    return {"changed": changed, "appended": appended, "removed": [key for key in old if key not in new]}


def _laid_out(plain: Any, indent: str) -> str:
    """JSON with what is short on one line."""
    line, inner = json.dumps(plain, ensure_ascii=False), indent + "  "
    if len(line) + len(indent) <= 100 or not isinstance(plain, (dict, list)):
        return line
    if isinstance(plain, list):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in plain) + f"\n{indent}]"
    entries = (f"{inner}{_laid_out(key, '')}: {_laid_out(item, inner)}" for key, item in plain.items())
    return "{\n" + ",\n".join(entries) + f"\n{indent}}}"


def load_thread(path: Path) -> tuple[InMemorySaver, str, Collection[str]]:
    """A saver that holds the file's thread, that thread's id, and the keys that are masked."""
    try:
        whole = json.loads(path.read_bytes())
    except (ValueError, RecursionError) as error:
        raise ValueError(f"{path} is not JSON: {error}") from None
    if not isinstance(whole, dict) or type(version := whole.get(_VERSION_KEY)) is not int:
        raise ValueError(f"{path} is not a thread file. Make one with `rotonda save`.")
    if version > _VERSION:
        raise ValueError(f"{path} was saved by a newer Rotonda. Upgrade this one.")
    try:
        return _stored(whole["thread_id"], whole["steps"]), whole["thread_id"], [*whole["secret"]]
    except UnloadableValueError as error:
        raise ValueError(f"{path}: {error}") from None
    except (LookupError, TypeError, ValueError, AttributeError, CorruptCheckpointError) as error:
        raise ValueError(f"{path} has a part missing or in the wrong form ({error!r:.300}).") from error


def _stored(thread_id: str, entries: Sequence[Mapping[str, Any]]) -> InMemorySaver:
    saver = InMemorySaver()
    lease = ledger_of(saver).try_lease(thread_id)
    assert lease is not None
    states: dict[str | None, dict[str, Any]] = {}
    parents, root = {entry.get("parent") for entry in entries}, lease.journal("")
    journals = {"": root}
    for entry in entries:
        values = states[entry["id"]] = {**states.get(entry.get("parent"), {}), **entry.get("changed", {})}
        values.update({key: values[key] + more for key, more in entry.get("appended", {}).items()})
        for key in entry.get("removed", ()):
            del values[key]
        step = Step(
            *(entry["id"], entry.get("parent"), entry["step"], entry["source"], entry["created"]),
            values={key: _read(value) for key, value in values.items()},
            next=_read(entry["next"]),
            joins=entry.get("joins", {}),
            deferred=entry.get("deferred", ()),
            ran=[*map(_record, entry.get("tasks", ()))],
            metadata=_read(entry.get("metadata", {})),
            parents={},
            marks=entry.get("marks", {}),
        )
        if (namespace := entry.get("namespace", "")) not in journals:
            journals[namespace] = lease.journal(namespace)
        journals[namespace].add(step)
        if step.id not in parents:  # the steps after it may have been deleted by hand
            begun = [
                TaskRecord(to, to) if isinstance(to, str) else TaskRecord(send_slot(place), to.node)
                for place, to in enumerate(step.next)
            ]
            journals[namespace].note(step.id, [*map(_record, entry.get("unfinished", ()))] or begun)
    for journal in journals.values():
        journal.flush(ThreadChange("done") if journal is root else None)
    lease.release()
    if (thread := saver.thread(thread_id)) is None or thread.head is None:
        raise ValueError("it has no steps")
    return saver


def _record(entry: Mapping[str, Any]) -> TaskRecord:
    [kind] = entry.keys() & get_args(Kind)
    writes = [(key, _read(value)) for write in entry.get("writes", ()) for key, value in write.items()]
    started, seconds = entry.get("time", (0.0, 0.0))
    return TaskRecord(
        entry["slot"],
        entry[kind],
        writes or (None if "call" in entry or not entry.get("done") else []),
        _read(entry.get("goto", [])),
        entry.get("done", False),
        RuntimeError(entry["error"]) if "error" in entry else None,
        _read(entry.get("questions", [])),
        _read(entry.get("answers")),
        started,
        seconds,
        notes=entry.get("notes"),
        kind=kind,  # type: ignore[arg-type]
        call=Call(*entry["call"]) if "call" in entry else None,
    )


def _read(plain: Any) -> Any:
    return decode(from_readable(plain))

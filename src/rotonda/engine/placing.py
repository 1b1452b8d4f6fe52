"""A node that runs on another machine. Its run hands over a ticket, and takes the reply as if it had run here.

Routers, retries, the cache and the commit stay with the run. `Settings.placement` says how a ticket travels.
"""

from __future__ import annotations

from typing import Any

from rotonda._records import Call, TaskRecord
from rotonda.engine.drivers import Job, SelfCancelled
from rotonda.engine.meter import charge
from rotonda.engine.opening import stand_at_nothing
from rotonda.engine.perform import action_of, called
from rotonda.engine.run import Run
from rotonda.engine.task import Task
from rotonda.errors import NodeCancelledError


class _Visitor(Task):
    """A task that has its identity from the run on another machine."""

    checkpoint_id = namespace = ""
    edits = 0


def ticket(task: Task, input: Any) -> dict[str, Any]:
    """All that the other machine needs, as values that can be stored."""
    around, calls = task.around(), task.calls
    notes = [outer.notes or {} for outer in around]
    return {
        "path": [outer.name for outer in reversed(around) if not outer.parent],
        "version": task.run.plan.versions and task.run.plan.versions.current,
        "input": input,
        "identity": (task.id, task.slot, task.checkpoint_id, task.namespace, task.number, task.attempts),
        "edits": task.edits,
        "requesters": around[-1].run.marks.get("requesters", ()),
        "answers": {key: each for outer in around for key, each in (outer.answers or {}).items()},
        "covered": [*around[-1].run.resumption.covering],
        "earlier": [pause for outer in around for pause in outer.earlier.values()],
        "notes": {
            "answers": {key: each for own in notes for key, each in own.get("answers", {}).items()},
            "asked": dict(notes[-1].get("asked", {})),
            **{name: notes[0][name] for name in ("place", "paused_at", "exact") if name in notes[0]},
        },
        "calls": [_fields(record) for record in calls.book] if calls.remembers else [],
    }


def visit(run: Run, given: dict[str, Any], reply: dict[str, Any]) -> Job[None]:
    """Run the node of a ticket, in a run that holds nothing else. `reply` gets all but an error that is raised."""
    task_id, slot, checkpoint_id, namespace, number, attempts = given["identity"]
    given = given if "edits" in given else _from_format_1(given, [checkpoint_id, slot])
    run.is_visit = True
    stand_at_nothing(run)
    run.mark({"requesters": given.get("requesters", ())})
    task = _Visitor(run, run.plan.nodes[given["path"][-1]], slot, None)
    task._id, task.checkpoint_id, task.namespace = task_id, checkpoint_id, namespace
    task.number, task.attempts, task.input, task.edits = (
        number,
        attempts,
        given["input"],
        given["edits"],
    )
    task.answers, task.notes = (
        dict(given["answers"]),
        given["notes"],
    )
    task.earlier = {pause.id: pause for pause in given["earlier"]}
    run.resumption.covering = given["covered"]
    run.remember(known := [_record(fields, slot) for fields in given["calls"]])
    task.context = task.enter()
    try:
        reply["result"] = yield from called(task, action_of(task), task.input)
    except SelfCancelled as error:
        raise NodeCancelledError(task.name) from error
    finally:
        notes, had = task.notes or {}, {*map(id, known)}
        reply.update(
            pushed=task.calls.pushed,
            usage=notes.get("usage"),
            counted_replies=[*task.calls.counted],
            unpriced_model=run.meter and run.meter.unpriced_model,
            refused_answers=[*given["answers"].keys() - (task.answers or {}).keys()],
            asked=notes.get("asked", {}),
            calls=[_fields(record) for record in run.book(slot) if id(record) not in had],
        )


def _from_format_1(given: dict[str, Any], place: list[str]) -> dict[str, Any]:
    """A ticket that was waiting in the database at the upgrade. It knows its calls by their position."""
    notes = {"answers": given["answer_notes"], "place": place}
    return {**given, "edits": 0, "covered": [], "earlier": [], "calls": [], "notes": notes}


def take(task: Task, reply: dict[str, Any]) -> Any:
    """Return or raise as the node did, with what else it did to its task."""
    calls, around = task.calls, task.around()
    calls.pushed += reply.get("pushed", ())
    if usage := reply.get("usage"):
        calls.counted.update(reply["counted_replies"])
        charge(task, usage, reply["unpriced_model"])
    known = (around[-1].notes or {}).get("asked", {})
    if asked := {
        key: each for key, each in reply.get("asked", {}).items() if each["at"] >= known.get(key, each)["at"]
    }:
        around[-1].note({"asked": {**known, **asked}})
    for fields in reply.get("calls", ()):
        calls.keep_later(_record(fields, calls.root))
    if "error" not in reply:
        return reply["result"]
    for pause_id in reply.get("refused_answers", ()):
        for holder in around:
            if holder.answers and pause_id in holder.answers:
                del holder.answers[pause_id]
                holder.refused = [*holder.refused, reply["error"]]
    raise reply["error"]


def _fields(record: TaskRecord) -> list[Any]:
    assert record.call is not None
    return [*(getattr(record, name) for name in TaskRecord.__slots__ if name != "call"), [*record.call]]


def _record(fields: list[Any], root: str) -> TaskRecord:
    return TaskRecord(*fields[:-1], call=Call(*fields[-1])._replace(root=root))  # type: ignore[misc]

"""An edit with `as_node`: as if that node had returned the values, or one of the names that are no node."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from rotonda._base.diagnostics import did_you_mean, listed
from rotonda._records import TaskRecord
from rotonda.constants import START
from rotonda.engine.continuing import same_slots
from rotonda.engine.drivers import Job
from rotonda.engine.editing.draft import Draft
from rotonda.engine.opening import validate_input
from rotonda.engine.standing import finished, shown
from rotonda.engine.task import Task
from rotonda.engine.topology import reached_from
from rotonda.engine.transition import (
    Due,
    Position,
    advance,
    consume,
    due,
    still_waiting,
    with_more,
)
from rotonda.errors import InvalidUpdateError, UnknownNodeError
from rotonda.types import Send, StateUpdate

VALUES_ONLY = "__values__"  # for a step that was cut off, which stays as it is, with no router asked


def as_nodes(draft: Draft, updates: list[StateUpdate]) -> Job[None]:
    run, plan, given = draft.run, draft.plan, []
    for position, (values, name, _) in enumerate(updates):
        if name not in plan.nodes:
            raise UnknownNodeError(
                f"Node {name} does not exist.{did_you_mean(name, plan.nodes)} as_node can be {listed(plan.nodes)}."
            )
        given.append(task := draft.given(plan.nodes[name], values, position))
        yield from draft.route(task, replace(run.at, edited=None))
    done = {record.slot for record in finished(plan, run.at, run.records)}
    left = [task for task in due(plan, run.at.next) if task.slot not in done]
    is_under_way = bool(run.calls) or any(r.kind == "node" and r.attempts for r in run.records.values())
    replaced = _replace_waiting(draft, given, [update.task_id for update in updates], left)
    errors = {slot: record.error for slot, record in run.records.items()}
    # A task whose writes clashed is what the update stands in for too.
    others = [
        t for t in left if t.slot not in replaced and not isinstance(errors.get(t.slot), InvalidUpdateError)
    ]
    # The step goes on with those, and then from all of them.
    if replaced and others and is_under_way and not plan.subscribers:
        at = draft.apply(given)
        run.remember([replace(record, writes=[]) for record in replaced.values()])
        origin = yield from draft.origin()
        draft.move(at, given, [], {"amends": origin.id} if origin else {})
        return
    at, names = draft.apply(given, is_step=True), {task.name for task in given}
    if run.is_eager:  # a node that was due stays reached only if the run may still come that way
        passed = {*at.next_names} - reached_from(plan, names)
        at = replace(at, deferred=still_waiting(plan, at, names | passed))
    again = {*advance(plan, at, given, at.values, is_step=False).next_names}
    # A sibling that finished is not lost: it is either still scheduled, or what follows it is.
    # Nothing follows a node of which the edit drops some Sends.
    again |= {task.node for task in others} - names
    followed = [task for task in draft.finished() if task.name not in again]
    after = advance(plan, at, [*followed, *given], at.values, is_step=False)
    # Like a complete join, a deferred node whose turn has come keeps it.
    past = {task.slot for task in followed}.union(after.deferred)
    waiting = [
        t.node for t in due(plan, at.next) if not t.send and t.slot not in past and t.node in plan.nodes
    ]
    # So does a subscriber that has yet to see a change.
    waiting = [name for name in waiting if plan.nodes[name].defer or (plan.subscribers and name not in names)]
    draft.move(
        replace(after, next=with_more(after.next, waiting), edited=at.edited),
        given,
        followed,
        {},
        anew=names,
    )


def _replace_waiting(
    draft: Draft, given: list[Task], ids: list[str | None], left: list[Due]
) -> dict[str, TaskRecord]:
    """The history shows an update as the result of the waiting task that it took the place of."""
    run, replaced = draft.run, dict[str, TaskRecord]()
    if not (run.step and draft.is_head):
        return replaced
    for task, wanted in zip(given, ids, strict=True):
        free = (each.slot for each in left if each.node == task.name and each.slot not in replaced)
        if slot := next((slot for slot in free if wanted in (None, run.step.task_id(slot))), None):
            was = run.records.get(slot) or task.record()
            replaced[slot] = replace(
                task.record(), slot=slot, kind="node", pauses=was.pauses, error=was.error
            )
    draft.recorder.note(run.step, [*replaced.values()])
    for task, wanted in zip(given, ids, strict=True):  # one update may stand for all the node's Sends
        for slot in (each.slot for each in left if each.node == task.name and wanted is None):
            replaced.setdefault(slot, TaskRecord(slot, task.name, (), done=True))
    return replaced


def beside_waiting(draft: Draft, values: Any) -> Job[None]:
    if not (waiting := due(draft.plan, draft.run.at.next)):
        raise InvalidUpdateError(f"as_node={VALUES_ONLY!r} needs a step that has not finished.")
    given, origin = (
        [draft.given(draft.plan.nodes[waiting[0].node], values, 0)],
        (yield from draft.origin()),
    )
    draft.move(draft.apply(given), given, [], {"amends": origin.id} if origin else {})


def drop_waiting(draft: Draft) -> None:
    run, plan, followed = draft.run, draft.plan, draft.finished()
    values = (
        shown(plan, run.at, finished(plan, run.at, run.records))
        if followed
        else plan.keys.apply(run.at.values, [])
    )
    at = replace(run.at, joins=consume(plan, run.at.joins, same_slots(run)))
    at.deferred = still_waiting(plan, at, at.next_names)
    run.number = max(run.number, -1)
    ran = [task.record() for task in followed]
    run.move_to("update", advance(plan, at, followed, values, is_step=False), ran)


def as_input(draft: Draft, values: Any) -> None:
    run, plan = draft.run, draft.plan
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
        Position(state, with_more([Send(plan.entry, payload)], others), run.at.joins, run.at.deferred, {}),
    )

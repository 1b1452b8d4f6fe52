"""An edit without `as_node`: the last step's routers choose again."""

from __future__ import annotations

from collections import deque
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from rotonda._base.copies import equal
from rotonda._base.diagnostics import listed
from rotonda._records import Marks, Step
from rotonda.constants import START
from rotonda.engine.accounts import rechosen
from rotonda.engine.drivers import Job
from rotonda.engine.editing.as_node import as_nodes
from rotonda.engine.editing.draft import Draft
from rotonda.engine.state import Values, Writes
from rotonda.engine.task import Task
from rotonda.engine.transition import (
    advance,
    with_more,
)
from rotonda.errors import InvalidUpdateError
from rotonda.types import Send, StateUpdate


def amend(draft: Draft, values: Any) -> Job[None]:
    run, plan = draft.run, draft.plan
    origin = (yield from draft.origin()) if plan.entry == START else None
    if plan.subscribers:  # only a node says which keys the values are for
        yield from as_nodes(draft, [StateUpdate(values, _last_node(origin))])
        return
    is_past_input = not draft.is_head and run.step and run.step.source == "input"
    if not origin and (plan.entry != START or not run.at.next or is_past_input):
        yield from as_nodes(draft, [StateUpdate(values, plan.entry)])
        return
    last = _last_tasks(draft, origin) if origin else []
    own = draft.given(last[0].node if last else plan.nodes[START], values, 0)
    at = draft.apply([own])
    commands = [
        to for record in run.records.values() if record.kind in ("edit", "command") for to in record.goto
    ]
    chosen, commands = own.goto, [*commands, *own.goto]
    if origin and last:
        views = yield from _router_views(draft, origin, last, at.values)
        for task, view in zip(last, views, strict=True):
            if task.node.routers:
                task.result = values
                yield from draft.route(task, replace(at, values=view, edited=None))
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
    draft.move(
        replace(at, next=with_more(at.next, commands if origin and last else chosen)),
        [own],
        [],
        marks,
        chosen,
        earlier=(yield from draft.finished_earlier(origin)) if origin else (),
    )


def _last_tasks(draft: Draft, origin: Step) -> list[Task]:
    """The tasks that led to `origin`, with what their Commands chose, and nothing left to write."""
    sends: dict[str, deque[Send]] = {}
    for target in origin.next:
        if isinstance(target, Send):
            sends.setdefault(target.node, deque()).append(target)
    versions, tasks = draft.plan.versions, []
    renamed = versions.current_name if versions and origin.marks.get("version") != versions.current else str
    for record in origin.ran:
        if record.kind in ("node", "update") and (node := draft.plan.nodes.get(renamed(record.node))):
            # A checkpoint keeps a Send's argument once, with what runs next.
            whole = [
                to if isinstance(to, str) else sends[to.node].popleft() if sends.get(to.node) else None
                for to in record.goto
            ]
            task = draft.stand_in(node, "", None)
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


def _router_views(draft: Draft, origin: Step, last: Sequence[Task], values: Values) -> Job[list[Values]]:
    """A router sees its own node's writes and no sibling's, and the keys that were edited since as they are now."""
    keys = draft.plan.keys
    if len(last) > 1 and origin.source == "loop" and any(task.node.routers for task in last):
        whole, before = (yield from draft.read(origin.id)), (yield from draft.read(origin.parent_id))
        if (
            whole
            and before
            and before.number + 1 == origin.number
            and before.marks.get("version") == draft.run.marks.get("version")
        ):
            now, base = keys.stored(values), keys.restore(before.values)
            theirs = {key for record in whole.ran if record.kind == "node" for key, _ in record.writes or ()}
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


def _last_node(origin: Step | None) -> str:
    names = {record.node for record in origin.ran if record.kind in ("node", "update")} if origin else ()
    if len(names) > 1:
        raise InvalidUpdateError(f"Ambiguous update, specify as_node: {listed(sorted(names))} ran last.")
    return next(iter(names), START)

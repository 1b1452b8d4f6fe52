"""An edit among eager branches, some of which have got ahead."""

from __future__ import annotations

from collections import defaultdict
from dataclasses import replace
from typing import Any

from rotonda._base.likeness import Settled
from rotonda._records import Notes, TaskRecord, send_slot
from rotonda.constants import START
from rotonda.engine.continuing import carry, same_slots
from rotonda.engine.drivers import Job
from rotonda.engine.eager.flow import Flow
from rotonda.engine.eager.lineage import Unit, Views
from rotonda.engine.editing.draft import Draft, matched
from rotonda.engine.transition import (
    due,
    with_more,
)
from rotonda.types import StateUpdate


def among_branches(draft: Draft, updates: list[StateUpdate]) -> Job[None]:
    """With as_node it is that task's result. Without, the routers that nothing has followed choose again."""
    run, plan, given = draft.run, draft.plan, []
    flow = run.flow()
    views = Views(plan, run.at, flow.root)
    for position, (values, name, wanted) in enumerate(updates):
        node = plan.nodes.get(name or flow.finished[-1].node, plan.nodes[START])
        given.append(task := draft.given(node, values, position))
        for number, unit in enumerate(_open_units(draft, flow, name, wanted)):
            if not number:
                yield from draft.route(task, replace(run.at, values=views.seen_by(unit), edited=None))
            was = run.records.get(unit.slot) or TaskRecord(unit.slot, unit.node)
            notes: Notes = (task.notes or {}) | {"ahead": unit.note}
            result = replace(was, node=unit.node, writes=[], goto=() if number else task.goto, done=True)
            run.remember([replace(result, notes=(was.notes or {}) | notes)])
    draft.apply(given)
    chosen = () if updates[0].as_node else given[0].goto
    if not updates[0].as_node:
        yield from _choose_again(draft, updates[0].values)
    run.at = replace(run.at, next=with_more(run.at.next, chosen))
    writes = [write for task in given for write in task.writes or ()]
    run.remember([TaskRecord(f":command{len(run.records)}", START, writes, chosen, True, kind="command")])
    carry(run, "update", run.at, same_slots(run), [task.record() for task in given])


def _open_units(draft: Draft, flow: Flow, node: str | None, wanted: str | None) -> list[Unit]:
    step = draft.run.step
    units = [unit for unit in flow.open.values() if unit.node == node]
    return [unit for unit in units if step and wanted in (None, step.task_id(unit.slot))]


def _choose_again(draft: Draft, values: Any) -> Job[None]:
    run, flow = draft.run, draft.run.flow()
    views, sent = Views(draft.plan, run.at, flow.root), defaultdict[Unit, list[Unit]](list)
    for unit in flow.open.values():
        sent[unit.parents[0]] += [] if unit.sent is None else [unit]
    for unit in sorted(flow.tips, key=lambda unit: unit.slot):
        record, node = run.records[unit.slot], draft.plan.nodes.get(run.records[unit.slot].node)
        if not (node and node.routers) or (record.notes or {}).get("escalated"):
            continue
        task, state = draft.stand_in(node, "", None), views.after([unit])
        task.writes, task.notes, task.goto, task.result = [], record.notes, record.goto, values
        task.goto = task.commanded
        yield from draft.route(task, replace(run.at, values=state, edited=None))
        goto, moves = matched(due(draft.plan, record.goto), due(draft.plan, task.goto), Settled(state))
        notes: Notes = {"rerouted": (record.notes or {}).get("rerouted", 0) + 1}
        notes["chose"] = (task.notes or {}).get("chose", ())
        run.remember([replace(record, goto=goto, notes=(record.notes or {}) | notes)])
        places = {each.slot: each.index for each in due(draft.plan, goto)}
        for child in sent[unit]:
            was = run.records.pop(child.slot, None) or TaskRecord(child.slot, child.node)
            if moved := moves.get(send_slot(child.sent or 0)):
                child.sent = places[moved]
                run.remember([replace(was, notes=(was.notes or {}) | {"ahead": child.note})])
    flow = run.flow()
    kept = {task.slot for task in flow.scheduled()}
    for slot, record in [*run.records.items()]:
        if record.kind == "node" and slot not in kept and record.node not in flow.waiting:
            del run.records[slot]
    run.calls = {slot: book for slot, book in run.calls.items() if slot in kept or slot in run.records}

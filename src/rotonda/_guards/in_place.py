"""Noticing that a node changed its state instead of returning the change.

An assignment to the state shows against a shallow copy. A change inside a value shows in what the
checkpointer finds changed or, under `strict`, against a list of all that the value held.
"""

from __future__ import annotations

from collections import deque
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base.copies import equal, fields_of
from rotonda._guards.bytecode import may_name, place_in
from rotonda._guards.complaints import complain_of_task, subject
from rotonda._guards.learnt import learnt
from rotonda.constants import ROOT, START

if TYPE_CHECKING:
    from rotonda._records import TaskRecord, Write
    from rotonda.engine.plan import Router
    from rotonda.engine.task import Task

_SCALARS = frozenset({str, int, float, bool, bytes, type(None)})
_ABSENT: Any = object()

# What a state held under each key, and what was inside each of those values.
Before = tuple[dict[str, Any], dict[str, list[Any]] | None]


def remember(task: Task, state: Any) -> Before | None:
    plan = task.run.plan
    if type(state) is dict and not (plan.strict or learnt(plan).careless or plan.state.bare):
        return state.copy(), None
    if task.parent or plan.entry != START:
        return None
    held = {ROOT: state} if plan.state.bare else {**fields_of(state)}
    if not plan.strict and task.node.name not in learnt(plan).careless:
        return held, None
    tracked = (key for key in held if key in plan.keys.writable and key not in plan.keys.untracked)
    return held, {key: _contents(held[key]) for key in tracked}


def check_node(task: Task, before: Before, writes: Sequence[Write]) -> None:
    if before[1] is None and equal(before[0], task.input):
        return
    for key, is_inside in _changes(task, task.input, before, writes):
        _complain(task, key, is_inside, f"Node {task.node.name!r}")


def check_router(task: Task, router: Router, state: Any, before: Before) -> None:
    for key, _ in _changes(task, state, before, ()):
        message = (
            f"The router {router.name!r} after {task.node.name!r} changed {subject(key)}. A router only chooses "
            "the way: make the change in a node, and return it from there."
        )
        complain_of_task(task, "router", key, message, place_in(router.source, key) or router.place)


def check_step(tasks: Sequence[Task], ran: Sequence[TaskRecord], changed: Collection[str]) -> None:
    """`changed` are the keys whose stored value differs from that before the step."""
    if len(changed) == 1 and (own := ran[0].writes) and own[0][0] in changed:
        return
    first = tasks[0]
    plan = first.run.plan
    if plan.strict or plan.entry != START or first.name == START or first.step is None:
        return
    writes = [write for record in ran for write in record.writes or ()]
    for key in sorted({*changed} - {key for key, _ in writes} - plan.keys.channels.keys()):
        if key in first.step.values and not _reaches_a_reducer(first, first.values[key], writes):
            named = [task for task in tasks if may_name(task.node.function, key)] or tasks
            learnt(plan).careless.update(task.node.name for task in named)
            _complain(named[0], key, True, f"Node {named[0].node.name!r}")


def _changes(task: Task, state: Any, before: Before, writes: Sequence[Write]) -> list[tuple[str, bool]]:
    """The keys that changed and are not among `writes`, and whether each changed inside its value."""
    held, contents = before
    plan, written = task.run.plan, dict(writes)
    if task.parent or plan.entry != START:
        return []
    changes = [
        (key, True)
        for key, old in (contents or {}).items()
        if (key not in written or (key in plan.keys.reducers and written[key] is not held[key]))
        and not _same(old, _contents(held[key]))
        and (key in written or not _reaches_a_reducer(task, held[key], writes))
    ]
    # A Send's argument is the node's own.
    if not (task.send and state is task.send.arg) and not plan.state.bare:
        for key, value in fields_of(state).items():
            if (
                key in plan.keys.writable
                and key not in written
                and not _same([held.get(key, _ABSENT)], [value])
            ):
                changes.append((key, False))
    return changes


def _complain(task: Task, key: str, is_inside: bool, who: str) -> None:
    keys = task.run.plan.keys
    value = "[new_item]" if key in keys.reducers and type(task.values.get(key)) is list else "new_value"
    remedy = f"return {value if key == ROOT else f'{{{key!r}: {value}}}'}"
    if not is_inside:
        message = f"{who} set {key!r} on its state and did not return it, so the change is lost. Return it:  {remedy}"
    else:
        beside = ", or one beside it," if len(task.run.at.next) > 1 else ""
        message = (
            f"{who}{beside} changed {subject(key)} in place and did not return the change. Reducers and streams "
            f"miss it, and a retry makes it twice. Leave the value alone, and return the change:  {remedy}"
        )
    complain_of_task(task, "in place", key, message)


def _contents(value: Any) -> list[Any]:
    """`value` and all that it holds, flat, with the size of each container."""
    found, opened = [value], set()
    for item in found:
        if type(item) not in _SCALARS and id(item) not in opened:
            opened.add(id(item))
            if isinstance(item, (list, tuple, set, frozenset, deque)):
                found += [len(item), *item]
            else:
                fields = fields_of(item)
                found += [len(fields), *fields, *fields.values()]
    return found


def _same(old: list[Any], new: list[Any]) -> bool:
    return len(old) == len(new) and all(
        one is other or (type(one) in _SCALARS and type(one) is type(other) and one == other)
        for one, other in zip(old, new, strict=True)
    )


def _reaches_a_reducer(task: Task, value: Any, writes: Sequence[Write]) -> bool:
    """A reducer may change what it is given, as `add_messages` does, and another key may hold that too."""
    reduced = [write for key, write in writes if key in task.run.plan.keys.reducers]
    given = {id(item) for item in _contents(reduced) if type(item) not in _SCALARS}
    return any(id(item) in given for item in _contents(value))

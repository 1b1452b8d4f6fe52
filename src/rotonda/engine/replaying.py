"""A recorded step under today's routers, reducers and edges. No node runs, and nothing is written."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace

from rotonda._records import CALLS, Saved, Step, Target, TaskRecord
from rotonda.constants import START
from rotonda.engine.drivers import Job
from rotonda.engine.perform import perform
from rotonda.engine.run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine.standing import stand_at
from rotonda.engine.task import Task
from rotonda.engine.transition import Position, advance, due, in_write_order, names_of, written
from rotonda.types import Send

NOT_RECORDED = object()  # what a Command's Send carried


def stand_before(run: Run, before: Saved, after: Step) -> None:
    """Put a run with no recorder where a step began, with the results that led to `after`."""
    keys = {key for task in after.ran if task.kind not in CALLS for key, _ in task.writes or ()}
    keys.update(run.plan.keys.channels)
    # What a node changed in place is part of its result, though no write says so.
    in_place = {key: value for key, value in after.values.items() if key not in keys}
    step = replace(before.step, values={**before.step.values, **in_place})
    stand_at(run, before._replace(step=step, tasks={task.slot: task for task in after.ran}, closed=False))
    run.last_step = run.number + run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)


def redo(run: Run, former_routes: Collection[tuple[str, str]]) -> Job[Position]:
    """Where the step leads now. `former_routes` are the conditional edges that the graph has lost since."""
    plan, tasks = run.plan, []
    for slot, name, send, index in in_write_order(due(plan, run.at.next)):
        if name not in plan.nodes:
            raise LookupError(f"The graph no longer has the node {name!r}.")
        record, task = run.records[slot], Task(run, plan.nodes[name], slot, send, index)
        task.restore(record)
        task.node = replace(task.node, retry=(), cache=None, handler=None)
        task.writes = [write for write in record.writes or () if write[0] in plan.keys.writable]
        task.goto = _commanded(task, record, former_routes)
        tasks.append(task)
    for task in tasks:  # one that has its writes runs only its routers
        yield from perform(task)
        if not task.done:
            raise task.failure or RuntimeError(f"A router after {task.name!r} now asks a question.")
    return advance(plan, run.at, tasks, written(plan, run.at, tasks, trial=True))


def _commanded(task: Task, record: TaskRecord, former_routes: Collection[tuple[str, str]]) -> list[Target]:
    """A record lists the targets of the node's own Commands, and then those of its routers."""
    count = (record.notes or {}).get("commanded")
    if count is not None or task.node.routers:
        targets = record.goto[: count or 0]
    elif task.node.edges or task.node.ends or task.name == START:  # these may have taken a router's place
        targets = [to for to in record.goto if (task.name, *names_of([to])) not in former_routes]
    else:
        targets = record.goto
    return [to if isinstance(to, str) else Send(to.node, NOT_RECORDED) for to in targets]

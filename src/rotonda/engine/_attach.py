"""Tying a run to the run around it, to its thread, and to a stored checkpoint."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rotonda._context import task_of
from rotonda.checkpoint._ids import digest
from rotonda.checkpoint._records import Saved, TaskRecord
from rotonda.engine._complaints import complain
from rotonda.engine._jobs import Job
from rotonda.engine._run import DEFAULT_RECURSION_LIMIT, Run
from rotonda.engine._schedule import Schedule, rejoined, with_more
from rotonda.engine._state import Values
from rotonda.engine._versions import upgrade
from rotonda.errors import MissingThreadError

if TYPE_CHECKING:
    from rotonda.engine._lease import Hold
    from rotonda.engine._plan import Plan, Program
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._task import Task

_CARRIED_MARKS = ("origin", "rewind", "run_began", "run_limits", "thread_limits", "span")


def nest(run: Run, caller: Task) -> None:
    """Make `run` a subgraph of the task that calls it, with that run's services."""
    outer = caller.run
    keeps_state = run.saver is True
    namespace = lasting(caller.namespace) if keeps_state else caller.namespace
    number = caller.count("subgraphs") if keeps_state else caller.number_call()
    call = f"{caller.scope[1:]}.{number}".strip(".").removesuffix(".0")
    run.namespace = namespace if call == "0" else f"{namespace}|{call}"
    run.parents = {**outer.parents, outer.namespace: caller.checkpoint_id}
    run.configurable = {**run.configurable, "checkpoint_ns": run.namespace}
    run.saver = None if run.saver is False else _nearest_saved(outer).saver
    run.store = run.store if outer.store is None else outer.store
    run.cache = run.cache if outer.cache is None else outer.cache
    run.user_context, run.control, run.durability = outer.user_context, outer.control, outer.durability
    run.observers = [inner for observer in outer.observers if (inner := observer.nested(run))]


def _nearest_saved(run: Run) -> Run:
    """`checkpointer=False` holds for one graph, and not for the subgraphs that it calls."""
    return run if run.saver or not run.parent else _nearest_saved(run.parent.run)


def lasting(namespace: str) -> str:
    """What is the same in every step that makes this call: `a:<id>|1|b:<id>` gives `a|1|b`."""
    return "|".join(part.partition(":")[0] for part in namespace.split("|"))


def without_ids(namespace: str) -> str:
    """The node names of a namespace: `a:<id>|1|b:<id>` gives `a|b`."""
    return "|".join(
        part.partition(":")[0] for part in namespace.split("|") if ":" in part or not _is_call(part)
    )


def _is_call(part: str) -> bool:
    return part.replace(".", "").replace("/", "").isdigit()


def thread_id_in(configurable: Mapping[str, Any]) -> str:
    thread_id = configurable.get("thread_id")
    if thread_id is None:
        raise MissingThreadError(
            "Checkpointer requires one or more of the following 'configurable' keys: thread_id. Say which "
            'thread this is, as in graph.invoke(input, {"configurable": {"thread_id": "1"}}).'
        )
    return str(thread_id)


def attach(run: Run) -> Job[Recorder]:
    """Get hold of the run's thread, waiting for it if need be."""
    # The savers and their codec are imported only by programs that use one.
    from rotonda.checkpoint._ledger import ledger_of
    from rotonda.engine._lease import Hold
    from rotonda.engine._recorder import Recorder

    if run.saver is True:
        raise RuntimeError(
            "checkpointer=True cannot be used for root graphs: it means 'keep state in the parent's "
            "checkpointer'. Give this graph a saver, such as InMemorySaver()."
        )
    hold = Hold(ledger_of(run.saver), thread_id_in(run.configurable))
    recorder = run.recorder = Recorder(run, hold)
    yield from hold.take(run.parent or task_of(run.config), run.busy_timeout, run.lease_owner, run.is_async)
    recorder.journal = hold.lease.journal(run.namespace)
    if hold.owned:
        hold.lease.parked = run.outbox
        recorder.sets_status = not run.namespace
        if run.meter and recorder.sets_status:
            run.meter.open_account(hold.lease)
            recorder.meter = run.meter
    if hold.ledger.blocking and not run.namespace:  # viewers in other processes have no code to draw from
        recorder.marks["shape"] = yield from _stored_shape(run.graph, hold)
    if run.parent and run.graph.checkpointer is True:
        recorder.marks["caller"] = run.parent.id + run.parent.scope
        _check_is_only_caller(run.parent)
    if run.parent and (outer := _nearest_saved(run.parent.run).recorder) and "rewind" in outer.marks:
        recorder.marks["rewind"] = outer.marks["rewind"]
    return recorder


def _check_is_only_caller(task: Task) -> None:
    if task.send and any(other.name == task.name and other.slot != task.slot for other in task.run.tasks):
        message = (
            f"Several Sends run node {task.name!r} in one step, and its subgraph has checkpointer=True, so they "
            "overwrite each other's state and pauses. Compile the subgraph without it: each call then has its own."
        )
        complain(task.run, ("shared", task.name, ""), message, task.node.place)


def _stored_shape(graph: Program, hold: Hold) -> Job[str]:
    if graph.name not in graph.plan.shapes:
        shape = yield from hold.call(graph._describe)
        graph.plan.shapes[graph.name] = digest(shape.decode())[:16], shape
    name, shape = graph.plan.shapes[graph.name]
    if name not in hold.ledger.shapes:
        yield from hold.call(lambda: hold.ledger.remember_shape(name, shape))
    return name


def stand_at(run: Run, saved: Saved | None) -> None:
    """Make `saved` the run's checkpoint, or an empty state. The recursion limit counts from there."""
    limit = run.config.get("recursion_limit", DEFAULT_RECURSION_LIMIT)
    run.last_step = (saved.step.number if saved else run.number) + 2 + limit
    if saved is None:
        run.values = run.plan.keys.restore({})
        return
    stored, saved = saved, upgrade(run.plan, saved)
    step = run.step = saved.step
    if saved is not stored:
        run.upgraded = step
    run.number, run.visits = step.number, step.marks.get("visits", {})
    run.values, run.schedule = as_commanded(run.plan, saved)
    run.records = {} if saved.closed else saved.tasks
    if run.recorder and not run.parent:
        run.recorder.marks.update((name, step.marks[name]) for name in _CARRIED_MARKS if name in step.marks)


def as_commanded(plan: Plan, saved: Saved) -> tuple[Values, Schedule]:
    """A checkpoint's state and schedule, with the Commands that callers gave at it."""
    step = saved.step
    values, scheduled = plan.keys.restore(step.values), step.next
    for command in commands_in(saved.tasks):
        values = plan.keys.apply(values, [command], is_step=False)
        scheduled = with_more(scheduled, command.goto)
    return values, Schedule(scheduled, step.joins and rejoined(plan, step.joins), step.deferred)


def commands_in(records: Mapping[str, TaskRecord]) -> list[TaskRecord]:
    found: list[TaskRecord] = []
    while record := records.get(f":command{len(found)}"):
        found.append(record)
    return found

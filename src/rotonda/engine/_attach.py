"""Tying a run to its thread: the lease, and a recorder that writes under it."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from rotonda._base.context import task_of
from rotonda._records import digest
from rotonda.engine._complaints import complain
from rotonda.engine._jobs import Job
from rotonda.engine._nesting import nearest_saved
from rotonda.engine._run import Run
from rotonda.errors import MissingThreadError

if TYPE_CHECKING:
    from rotonda.engine._lease import Hold
    from rotonda.engine._plan import Program
    from rotonda.engine._recorder import Recorder
    from rotonda.engine._task import Task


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
    from rotonda.checkpoint._face import ledger_of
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
    if run.parent and (outer := nearest_saved(run.parent.run).recorder) and "rewind" in outer.marks:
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

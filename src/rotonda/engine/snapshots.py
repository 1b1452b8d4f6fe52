"""Reading a thread: stored checkpoints as `StateSnapshot`s. These calls block, and take no lease."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import TYPE_CHECKING, Any, NamedTuple

from rotonda._base import clock
from rotonda._base.context import task_of
from rotonda._base.diagnostics import listed
from rotonda._records import Saved, TaskRecord
from rotonda.checkpoint._face import keeper_of
from rotonda.constants import ROOT
from rotonda.engine import payloads
from rotonda.engine.plan import Plan
from rotonda.engine.standing import finished, position_of, shown
from rotonda.engine.state import Keys, View
from rotonda.engine.subgraphs import lasting, latest_label, without_ids
from rotonda.engine.transition import NONE, Due, Position, due, runs_ahead
from rotonda.engine.versions import upgrade
from rotonda.errors import GraphVersionError, MissingThreadError
from rotonda.types import PregelTask, StateSnapshot

if TYPE_CHECKING:
    from rotonda.engine.plan import Program


class Place(NamedTuple):
    """What a config points at: a thread, and the graph or subgraph of one of its namespaces."""

    graph: Program | None  # None for a subgraph that no node declares, such as an agent inside a tool
    saver: Any
    thread_id: str
    namespace: str
    checkpoint_id: str | None
    config: Mapping[str, Any]  # the caller's


def locate(graph: Program, config: Mapping[str, Any]) -> Place:
    configurable = config.get("configurable") or {}
    saver, namespace = graph.checkpointer, configurable.get("checkpoint_ns") or ""
    found: Program | None = graph
    if task := task_of(config):  # a node's own config: it asks about its graph, or a subgraph that it calls
        run = task.run  # type: ignore[attr-defined]
        saver = run.settings.saver or saver
        if graph.plan is run.plan:
            namespace = run.namespace
    else:
        for name in without_ids(namespace).split("|") if namespace else ():
            found = found and found._subgraph(name)
    require_saver(saver)
    checkpoint = configurable.get("checkpoint_id")
    return Place(
        found,
        saver,
        thread_id_in(configurable),
        _own(found, namespace),
        checkpoint and str(checkpoint),
        config,
    )


def graph_to_edit(root: Program, place: Place) -> Program:
    """Stored state can be read without its graph, but an edit needs the reducers and the edges."""
    if place.graph is None:
        known = [node for node in root.plan.nodes if root._subgraph(node)]
        raise ValueError(
            f"Subgraph {without_ids(place.namespace)} not found, so it cannot be edited. "
            f"The nodes with one are: {listed(known)}."
        )
    return place.graph


def thread_id_in(configurable: Mapping[str, Any]) -> str:
    thread_id = configurable.get("thread_id")
    if thread_id is None:
        raise MissingThreadError(
            "Checkpointer requires one or more of the following 'configurable' keys: thread_id. Say which "
            'thread this is, as in graph.invoke(input, {"configurable": {"thread_id": "1"}}).'
        )
    return str(thread_id)


def require_saver(saver: Any) -> Any:
    if not saver or saver is True:
        raise ValueError(
            "No checkpointer set, so there is no stored state. "
            "Compile the graph with checkpointer=InMemorySaver() or a SqliteSaver."
        )
    return saver


def _own(graph: Program | None, namespace: str) -> str:
    """A subgraph that keeps its state across calls has one namespace for them all."""
    return lasting(namespace) if graph and graph.checkpointer is True else namespace


def state(place: Place, config: Mapping[str, Any], subgraphs: bool) -> StateSnapshot:
    ledger = keeper_of(place.saver, place.config)
    for saved in ledger.read(place.thread_id, place.namespace, checkpoint_id=place.checkpoint_id, limit=1):
        return _snapshot(
            place,
            saved,
            is_latest=place.checkpoint_id is None or _is_edit_under_way(saved),
            subgraphs=subgraphs,
        )
    configurable = {**config["configurable"], "thread_id": place.thread_id}
    return StateSnapshot({}, (), {**config, "configurable": configurable}, None, None, None, (), ())


def _is_edit_under_way(saved: Saved) -> bool:
    """The config that `update_state` returns shows what the thread itself does."""
    return not saved.closed and any(record.kind == "edit" for record in saved.tasks.values())


def history(
    place: Place, filter: Mapping[str, Any] | None, before: Mapping[str, Any] | None, limit: int | None
) -> Iterator[StateSnapshot]:
    cut = before.get("configurable", {}).get("checkpoint_id") if before else None
    found = keeper_of(place.saver, place.config).read(
        place.thread_id,
        place.namespace,
        checkpoint_id=place.checkpoint_id,
        before=cut,
        limit=limit,
        filter=filter,
    )
    return (_snapshot(place, saved, is_latest=False, subgraphs=False) for saved in found)


def _snapshot(place: Place, saved: Saved, *, is_latest: bool, subgraphs: bool) -> StateSnapshot:
    """The latest state also shows what the finished tasks of an unfinished step wrote."""
    plan = place.graph.plan if place.graph else _plan_of(saved)
    if is_latest:
        with suppress(GraphVersionError):  # an older program may still look
            saved = upgrade(plan, saved)
    step = saved.step
    # Without the reducers, what came after the checkpoint cannot be applied to it.
    at = position_of(plan, saved) if place.graph else Position(dict(step.values), step.next, NONE, (), NONE)
    scheduled = first = due(plan, at.next)
    if step.marks.get("eager") and not saved.closed and runs_ahead(plan, at):
        from rotonda.engine.eager.flow import Flow

        scheduled = Flow(plan, at, saved.tasks, step.task_id).scheduled()
    order = {name: index for index, name in enumerate(plan.nodes)} if len(scheduled) > 1 else {}
    scheduled = sorted(scheduled, key=lambda task: -1 if task.send else order.get(task.node, 0))
    done = finished(plan, at, saved.tasks) if is_latest and saved.tasks else []
    values, ended = shown(plan, at, done if place.graph else ()), {record.slot for record in done}
    graphs: dict[str, list[TaskRecord]] = {}
    for record in saved.tasks.values():
        if record.kind == "graph" and record.call:
            graphs.setdefault(record.call.root, []).append(record)
    tasks = tuple(
        _task(place, plan, saved, task, graphs.get(task.slot, []), is_latest, subgraphs) for task in scheduled
    )
    if not is_latest:  # what ran ahead is no part of the state that this shows
        ended = {task.slot for task in scheduled} - {task.slot for task in first}
    waiting = tuple(task.node for task in scheduled if task.slot not in ended)
    return StateSnapshot(
        plan.state.plain(values),
        # A step whose tasks all finished, and which was not committed, is still to come.
        waiting or tuple(task.node for task in scheduled),
        payloads.address(place.thread_id, place.namespace, step, step.id),
        dict(payloads.metadata(step)),
        clock.iso(step.created),
        payloads.address(place.thread_id, place.namespace, step, step.parent_id) if step.parent_id else None,
        tasks,
        tuple({pause.id: pause for task in tasks for pause in task.interrupts}.values()),
    )


def _plan_of(saved: Saved) -> Plan:
    """As much as a checkpoint tells of the graph that wrote it: its keys."""
    written = [key for record in saved.tasks.values() if not record.call for key, _ in record.writes or ()]
    keys = dict.fromkeys([*saved.step.values, *written])
    view = View(keys, [*keys] == [ROOT])
    return Plan({}, Keys(keys), view, view, lambda _: ([], ()))


def _task(
    place: Place,
    plan: Plan,
    saved: Saved,
    task: Due,
    graphs: list[TaskRecord],
    is_latest: bool,
    subgraphs: bool,
) -> PregelTask:
    graph, slot, name, task_id = place.graph, task.slot, task.node, saved.step.task_id(task.slot)
    record = saved.tasks.get(slot) or TaskRecord(slot, name)
    inner: Any = graph and payloads.subgraph_config(
        graph, place.thread_id, place.namespace, saved.step.known_as(slot, name), task_id
    )
    if inner:
        inner["configurable"]["checkpoint_ns"] += latest_label(task_id, record, graphs)
    if graph and inner and subgraphs and (subgraph := graph._subgraph(name)):
        namespace = _own(subgraph, inner["configurable"]["checkpoint_ns"])
        inner["configurable"]["checkpoint_ns"] = namespace
        inner = state(
            Place(subgraph, place.saver, place.thread_id, namespace, None, place.config), inner, True
        )
    result = None
    if record.done and record.node == name:
        view = plan.state
        writes = [write for write in record.writes or () if write[0] in view.keys]
        result = payloads.by_key(writes).get(*view.keys) if view.bare else payloads.by_key(writes)
    pauses = record.pauses if saved.closed or (record.done and not is_latest) else record.waiting
    error = None if record.error is None else repr(record.error)
    return PregelTask(task_id, name, task.path, error, tuple(pauses), inner, result)

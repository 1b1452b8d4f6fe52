"""The data of stream events, in the shapes that `rotonda.types` describes."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base.context import TASK_KEY
from rotonda._records import Step, TaskRecord, Write
from rotonda.engine.transition import due
from rotonda.types import Interrupt

if TYPE_CHECKING:
    from rotonda.engine.plan import Program
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

_ENGINE_METADATA = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def update(task: Task) -> dict[str, Any]:
    view = task.run.settings.output
    writes = [write for write in task.writes or () if task.parent or write[0] in view.keys]
    shown: Any = dict(writes) or None
    if writes and (view.bare or task.parent):
        shown = writes[0][1] if len(writes) == 1 else [value for _, value in writes]
    elif writes and len(shown) < len(writes):
        shown = [{key: value} for key, value in writes]
    return (
        {task.node.name: shown, "__metadata__": {"cached": True}} if task.cached else {task.node.name: shown}
    )


def task_start(task: Task) -> dict[str, Any]:
    payload = {"id": task.id, "name": task.node.name, "input": task.read_input(), "triggers": task.triggers}
    metadata = {
        key: value
        for key, value in task.metadata.items()
        if key not in _ENGINE_METADATA and not key.startswith("langgraph_")
    }
    if tags := [tag for tag in task.run.config.get("tags") or () if not tag.startswith("seq:step")]:
        metadata["tags"] = tags
    return {**payload, "metadata": metadata} if metadata else payload


def task_result(task: Task) -> dict[str, Any]:
    keys = task.run.plan.state.keys
    return {
        "id": task.id,
        "name": task.node.name,
        "error": task.failure,
        "result": by_key([w for w in task.writes or () if task.parent or w[0] in keys] if task.done else []),
        "interrupts": [as_dict(pause) for pause in task.pauses] if task.paused else [],
    }


def by_key(writes: Sequence[Write]) -> dict[str, Any]:
    grouped: dict[str, list[Any]] = {}
    for key, value in writes:
        grouped.setdefault(key, []).append(value)
    return {key: values[0] if len(values) == 1 else {"$writes": values} for key, values in grouped.items()}


def as_dict(pause: Interrupt) -> dict[str, Any]:
    return {"value": pause.value, "id": pause.id, "response_schema": pause.response_schema}


def checkpoint(run: Run) -> dict[str, Any]:
    assert run.step is not None
    step = run.step
    given = {key: value for key, value in run.configurable.items() if key not in (TASK_KEY, "checkpoint_map")}

    def config(checkpoint: str) -> dict[str, Any]:
        return {
            "configurable": given | address(run.thread_id, run.namespace, step, checkpoint)["configurable"]
        }

    scheduled = due(run.plan, run.at.next)
    return {
        "config": config(step.id),
        "parent_config": step.parent_id and config(step.parent_id),
        "values": run.plan.state.plain(run.at.values),
        "metadata": metadata(step)
        if run.continuing
        else {"source": step.source, "step": step.number, "parents": dict(step.parents)},
        "next": [name for _, name, _, _ in scheduled],
        "tasks": [
            _scheduled_task(run, step.task_id(slot), name, run.records.get(slot))
            for slot, name, _, _ in scheduled
        ],
    }


def _scheduled_task(run: Run, task_id: str, name: str, record: TaskRecord | None) -> dict[str, Any]:
    task: dict[str, Any] = {"id": task_id, "name": name}
    if record and record.error is not None:
        task["error"] = repr(record.error)
    else:
        if record and record.done and record.writes:
            task["result"] = by_key(record.writes)
        task["interrupts"] = tuple(map(as_dict, record.pauses if record else ()))
    return task | {"state": subgraph_config(run.graph, run.thread_id, run.namespace, name, task_id)}


def subgraph_config(
    graph: Program, thread: Any, namespace: str, node: str, task_id: str
) -> dict[str, Any] | None:
    if graph._subgraph(node) is None:
        return None
    inner = f"{namespace}|{node}:{task_id}" if namespace else f"{node}:{task_id}"
    return {"configurable": {"thread_id": thread, "checkpoint_ns": inner}}


def address(thread: Any, namespace: str, step: Step, checkpoint: str) -> dict[str, Any]:
    """The config that names a checkpoint."""
    configurable = {"thread_id": thread, "checkpoint_ns": namespace, "checkpoint_id": checkpoint}
    if step.parents:
        configurable["checkpoint_map"] = {**step.parents, namespace: checkpoint}
    return {"configurable": configurable}


def metadata(step: Step) -> Mapping[str, Any]:
    return {"source": step.source, "step": step.number, "parents": dict(step.parents), **step.metadata}

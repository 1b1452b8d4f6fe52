"""Records and snapshots in the shapes of the protocol."""

from __future__ import annotations

import json
from collections.abc import Mapping, Sequence
from typing import Any

from rotonda.server._data.jsonify import timestamp
from rotonda.server._data.schema import Assistant, Cron, Run
from rotonda.server._data.vault import Vault
from rotonda.types import PregelTask, StateSnapshot

View = dict[str, Any]

_ADDRESS = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def config_of(thread_id: str, checkpoint: Mapping[str, Any] | None = None) -> dict[str, Any]:
    return {"configurable": {**(checkpoint or {}), "thread_id": thread_id}}


def checkpoint_of(config: Mapping[str, Any] | None) -> View | None:
    if not config:
        return None
    return {key: value for key, value in config["configurable"].items() if key in _ADDRESS}


def _fields(record: Any, names: str, times: str = "created_at updated_at") -> View:
    view = {name: getattr(record, name) for name in names.split()}
    return view | {name: timestamp(getattr(record, name)) for name in times.split()}


def assistant(record: Assistant, vault: Vault) -> View:
    return _fields(record, "assistant_id graph_id name description version metadata") | vault.show(
        record.request
    )


def run(record: Run, vault: Vault) -> View:
    view = _fields(
        record, "run_id thread_id assistant_id graph_id status metadata multitask_strategy started_by"
    )
    error = json.loads(stored_result(record, vault) or "")["__error__"] if record.status == "error" else None
    return {**view, "kwargs": _shown(vault, record.request), "cancel_reason": record.cancel, "error": error}


def _shown(vault: Vault, request: str) -> View:
    return {name: part for name, part in vault.show(request).items() if not name.startswith("_")}


def stored_result(record: Run, vault: Vault) -> bytes | None:
    return vault.open("", record.outcome)["result"].encode() if record.outcome else None


def cron(record: Cron, vault: Vault) -> View:
    payload = _shown(vault, record.request)
    view = _fields(
        record,
        "cron_id assistant_id thread_id schedule timezone metadata",
        "created_at updated_at end_time next_run_date",
    )
    more = {"enabled": bool(record.enabled), "user_id": record.owner, "payload": payload}
    return {**view, **more, "on_run_completed": payload.get("on_completion")}


def state(snapshot: StateSnapshot) -> View:
    here, parent = checkpoint_of(snapshot.config) or {}, checkpoint_of(snapshot.parent_config)
    return {
        "values": snapshot.values,
        "next": snapshot.next,
        "tasks": [_task(task) for task in snapshot.tasks],
        "interrupts": snapshot.interrupts,
        "metadata": snapshot.metadata or {},
        "created_at": snapshot.created_at,
        "checkpoint": {"checkpoint_ns": "", "checkpoint_id": None, **here},
        "parent_checkpoint": parent,
        "checkpoint_id": here.get("checkpoint_id"),
        "parent_checkpoint_id": parent and parent.get("checkpoint_id"),
    }


def _task(task: PregelTask) -> View:
    inner = task.state if isinstance(task.state, StateSnapshot) else None
    return {
        **task._asdict(),
        "checkpoint": None if inner else checkpoint_of(task.state),
        "state": inner and state(inner),
    }


def selected(view: View, select: Sequence[str] | None) -> View:
    """`values.key` picks one key of the state."""
    if not select:
        return view
    picked = {name: view[name] for name in select if name in view}
    keys = [name.removeprefix("values.") for name in select if name.startswith("values.")]
    if keys and "values" not in picked and isinstance(values := view.get("values"), dict):
        picked["values"] = {key: values[key] for key in keys if key in values}
    return picked

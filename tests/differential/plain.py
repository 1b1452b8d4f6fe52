"""Turns what either library returns into plain data that can be compared."""

import re
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from itertools import groupby

_ID = re.compile(r"[0-9a-f]{8}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{4}-?[0-9a-f]{12}")
_WORDING = re.compile(r"(?<=^GraphRecursionError).*|(?<=^InvalidUpdateError).*")
_PAUSE = {"Interrupt", "response_schema"}
_TIMES = ("timestamp", "created_at", "ts")


def plain(value, names=None):
    """Containers keep their type. An id becomes its entry in `names`, or `<id>`."""
    if isinstance(value, str):
        if len(value) < 32:
            return value
        return _WORDING.sub("", _ID.sub(lambda id: (names or {}).get(id[0], "<id>"), value))
    if value is None or isinstance(value, (int, float)):
        return value
    if isinstance(value, Mapping):
        return {
            plain(key, names): bool(item) if key in _TIMES else plain(item, names)
            for key, item in sorted(value.items(), key=lambda item: _ID.sub("", str(item[0])))
            if not str(key).startswith("__pregel_")
        }
    if hasattr(value, "_asdict"):
        return plain(value._asdict(), names)
    if isinstance(value, (list, tuple)):
        items = [plain(item, names) for item in value]
        are_pauses = items and all(isinstance(item, dict) and item.keys() & _PAUSE for item in items)
        return type(value)(sorted(items, key=repr) if are_pauses else items)  # in the order that tasks ended
    if isinstance(value, BaseException):
        return f"raised {kind_of(value)}"
    if is_dataclass(value):
        parts = {f.name: getattr(value, f.name) for f in fields(value) if not _is_unused_addition(value, f)}
    elif hasattr(value, "model_dump"):
        parts = dict(value)
    elif type(value).__name__ == "Send":
        parts = {"node": value.node, "arg": value.arg}
    else:
        return value
    return {type(value).__name__: plain(parts, names)}


def _is_unused_addition(record, field):
    """A field that only Rotonda's class has, and that is at its default."""
    import langgraph.types

    theirs = getattr(langgraph.types, type(record).__name__, type(record))
    is_added = is_dataclass(theirs) and field.name not in theirs.__dataclass_fields__
    return is_added and getattr(record, field.name) == field.default


def kind_of(error):
    """The error's class, or the one of LangGraph's or Python's that an error of Rotonda's own derives from."""
    import langgraph.errors

    return next(
        kind.__name__
        for kind in type(error).__mro__
        if not kind.__module__.startswith("rotonda") or hasattr(langgraph.errors, kind.__name__)
    )


def plain_history(snapshots):
    names = {shot.config["configurable"]["checkpoint_id"]: f"<{at}>" for at, shot in enumerate(snapshots)}
    return plain(snapshots, names)


def plain_events(events, any_start_order=False):
    """One sequence for each namespace. Only what a step's several tasks emit while they run is sorted."""
    by_namespace = defaultdict(list)
    for namespace, mode, data in events:
        by_namespace[namespace].append((mode, data))
    if any_start_order:
        by_namespace = {ns: _started_by_name(own) for ns, own in by_namespace.items()}
    return sorted(((plain(ns), _in_order(own)) for ns, own in by_namespace.items()), key=repr)


def _started_by_name(events):
    ordered = []
    for kind, run in groupby(events, key=lambda event: _kind(*event)[0]):
        run = list(run)
        for _, payload in (_kind(*event) for event in run if kind == "checkpoint"):
            payload["next"].sort()
            payload["tasks"].sort(key=lambda task: task["name"])
        ordered += sorted(run, key=lambda event: _kind(*event)[1]["name"]) if kind == "task" else run
    return ordered


def _in_order(events):
    names, ordered, loose, started = {}, [], [], 0
    for mode, data in events:
        kind, payload = _kind(mode, data)
        if kind == "checkpoint":
            names.setdefault(payload["config"]["configurable"]["checkpoint_id"], f"<{len(names)}>")
        for task in payload["tasks"] if kind == "checkpoint" else [payload] if kind == "task" else ():
            names.setdefault(task["id"], f"<{len(names)}>")
        if kind not in ("checkpoint", "values", "task"):
            loose.append((mode, plain(data, names)))
            continue
        if loose:
            ordered += sorted(loose, key=repr) if started > 1 else loose
            loose, started = [], 0
        started += kind == "task"
        ordered.append((mode, plain(data, names)))
    return ordered + (sorted(loose, key=repr) if started > 1 else loose)


def _kind(mode, data):
    if mode == "debug":
        return data["type"], data["payload"]
    if mode == "tasks":
        return "task" if "input" in data else "task_result", data
    if mode == "values" and "__interrupt__" in data:
        return "pause", data
    return mode.replace("checkpoints", "checkpoint"), data

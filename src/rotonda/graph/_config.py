"""The config that a run gets: the caller's, over the graph's own, over that of the code around the call."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from rotonda._base.context import TASK_KEY, Config, ambient_config
from rotonda._base.diagnostics import brief
from rotonda._langchain import merge_callbacks

_TOP_LEVEL = frozenset(
    {
        "configurable",
        "metadata",
        "tags",
        "callbacks",
        "recursion_limit",
        "max_concurrency",
        "run_name",
        "run_id",
    }
)
_COORDINATES = ("thread_id", "checkpoint_ns", "checkpoint_id", "checkpoint_map")


def merge(base: Config | None, over: Config | None) -> dict[str, Any]:
    """Tags and callbacks add up, dicts merge, and an unknown top-level key is a `configurable` one."""
    merged = dict(base or ())
    if over is not None and not isinstance(over, Mapping):
        raise TypeError(
            f'A config is a dict, as in {{"configurable": {{"thread_id": "1"}}}}, not {brief(over)}.'
        )
    for key, value in (over or {}).items():
        if value is None:
            continue
        if key not in _TOP_LEVEL:
            merged["configurable"] = {**merged.get("configurable", {}), key: value}
        elif not merged.get(key):
            merged[key] = value
        elif key in ("configurable", "metadata"):
            merged[key] = {**merged[key], **value}
        elif key == "tags":
            merged[key] = [*merged[key], *(tag for tag in value if tag not in merged[key])]
        elif key == "callbacks":
            merged[key] = merge_callbacks(merged[key], value)
        else:
            merged[key] = value
    return merged


def for_run(own: Config | None, given: Config | None) -> tuple[dict[str, Any], Any]:
    """The run's config, and the task that it is a subgraph of, if any."""
    ambient = ambient_config()
    if ambient is None and given is None and own is None:
        return {}, None
    config = merge(None, given)
    if ambient is not None:
        inherited = {key: value for key, value in ambient.items() if key in _TOP_LEVEL and key != "callbacks"}
        asked = {**(own or {}).get("configurable", {}), **config.get("configurable", {})}
        if TASK_KEY not in asked and any(key in asked for key in _COORDINATES):
            inherited.pop("configurable", None)  # it names a thread, so it is a run of its own
            inherited["metadata"] = _without(inherited.get("metadata") or {}, _COORDINATES)
        if isinstance(config.get("callbacks", []), list):  # a manager already holds those around it
            config = merge({"callbacks": ambient.get("callbacks")}, config)
        own = merge(merge(None, inherited), own)
    config = merge(own, config) if own else config

    limit = config.get("recursion_limit")
    if limit is not None and not limit >= 1:
        raise ValueError(f"recursion_limit must be at least 1, not {limit!r}.")
    if not (width := config.get("max_concurrency", 0)) >= 0:
        raise ValueError(f"max_concurrency cannot be {width!r}. For no limit of your own, leave it out.")
    configurable = config.get("configurable")
    task = configurable and configurable.get(TASK_KEY)
    if configurable and task and configurable.get("thread_id") != task.run.configurable.get("thread_id"):
        config["configurable"] = _without(configurable, (TASK_KEY, *_COORDINATES[1:]))
        config["metadata"] = _without(config.get("metadata") or {}, _COORDINATES)
        return config, None
    return config, task or None


def _without(mapping: Mapping[str, Any], keys: tuple[str, ...]) -> dict[str, Any]:
    return {key: value for key, value in mapping.items() if key not in keys}

"""What a handler is shown of a request, and what the request takes back from it."""

import copy
from collections.abc import Mapping
from typing import Any
from uuid import UUID

from pydantic import BaseModel

from rotonda.server._data import jsonify
from rotonda.server._problems import Refusal

Value = dict[str, Any]

_IDS = ("thread_id", "run_id", "assistant_id", "cron_id")
_SHOWN = (
    *_IDS,
    *("graph_id", "metadata", "values", "ids", "status", "limit", "offset", "if_exists", "ttl", "action"),
    *("name", "version", "config", "context", "schedule", "end_time"),
)


def value_of(arguments: Mapping[str, Any]) -> Value:
    """From a route's checked arguments. What the path says counts, whatever the body says."""
    body = arguments.get("body")
    fields = {**(body.model_dump() if isinstance(body, BaseModel) else {}), **arguments}
    value = {name: copy.deepcopy(fields[name]) for name in _SHOWN if name in fields}
    if isinstance(body, BaseModel) and "config" in value:
        value["config"] = body.model_dump(exclude_unset=True).get("config") or {}
    value.update((name, as_id(value[name])) for name in _IDS if name in value)
    return {**value, "metadata": value.get("metadata") or {}}


def as_id(given: Any) -> Any:
    """Handlers are promised a `UUID`, where the id is one."""
    try:
        return UUID(given) if isinstance(given, str) and str(UUID(given)) == given else given
    except ValueError:
        return given


def metadata_in(value: Value) -> Value:
    """As a handler left it."""
    metadata = jsonify.plain(value.get("metadata") or {}, frozenset())
    if not isinstance(metadata, dict):
        raise Refusal(403, f"A handler made the metadata a {type(metadata).__name__}, which must be a dict.")
    return metadata

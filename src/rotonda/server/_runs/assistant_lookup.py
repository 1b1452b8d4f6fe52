"""Finding the assistant that a request names."""

from __future__ import annotations

import time
import uuid
from functools import cache

from rotonda import _sql
from rotonda.server._auth.access import Reach
from rotonda.server._data.schema import Assistant, assistant_versions, assistants
from rotonda.server._data.table import Where
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs.services import Services

_NAMESPACE = uuid.uuid5(uuid.NAMESPACE_DNS, "assistants.rotonda")
_NO_SETTINGS = '{"config": {}, "context": {}}'


@cache
def default_assistant_id(graph_id: str) -> str:
    return str(uuid.uuid5(_NAMESPACE, graph_id))


def default_assistant(graph_id: str) -> Assistant:
    now = time.time()
    return Assistant(
        default_assistant_id(graph_id),
        1,
        graph_id,
        graph_id,
        None,
        None,
        {"created_by": "system"},
        _NO_SETTINGS,
        now,
        now,
    )


def add_assistant(sql: _sql.Run, assistant: Assistant) -> bool:
    return assistants.insert(sql, assistant) and assistant_versions.insert(sql, assistant)


async def add_default_assistants(services: Services) -> None:
    """One for each graph, unless it is there."""
    defaults = [default_assistant(graph_id) for graph_id in services.graphs.ids]
    await services.write(lambda sql: [add_assistant(sql, assistant) for assistant in defaults])


def vault_name(assistant: Assistant) -> str:
    return f"assistant {assistant.assistant_id} {assistant.version}"


def find_assistant(sql: _sql.Run, services: Services, reach: Reach, name: str) -> Assistant:
    """`name` is an assistant's id, or a graph's for its default assistant."""
    is_graph, name = name in services.graphs, services.graphs.id_of(name)
    assistant_id = default_assistant_id(name) if is_graph else name
    is_default = assistant_id in map(default_assistant_id, services.graphs.ids)  # which no filter hides
    this = Where(assistant_id=assistant_id) if is_default else reach.assistants(assistant_id=assistant_id)
    for found in assistants.select(sql, this):
        return found
    if is_graph:
        return default_assistant(name)
    raise not_found("assistant", name)


def assistant_for_run(sql: _sql.Run, services: Services, reach: Reach, name: str) -> Assistant:
    """Like `find_assistant`, and its graph must be served."""
    try:
        assistant = find_assistant(sql, services, reach, name)
    except Refusal:
        if name.count("-") != 4:  # not an id, so it was meant as a graph's name
            services.graphs.check(name, 422)
        raise
    services.graphs.check(assistant.graph_id, 422)
    return assistant

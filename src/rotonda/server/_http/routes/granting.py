"""What an `Auth`'s handlers are asked about a run, and what the run is told of its caller."""

import copy
import uuid
from collections.abc import Sequence
from fnmatch import fnmatchcase

from rotonda.server._auth.access import Action, Reach, Resource
from rotonda.server._auth.users import record_of
from rotonda.server._data import jsonify
from rotonda.server._http.routes.common import Call
from rotonda.server._http.routes.declaring import as_id, metadata_in
from rotonda.server._runs.accepting import Grant
from rotonda.server._runs.assistant_lookup import default_assistant_id
from rotonda.server._runs.bodies import Json

_KWARGS = ("input", "command", "config", "context", "webhook", "interrupt_before", "interrupt_after")


async def ask(
    call: Call, thread_id: str | None, body: Json, is_approval: bool = False
) -> tuple[Reach, Grant]:
    """The reach of the run's thread, and all that the server adds to the request."""
    reach, grant = await _ask_handlers(call, thread_id, body, is_approval)
    grant.changes["_user"] = None if call.caller.is_anonymous else record_of(call.caller)
    if "assistant_id" in body and (headers := _passed_headers(call)):  # a continuation keeps its run's
        config = grant.changes.get("config") or body.get("config") or {}
        grant.changes["config"] = {**config, "configurable": {**config.get("configurable", {}), **headers}}
    return reach, grant


def _passed_headers(call: Call) -> Json:
    settings = call.services.settings

    def is_among(name: str, patterns: Sequence[str]) -> bool:
        return any(fnmatchcase(name, pattern.lower()) for pattern in patterns)

    def is_passed(name: str) -> bool:
        """A pattern takes neither what signs a request in, nor what could pass for a key of the server's."""
        is_named = name in map(str.lower, settings.passed_headers)
        is_plain = (
            "_" not in name and name not in ("authorization", "cookie", "x-api-key") and "session" not in name
        )
        return is_named or (is_plain and is_among(name, settings.passed_headers))

    sent = call.request.headers.items() if settings.passed_headers else ()
    return {
        name: text for name, text in sent if is_passed(name) and not is_among(name, settings.withheld_headers)
    }


async def _ask_handlers(
    call: Call, thread_id: str | None, body: Json, is_approval: bool
) -> tuple[Reach, Grant]:
    need: tuple[Resource, Action] = ("approvals", "answer") if is_approval else ("threads", "create_run")
    if call.caller.user is None:
        return call.services.policy.at_most(call.caller, *need), Grant()
    run_id, name, graphs = uuid.uuid4(), body.get("assistant_id"), call.services.graphs
    is_graph = name is not None and name in graphs
    kwargs = {"config": {}, **{key: body[key] for key in _KWARGS if body.get(key) is not None}}
    value: Json = {
        "assistant_id": as_id(default_assistant_id(graphs.id_of(str(name))) if is_graph else name),
        "thread_id": as_id(thread_id),
        "run_id": run_id,
        "status": "pending",
        "metadata": copy.deepcopy(body.get("metadata") or {}),
        "multitask_strategy": body.get("multitask_strategy", "enqueue"),
        "prevent_insert_if_inflight": body.get("multitask_strategy") == "reject",
        "if_not_exists": body.get("if_not_exists", "reject"),
        "after_seconds": body.get("after_seconds", 0),
        "kwargs": copy.deepcopy(kwargs),
    }
    running = await call.to(*need, value)
    changed = {key: new for key, new in value["kwargs"].items() if key in _KWARGS and new != kwargs.get(key)}
    grant = Grant(
        str(run_id), changes={**jsonify.plain(changed, frozenset()), "metadata": metadata_in(value)}
    )
    if name is not None and not is_graph:
        grant.assistants = (await call.to("assistants", "read", {"assistant_id": as_id(name)})).reach
    if await _makes_thread(call, thread_id, body):
        made = {"thread_id": as_id(thread_id), "metadata": metadata_in(value), "if_exists": "do_nothing"}
        await call.to("threads", "create", made)
        grant.thread_metadata = metadata_in(made)
    return await _no_further_than_reading(running, thread_id, need[0]), grant


async def _makes_thread(call: Call, thread_id: str | None, body: Json) -> bool:
    if thread_id is None:
        return "keep" in (body.get("on_completion"), body.get("on_run_completed"))
    services = call.services
    return body.get("if_not_exists") == "create" and not await services.read(services.threads.get, thread_id)


async def _no_further_than_reading(call: Call, thread_id: str | None, resource: Resource) -> Reach:
    """A run shows its thread's state. A handler that only labels runs must not open others' threads."""
    if thread_id is not None and call.reach.filter is None:
        value = {"thread_id": as_id(thread_id)}
        return (await call.to(resource, "read", value)).reach
    return call.reach

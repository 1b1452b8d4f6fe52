"""Assistants: a graph with a config and a context, in versions."""

import json
import time
import uuid
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager
from typing import Annotated, Any, Literal

from fastapi import Query, Response
from msgspec.structs import asdict, replace
from pydantic import Field

from rotonda import _sql
from rotonda.observe._face import in_full
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Assistant, assistant_versions, assistants, crons
from rotonda.server._data.table import Where
from rotonda.server._http import replies
from rotonda.server._http.routes.common import Call, done, needs, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import masks, views
from rotonda.server._runs.assistant_lookup import add_assistant, find_assistant, vault_name
from rotonda.server._runs.bodies import Body, Config, Id, IfExists, Json, Page
from rotonda.server._runs.graphs import Graph
from rotonda.server._runs.removal import remove_thread
from rotonda.server._runs.services import log

router = new_router("assistants")

Creator = Annotated[Call, needs("assistants", "create")]
Reader = Annotated[Call, needs("assistants", "read")]
Searcher = Annotated[Call, needs("assistants", "search")]
Writer = Annotated[Call, needs("assistants", "update")]
Deleter = Annotated[Call, needs("assistants", "delete")]


class AssistantPatch(Body):
    graph_id: str | None = None
    name: str | None = None
    description: str | None = None
    config: Config = Config()
    context: Json = {}
    metadata: Json = {}


class AssistantCreate(AssistantPatch):
    graph_id: str
    assistant_id: uuid.UUID | None = None
    if_exists: IfExists = "raise"


class AssistantFilter(Body):
    metadata: Json = {}
    graph_id: str | None = None
    name: str | None = None

    def where(self, call: Call) -> Where:
        where = call.reach.assistants(graph_id=self.graph_id)
        if self.name:
            where.add("replace(lower(name), lower(?), '') <> lower(name)", self.name)
        return where


class AssistantSearch(AssistantFilter, Page):
    sort_by: Literal["assistant_id", "graph_id", "name", "created_at", "updated_at"] = "created_at"


class VersionSearch(Page):
    metadata: Json = {}


class Version(Body):
    version: Annotated[int, Field(ge=1, le=2**31)]


async def _find(call: Call, name: str) -> Assistant:
    return await call.services.read(find_assistant, call.services, call.reach, name)


async def _own(call: Call, name: str) -> Assistant:
    assistant = await _find(call, name)
    if not call.reach.covers(assistant.owner) and not await call.services.read(
        assistants.count, call.reach.where(assistant_id=assistant.assistant_id)
    ):
        raise Refusal(403, f"Assistant {name!r} is shared, so only an admin may change it.")
    return assistant


def _reply(call: Call, assistant: Assistant) -> Response:
    return call.reply(views.assistant(assistant, call.services.vault))


@router.post("/assistants")
async def create_assistant(call: Creator, body: AssistantCreate) -> Response:
    """An admin's assistants are for everyone. Anyone else's are their own."""
    services, now = call.services, time.time()
    services.graphs.check(body.graph_id)
    assistant_id, name = str(body.assistant_id or uuid.uuid4()), body.name or "Untitled"
    owner = None if call.caller.role == "admin" else call.caller.identity
    made = Assistant(
        assistant_id, 1, body.graph_id, name, body.description, owner, body.metadata, "", now, now
    )
    draft = str(uuid.uuid4())  # until it is known that the id is free
    made.request = services.vault.close(draft, {"config": body.config.given(), "context": body.context})
    if await services.write(lambda sql: add_assistant(sql, made)):
        services.vault.rename(draft, vault_name(made))
        return _reply(call, made)
    services.vault.forget(draft)
    if body.if_exists == "raise":
        raise Refusal(409, f"Assistant {assistant_id!r} exists already.")
    call = await call.to("assistants", "read", {"assistant_id": uuid.UUID(assistant_id)})
    return _reply(call, await _find(call, assistant_id))


@router.post("/assistants/search")
async def search_assistants(call: Searcher, body: AssistantSearch) -> Response:
    page = body.order, body.limit + 1, body.offset
    found = await call.services.read(assistants.search, body.where(call), body.metadata, *page)
    return call.page([views.assistant(each, call.services.vault) for each in found], body)


@router.post("/assistants/count")
async def count_assistants(call: Searcher, body: AssistantFilter) -> Response:
    return call.reply(await call.services.read(assistants.count, body.where(call), body.metadata))


@router.get("/assistants/{assistant_id}")
async def get_assistant(call: Reader, assistant_id: Id) -> Response:
    return _reply(call, await _find(call, assistant_id))


@router.patch("/assistants/{assistant_id}")
async def update_assistant(call: Writer, assistant_id: Id, body: AssistantPatch) -> Response:
    """Make a new version. Metadata is merged; config and context are replaced."""
    vault, given = call.services.vault, body.given()
    this = Where(assistant_id=(await _own(call, assistant_id)).assistant_id)
    if body.graph_id:
        call.services.graphs.check(body.graph_id)

    def add_version(sql: _sql.Run) -> Assistant:
        now = time.time()
        for old in assistants.update(sql, this, updated_at=now):
            [newest] = assistant_versions.select(sql, this, "version DESC", 1)
            labels = {name: given[name] for name in ("graph_id", "name", "description") if given.get(name)}
            settings = vault.open(vault_name(old), old.request)
            changes = masks.restored_settings(call.services, given, {**settings, "metadata": old.metadata})
            metadata = {**old.metadata, **changes.get("metadata", {})}
            new = replace(old, version=newest.version + 1, metadata=metadata, **labels)
            settings = {name: changes.get(name, value) for name, value in settings.items()}
            new.request = vault.close(vault_name(new), settings)
            assistant_versions.insert(sql, replace(new, created_at=now))
            return assistants.update(sql, this, **asdict(new))[0]
        raise not_found("assistant", assistant_id)

    return _reply(call, await call.services.write(add_version))


@router.delete("/assistants/{assistant_id}", status_code=204)
async def delete_assistant(call: Deleter, assistant_id: Id, delete_threads: bool = False) -> Response:
    """Its crons go with it."""
    services, assistant = call.services, await _own(call, assistant_id)
    this = Where(assistant_id=assistant.assistant_id)
    if delete_threads:
        used, own = (
            {"assistant_id": assistant.assistant_id},
            (await call.to("threads", "delete")).reach.where(),
        )
        for thread in await services.read(lambda sql: [*services.threads.scan(sql, own, used)]):
            await remove_thread(services, thread.thread_id)
    for version in await services.read(assistant_versions.select, this):
        services.vault.forget(vault_name(version))
    await services.write(
        lambda sql: [table.delete(sql, this) for table in (assistants, assistant_versions, crons)]
    )
    return done()


@router.post("/assistants/{assistant_id}/versions")
async def list_versions(call: Reader, assistant_id: Id, body: VersionSearch) -> Response:
    this = Where(assistant_id=(await _find(call, assistant_id)).assistant_id)
    page = "version DESC", body.limit + 1, body.offset
    found = await call.services.read(assistant_versions.search, this, body.metadata, *page)
    return call.page([views.assistant(each, call.services.vault) for each in found], body)


@router.post("/assistants/{assistant_id}/latest")
async def set_latest_version(call: Writer, assistant_id: Id, body: Version) -> Response:
    current = await _own(call, assistant_id)
    wanted = await call.services.read(assistant_versions.get, current.assistant_id, body.version)
    if wanted is None:
        raise not_found("version", body.version)
    wanted.created_at, wanted.updated_at = current.created_at, time.time()
    this = Where(assistant_id=current.assistant_id)
    await call.services.write(lambda sql: assistants.update(sql, this, **asdict(wanted)))
    return _reply(call, wanted)


@asynccontextmanager
async def _graph(call: Call, name: str) -> AsyncIterator[Graph]:
    assistant = await _find(call, name)
    config = call.services.vault.open(vault_name(assistant), assistant.request)["config"]
    async with call.services.graphs.open(assistant.graph_id, config, "assistants.read") as graph:
        yield graph


def _schemas(graph: Any, graph_id: str) -> Json:
    from rotonda.graph._face import declared, json_schema

    def attempt(describe: Callable[[], Any]) -> Any:
        try:
            return describe()
        except Exception as error:
            log.info("A schema of %r cannot be written as JSON Schema: %s", graph_id, error)
            return None

    builder, context = getattr(graph, "builder", None), attempt(graph.get_context_jsonschema)
    return {
        "graph_id": graph_id,
        "input_schema": attempt(graph.get_input_jsonschema),
        "output_schema": attempt(graph.get_output_jsonschema),
        "state_schema": attempt(
            lambda: json_schema(builder.state_schema if builder else declared(graph, "Input"))
        ),
        "config_schema": context,
        "context_schema": context,
    }


def _unmasked(value: Any) -> Response:
    """A schema names secret keys, and holds none of their values."""
    return Response(jsonify.encode(value), media_type="application/json")


@router.get("/assistants/{assistant_id}/graph", response_model=replies.Drawing)
async def get_graph(
    call: Reader,
    assistant_id: Id,
    xray: Annotated[str, Query(pattern=r"^([Tt]rue|[Ff]alse|[0-9]{1,3})$")] = "false",
) -> Response:
    """Nodes and edges. `xray` opens subgraphs: all of them, or to a depth."""
    depth = int(xray) if xray.isdigit() else xray.lower() == "true"
    async with _graph(call, assistant_id) as graph:
        return _unmasked(await call.services.call(lambda: graph.get_graph(xray=depth).to_json()))


@router.get("/assistants/{assistant_id}/shape", response_model=replies.Shape)
async def get_served_shape(call: Reader, assistant_id: Id) -> Response:
    """The name, version, nodes and edges that its checkpoints are stored with."""
    async with _graph(call, assistant_id) as graph:
        return _unmasked(in_full(json.loads(await call.services.call(graph._describe))))


@router.get("/assistants/{assistant_id}/schemas", response_model=replies.Schemas)
async def get_schemas(call: Reader, assistant_id: Id) -> Response:
    async with _graph(call, assistant_id) as graph:
        return _unmasked(await call.services.call(_schemas, graph, graph.name))


@router.get("/assistants/{assistant_id}/subgraphs")
async def get_subgraphs(call: Reader, assistant_id: Id, recurse: bool = False) -> Response:
    return await get_subgraph(call, assistant_id, "", recurse)


@router.get("/assistants/{assistant_id}/subgraphs/{namespace}")
async def get_subgraph(call: Reader, assistant_id: Id, namespace: str, recurse: bool = False) -> Response:
    async with _graph(call, assistant_id) as graph:
        found = graph.get_subgraphs(namespace=namespace or None, recurse=recurse)
        return _unmasked(
            await call.services.call(lambda: {name: _schemas(each, graph.name) for name, each in found})
        )

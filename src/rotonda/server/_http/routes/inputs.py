"""The form that starts a run: what it asks for, and the route that checks it before anything is stored."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from fastapi import Response
from pydantic import Field
from typing_extensions import TypedDict

from rotonda.graph._face import declared
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run
from rotonda.server._data.schema import runs as stored_runs
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import replies
from rotonda.server._http.routes import runs
from rotonda.server._http.routes.common import Call, Runner, Searcher, new_router
from rotonda.server._http.routes.continuing import Followed
from rotonda.server._problems import Refusal
from rotonda.server._runs import accepting, fitting, questions, states, typed
from rotonda.server._runs.bodies import Id, Json
from rotonda.server._runs.graphs import Graph

router = new_router("runs")


class InputForm(TypedDict):
    """A schema requires only the keys that the run needs, and has no default for a key that has a value."""

    graph_id: str
    input_schema: Json
    context_schema: Json | None
    input: Json
    context: Json
    accumulating: list[str]
    waiting: list[str]


class NewInput(Followed):
    graph_id: str | None = None
    thread_id: str | None = None
    input: Any = Field(default_factory=dict)
    context: Json = Field(default_factory=dict)
    drop_questions: list[str] = Field(default_factory=list)
    checkpoint_id: Id | None = Field(
        None, description="The end of the branch that takes it; by default the latest."
    )


@dataclass
class _Target:
    """The graph that is to run, and what its thread has so far."""

    graph_id: str
    thread: ThreadView | None = None
    values: Json = field(default_factory=dict)
    context: Json = field(default_factory=dict)
    waiting: list[str] = field(default_factory=list)


async def _target(call: Call, graph_id: str | None, thread_id: str | None) -> _Target:
    services = call.services
    if thread_id is None:
        if graph_id is None:
            raise Refusal(422, "Give a graph_id for a new thread, or the thread_id of one that exists.")
        return _Target(graph_id)
    thread = await (await call.to_thread("read", thread_id)).thread(thread_id)
    own = services.graphs.id_of(states.graph_id_of(thread))
    if own and graph_id not in (None, own):
        raise Refusal(409, f"Thread {thread_id!r} belongs to the graph {own!r}. Start a new thread instead.")
    target = _Target(own or graph_id or "", thread)
    if thread.graph:
        services.graphs.check_stored(thread.graph)
        values = (await states.state_of(services, thread)).values
        target.values = values if isinstance(values, dict) else {}
        target.waiting = [
            *await services.call(lambda: questions.unanswered(services, services.ledger.thread(thread_id)))
        ]
        if latest := await services.read(accepting.last_begun, thread_id, own):
            target.context = services.vault.show(latest.request).get("context") or {}
    return target


def _form(graph: Graph, target: _Target) -> InputForm:
    kind, builder = declared(graph, "Input"), getattr(graph, "builder", None)
    asked: Json = {}
    context = None
    with suppress(Exception):  # not every type can be written as JSON Schema
        asked = graph.get_input_jsonschema()
    with suppress(Exception):
        context = graph.get_context_jsonschema()
    names = {info.alias: name for name, info in getattr(kind, "model_fields", {}).items()}
    keys = {key: names.get(key, key) for key in asked.get("properties", ())}
    adding = [key for key, name in keys.items() if builder and graph.plan.keys.accumulates(name)]
    known = {key: target.values[name] for key, name in keys.items() if builder and name in target.values}
    # A TypedDict of the whole state calls every key required, although most are for its nodes to fill in.
    is_state = builder and kind is builder.state_schema and not typed.is_record(kind)
    return InputForm(
        graph_id=target.graph_id,
        input_schema=_asking(asked, [*keys] if is_state else [*known, *adding], [*known, *adding]),
        context_schema=context and _asking(context, [*target.context], [*target.context]),
        input={key: value for key, value in known.items() if key not in adding},
        context=target.context,
        accumulating=adding,
        waiting=target.waiting,
    )


def _asking(schema: Json, optional: list[str], without_default: list[str]) -> Json:
    if "properties" not in schema:
        return schema
    properties = {
        key: {word: part for word, part in each.items() if word != "default" or key not in without_default}
        for key, each in schema["properties"].items()
    }
    required = [key for key in schema.get("required", ()) if key not in optional]
    return {**schema, "properties": properties, "required": required}


@router.get("/input", response_model=InputForm)
async def get_input_form(
    call: Searcher, graph_id: str | None = None, thread_id: str | None = None
) -> Response:
    """What a new thread of a graph takes, or a thread that exists.

    `input` and `context` are what the thread has, but for the `accumulating` keys, to which input is added.
    `waiting` has the ids of the questions that new input would drop.
    """
    target = await _target(call, graph_id, thread_id)
    async with call.services.graphs.open(target.graph_id) as graph:
        form = await call.services.call(_form, graph, target)
    # A schema names secret keys, and holds none of their values.
    masked = jsonify.plain([form["input"], form["context"]], call.services.graphs.secret_keys)
    return Response(
        jsonify.encode({**form, "input": masked[0], "context": masked[1]}), media_type="application/json"
    )


def _check(graph: Graph, target: _Target, body: NewInput) -> None:
    form = _form(graph, target)
    parts = (
        ("input", declared(graph, "Input"), form["input_schema"], body.input, target.values),
        ("context", graph.context_schema, form["context_schema"], body.context, target.context),
    )
    found = []
    for name, kind, schema, given, known in parts:
        if schema and schema.get("required"):
            found += fitting.against_schema({"required": schema["required"]}, given, [name])
        found += typed.misfits(kind, given, known, [name])
    fitting.refuse(found)
    if unnamed := [each for each in target.waiting if each not in body.drop_questions]:
        raise Refusal(
            409,
            "This thread waits for an answer, and new input would drop its question. Answer it, or name it in "
            "drop_questions.",
            waiting=unnamed,
        )


async def _started_before(call: Call) -> Run | None:
    key = accepting.Order(call.reach, None, {}, call.request.headers.get("idempotency-key")).key
    found = await call.services.read(stored_runs.select, Where(idempotency_key=key)) if key else []
    return found[0] if found else None


@router.post("/input", response_model=replies.Run)
async def give_input(call: Runner, body: NewInput) -> Response:
    """Start a run, on a new thread or with the graph, config and context of a thread's latest run.

    `input` and `context` are checked against their types, and reach the graph as those. What does not fit gets
    422 with `misfits`. A second request with the same `Idempotency-Key` gets 409 with the first's `thread_id`.
    """
    if earlier := await _started_before(call):
        raise Refusal(409, "This form has started a run already.", thread_id=earlier.thread_id)
    target = await _target(call, body.graph_id, body.thread_id)
    async with call.services.graphs.open(target.graph_id) as graph:
        await call.services.call(_check, graph, target, body)
        has_context = graph.context_schema is not None
    request = {**body.as_request(), "input": body.input, "_typed": True, "on_completion": "keep"}
    request.update({"checkpoint": {"checkpoint_id": body.checkpoint_id}} if body.checkpoint_id else {})
    request.update({"context": body.context} if has_context else {}, assistant_id=target.graph_id)
    continues = bool(target.thread and target.thread.graph)
    return runs.created(call, await runs.start(call, body.thread_id, request, continues=continues))

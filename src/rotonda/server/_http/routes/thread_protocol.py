"""The thread protocol of `@langchain/react`: commands, which start ordinary runs, and a thread's events."""

from collections.abc import AsyncGenerator
from contextlib import aclosing
from functools import partial
from typing import Annotated, Any, TypeVar

from fastapi import Response
from fastapi.exceptions import RequestValidationError
from pydantic import BaseModel, Field, ValidationError

from rotonda.server._data.schema import Run
from rotonda.server._http.routes import following
from rotonda.server._http.routes.common import Call, Reader, Runner, new_router
from rotonda.server._http.routes.runs import start
from rotonda.server._problems import Refusal, refusal_for
from rotonda.server._runs import accepting, listening, thread_events
from rotonda.server._runs.bodies import MAX_PAGE, Body, Command, Config, Json, RunCreate
from rotonda.server._runs.dispatch import Event
from rotonda.server._runs.subscription import Subscription, heading_of
from rotonda.server._runs.thread_follower import ThreadFollower

router = new_router("runs")

Params = TypeVar("Params", bound=Body)

_STREAMED = {"stream_mode": [thread_events.MODE], "stream_subgraphs": True}
_INSTEAD = {
    "state.get": "GET the thread's /state",
    "state.listCheckpoints": "GET the thread's /history",
    "state.fork": "send run.start with config.configurable.checkpoint_id",
    "input.inject": "send run.start, which waits for the run under way",
    "agent.getTree": "follow the lifecycle channel",
    **{
        f"subscription.{name}": "POST to the thread's /stream/events"
        for name in ("subscribe", "unsubscribe", "reconnect")
    },
}


class ThreadCommand(BaseModel):
    id: Annotated[int, Field(ge=0, lt=2**53, strict=True)]
    method: str
    params: Json = {}


class _Response(BaseModel):
    interrupt_id: Annotated[str, Field(pattern="^[0-9a-f]{32}$")]
    response: Any


class _Responses(Command):
    responses: Annotated[list[_Response], Field(min_length=1, max_length=MAX_PAGE)]
    config: Config | None = None
    context: Json | None = None
    metadata: Json = {}


@router.post("/threads/{thread_id}/commands")
async def send_command(call: Runner, thread_id: str, body: ThreadCommand) -> Response:
    """`run.start` or `input.respond`. The run's events are at `/stream/events`."""
    code = "invalid_argument"
    try:
        if body.method == "run.start":
            run = await _start(call, thread_id, body.params)
        elif body.method == "input.respond":
            run = await _respond(call, thread_id, body.params)
        elif body.method in _INSTEAD:
            code = "not_supported"
            raise Refusal(400, f"This server does not offer {body.method}. Instead, {_INSTEAD[body.method]}.")
        else:
            code = "unknown_command"
            raise Refusal(400, f"There is no command {body.method!r}. Send run.start or input.respond.")
    except Refusal as refusal:
        if refusal.status == 409 and body.method == "input.respond":
            code = "no_such_interrupt"
        code = "permission_denied" if refusal.status == 403 else code
        refusal.body.update(type="error", id=body.id, error=code, message=refusal.body["detail"])
        raise
    # Clients tell by this which replayed events are of earlier runs.
    meta = {"applied_through_seq": await listening.seq_after_earlier_runs(call.services, run, run.created_at)}
    reply = {"type": "success", "id": body.id, "result": {"run_id": run.run_id}, "meta": meta}
    return call.reply(reply, following.headers(run))


def _checked(kind: type[Params], params: Json) -> Params:
    try:
        return kind.model_validate(params)
    except ValidationError as error:
        problems = [{**each, "loc": ("params", *each["loc"])} for each in error.errors()]
        raise refusal_for(RequestValidationError(problems)) from None


async def _start(call: Call, thread_id: str, params: Json) -> Run:
    given = {"multitask_strategy": params.get("multitaskStrategy"), **params, "if_not_exists": "create"}
    if isinstance(config := params.get("config"), dict) and isinstance(config.get("configurable"), dict):
        given.setdefault("checkpoint_id", config["configurable"].get("checkpoint_id"))
    request = _checked(RunCreate, given).given() | _STREAMED
    if not request["checkpoint"] and await _is_answer(call, thread_id, request.get("input")):
        request["command"] = {"resume": request.pop("input")}
    return await start(call, thread_id, request)


async def _is_answer(call: Call, thread_id: str, input: Any) -> bool:
    """On a paused thread the protocol takes input as the answer. But "no, wait" in a chat must approve nothing."""
    if input in (None, {}) or (isinstance(input, dict) and "messages" in input):
        return False
    thread = await call.services.call(call.services.ledger.thread, thread_id)
    return bool(thread and any(not pause.is_timer for pause in thread.interrupts))


async def _respond(call: Call, thread_id: str, params: Json) -> Run:
    asked = _checked(_Responses, {"responses": [params], **params})
    answers = {each.interrupt_id: each.response for each in asked.responses}
    if len(answers) < len(asked.responses):
        raise Refusal(422, "params.responses has two answers to one interrupt. Send one.")
    request = asked.model_dump(mode="json", exclude_unset=True, include={"config", "context", "metadata"})
    request["command"] = asked.model_dump(mode="json", exclude_unset=True, include={"update", "goto"})
    request["command"]["resume"] = answers
    # With settings of its own it gets none of the paused run's, whose credentials may be someone else's.
    config = request.get("config") or {}
    has_settings = request.get("context") or any(config.values())
    if has_settings and (latest := await call.services.read(accepting.last_begun, thread_id)):
        return await start(call, thread_id, {**request, **_STREAMED, "assistant_id": latest.assistant_id})
    kept = {name: request[name] for name in ("command", "metadata") if name in request}
    return await start(call, thread_id, kept | _STREAMED, continues=True)


@router.post("/threads/{thread_id}/stream/events")
async def subscribe(call: Reader, thread_id: str, body: Subscription) -> Response:
    """The events of the thread's latest run and of later ones. To reconnect, send the last `seq` as `since`."""
    if await call.services.read(call.services.threads.get, thread_id):  # else its first command may follow
        await call.thread(thread_id)
    follower = ThreadFollower(call.services, call.reach, thread_id, body, partial(call.thread, thread_id))

    async def batches() -> AsyncGenerator[list[Event], None]:
        async with aclosing(follower.batches()) as unfiltered:
            async for batch in unfiltered:
                read = ((heading_of(data), data) for data in batch)
                yield [Event(each.method, data, str(each.seq)) for each, data in read if body.wants(each)]

    return following.event_stream(call, batches(), {})

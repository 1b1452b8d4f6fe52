"""The pauses that wait for a person, and their answers."""

from collections.abc import Iterator
from typing import Annotated, Any, Literal

from fastapi import Path, Response
from typing_extensions import TypedDict

from rotonda.server._auth.users import user_of
from rotonda.server._data import jsonify
from rotonda.server._data.schema import answers
from rotonda.server._data.table import Where, page_of
from rotonda.server._data.threads import ThreadView
from rotonda.server._http.routes import following, runs
from rotonda.server._http.routes.common import Call, needs, new_router
from rotonda.server._problems import not_found
from rotonda.server._runs import views
from rotonda.server._runs.approvers import objection
from rotonda.server._runs.bodies import Body, Json, Limit, Offset, Page
from rotonda.server._runs.states import learn_secret_keys

router = new_router("approvals")

Searcher = Annotated[Call, needs("approvals", "search")]
Reader = Annotated[Call, needs("approvals", "read")]
Approver = Annotated[Call, needs("approvals", "answer")]
PauseId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_ORDERS = {"oldest": "state_updated_at", "deadline": "wake_at IS NULL, wake_at, state_updated_at"}


class AnswerBody(Body):
    answer: Any


class Approval(TypedDict):
    id: str
    value: Any
    response_schema: Json | None
    deadline: str | None
    approvers: list[str] | None
    thread_id: str
    graph_id: str | None
    owner: str | None
    metadata: Json
    waiting_since: str


def _waiting(call: Call, thread: ThreadView) -> Iterator[Json]:
    """What the caller may answer. A viewer answers nothing, and sees everything."""
    services, caller = call.services, call.caller
    user = None if caller.is_anonymous or caller.role == "viewer" else user_of(caller)
    learn_secret_keys(services, thread.thread_id, thread.graph)
    stored = services.ledger.thread(thread.thread_id)
    claimed = Where(thread_id=thread.thread_id).add("settled_at IS NULL")
    taken = {answer.interrupt_id for answer in answers.select(services.query, claimed)}
    for pause in stored.interrupts if stored else ():
        if pause.id not in taken and not pause.is_timer and not objection(pause, user):
            yield {
                "id": pause.id,
                "value": pause.value,
                "response_schema": pause.response_schema,
                "deadline": jsonify.timestamp(pause.deadline),
                "approvers": pause.approvers,
                "thread_id": thread.thread_id,
                "graph_id": thread.graph and services.graphs.id_of(thread.graph),
                "owner": thread.owner,
                "metadata": thread.metadata,
                "waiting_since": jsonify.timestamp(thread.state_updated_at),
            }


@router.get("/approvals", response_model=list[Approval])
async def list_approvals(
    call: Searcher,
    graph_id: str | None = None,
    thread_id: str | None = None,
    order: Literal["oldest", "deadline"] = "oldest",
    limit: Limit = 100,
    offset: Offset = 0,
) -> Response:
    """One entry for each pause that has no answer yet."""
    services = call.services
    where = call.reach.where(run_status="interrupted", thread_id=thread_id)
    if graph_id is not None:
        where.among("graph", services.graphs.names_of(graph_id))
    paused = services.threads.scan(services.query, where, None, _ORDERS[order])
    pauses = (pause for thread in paused for pause in _waiting(call, thread))
    return call.page(
        await services.call(page_of, pauses, limit + 1, offset), Page(limit=limit, offset=offset)
    )


@router.get("/approvals/{thread_id}/{interrupt_id}")
async def get_approval(call: Reader, thread_id: str, interrupt_id: PauseId) -> Response:
    """The pause while it waits, and afterwards who answered it."""
    services, thread = call.services, await call.thread(thread_id)
    for pause in await services.call(lambda: [*_waiting(call, thread)]):
        if pause["id"] == interrupt_id:
            return call.reply({**pause, "status": "waiting"})
    if (answer := await services.read(answers.get, thread_id, interrupt_id)) is None:
        raise not_found("approval", interrupt_id)
    who = {"answered_by": answer.answered_by, "answered_at": jsonify.timestamp(answer.answered_at)}
    return call.reply({"id": interrupt_id, "thread_id": thread_id, "status": "answered", **who})


@router.post("/approvals/{thread_id}/{interrupt_id}")
async def answer_approval(
    call: Approver, thread_id: str, interrupt_id: PauseId, body: AnswerBody, wait: bool = False
) -> Response:
    """Go on with the config, context and webhook of the run that paused. A second answer gets 409.

    With `wait`, the reply comes when the run has ended, and has its status and error.
    """
    command = {"command": {"resume": {interrupt_id: body.answer}}}
    run = await runs.start(call, thread_id, command, continues=True, is_approval=True)
    if wait:
        await call.services.dispatcher.wait(run)
        run = await call.run(thread_id, run.run_id)
    view = views.run(run, call.services.vault)
    # Not the whole run: an approver may not read its thread.
    shown = {name: view[name] for name in ("run_id", "thread_id", "status", "error")}
    return call.reply({**shown, "answered_by": run.started_by}, following.headers(run))

"""The pauses that wait for a person, and their answers."""

import time
from typing import Annotated, Any, Literal

from fastapi import Path, Response
from pydantic import BaseModel
from typing_extensions import TypedDict

from rotonda import observe
from rotonda.server._auth.users import User, user_of
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, answers
from rotonda.server._data.schema import runs as stored_runs
from rotonda.server._data.table import page_of
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import replies
from rotonda.server._http.routes import following, runs
from rotonda.server._http.routes.common import Call, needs, new_router
from rotonda.server._http.routes.declaring import as_id
from rotonda.server._problems import not_found
from rotonda.server._runs import answering, fitting, questions, views
from rotonda.server._runs.approvers import objection
from rotonda.server._runs.bodies import Id, Json, Limit, Offset, Page
from rotonda.server._runs.services import Services
from rotonda.types import Interrupt

router = new_router("approvals")

Searcher = Annotated[Call, needs("approvals", "search")]
Reader = Annotated[Call, needs("approvals", "read")]
Approver = Annotated[Call, needs("approvals", "answer")]
PauseId = Annotated[str, Path(pattern="^[0-9a-f]{32}$")]

_ORDERS = {"oldest": questions.oldest_first, "deadline": questions.most_urgent_first}


class AnswerBody(BaseModel):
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


class AnswerRun(TypedDict):
    """`misfits` are why the question's own type refused the answer. The question then still waits."""

    run_id: str
    thread_id: str
    status: str
    error: replies.Failure | None
    answered_by: str | None
    misfits: list[fitting.Misfit]


class Waiting(Approval):
    """`after` is the run of the caller's own answer, if `run_id` names it and it left the question open."""

    status: Literal["waiting"]
    after: AnswerRun | None


class _Closed(TypedDict):
    id: str
    thread_id: str
    value: Any  # null if it may have been for other approvers


class Answered(_Closed):
    """`asked_again` is what its task asks now. Only whoever answered gets the `error`.

    An answer that eager branches have `refused` leaves the question open, which waits again once they have stopped.
    """

    status: Literal["answered"]
    answered_by: str | None
    answered_at: str | None
    outcome: Literal["running", "went_on", "asked_again", "failed", "refused"]
    asked_again: Approval | None
    error: replies.Failure | None


class Unanswered(_Closed):
    status: Literal["expired", "withdrawn"]
    deadline: str | None


def _user(call: Call) -> User | None:
    """Whom a question's approvers are compared with. A viewer answers nothing, and sees everything."""
    return None if call.caller.is_anonymous or call.caller.role == "viewer" else user_of(call.caller)


def may_answer(call: Call, pause: Interrupt) -> bool:
    return not objection(pause, _user(call))


def _may_read(call: Call, visit: observe.Visit, pause: observe.Pause) -> bool:
    """Of a closed question. Only a task's latest one still names its approvers."""
    user = _user(call)
    if user is None or call.caller.role == "admin" or pause.answered_by == user["identity"]:
        return True
    names = {user["identity"], *user["permissions"]}
    return pause is visit.pauses[-1] and (pause.approvers is None or not names.isdisjoint(pause.approvers))


def _view(services: Services, asked: questions.Asked) -> Approval:
    thread, pause = asked
    return {
        "id": pause.id,
        "value": pause.value,
        "response_schema": pause.response_schema,
        "deadline": jsonify.timestamp(pause.deadline),
        "approvers": None if pause.approvers is None else [*pause.approvers],
        "thread_id": thread.thread_id,
        "graph_id": thread.graph and services.graphs.id_of(thread.graph),
        "owner": thread.owner,
        "metadata": thread.metadata,
        "waiting_since": jsonify.timestamp(thread.state_updated_at) or "",
    }


def _answer_run(services: Services, run: Run, still_waits: bool) -> AnswerRun:
    """Not the whole run: an approver may not read its thread."""
    error = views.run(run, services.vault)["error"]
    is_unfit = still_waits and error and error["error"] in ("ValidationError", "ValueError")
    return {
        "run_id": run.run_id,
        "thread_id": run.thread_id,
        "status": run.status,
        "error": error,
        "answered_by": run.started_by,
        "misfits": fitting.of_refused_answer(error["message"], ["answer"]) if is_unfit else [],
    }


def _outcome(
    services: Services, run: Run | None, visit: observe.Visit | None, asks_again: bool
) -> tuple[Any, Any]:
    """With its error. An answer's run waits for all eager branches, but its task may have got somewhere before."""
    has_failed = visit and visit.status == "failed"
    if not (run and run.is_active):
        error = views.run(run, services.vault)["error"] if run else None
        return "asked_again" if asks_again else "failed" if error or has_failed else "went_on", error
    try:
        is_taken = answering.was_taken_live(services, run)
    except ValueError as refusal:
        error = jsonify.plain(refusal, services.graphs.secret_keys)
        reasons = [str(each["limit"]) for each in fitting.of_refused_answer(error["message"], [])]
        return "refused", {**error, "message": "\n".join(reasons) or error["message"]}
    if is_taken and (asks_again or has_failed):
        return "asked_again" if asks_again else "failed", None
    return "running", None


def _standing(
    call: Call, thread: ThreadView, pause_id: str, run_id: str | None
) -> Waiting | Answered | Unanswered:
    """The history says what became of a question. The server's claim only covers an answer that is on its way."""
    services, thread_id = call.services, thread.thread_id
    claim = answers.get(services.query, thread_id, pause_id)
    run = claim and stored_runs.get(services.query, claim.run_id)
    waiting = {each.pause.id: each for each in questions.answerable(services, thread)}
    own = {name: each for name, each in waiting.items() if may_answer(call, each.pause)}
    if pause_id in own:
        is_named = run and run.run_id == run_id and run.started_by == call.caller.identity
        after = _answer_run(services, run, still_waits=True) if run and is_named else None
        return {**_view(services, own[pause_id]), "status": "waiting", "after": after}
    if pause_id in waiting:
        raise not_found("approval", pause_id)
    visit, pause = questions.in_history(services, thread_id, pause_id) or (None, None)
    question = pause.question if visit and pause and _may_read(call, visit, pause) else None
    about: _Closed = {"id": pause_id, "thread_id": thread_id, "value": question}
    if pause and pause.answered:
        who, when = pause.answered_by, pause.answered_at
    elif claim and run and (run.is_active or (not pause and run.status == "success")):
        who, when = claim.answered_by, claim.answered_at
    elif pause:
        is_late = pause.expired or (pause.deadline is not None and pause.deadline <= time.time())
        deadline = jsonify.timestamp(pause.deadline)
        return {**about, "status": "expired" if is_late else "withdrawn", "deadline": deadline}
    else:
        raise not_found("approval", pause_id)
    run = run if run and run.started_by == who else None
    again = next((own[each.id] for each in visit.pauses if each.id in own), None) if visit else None
    outcome, error = _outcome(services, run, visit, again is not None)
    return {
        **about,
        "status": "answered",
        "answered_by": who,
        "answered_at": jsonify.timestamp(when),
        "outcome": outcome,
        "asked_again": again and _view(services, again),
        "error": error if who == call.caller.identity else None,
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
    where = call.reach.where(thread_id=thread_id)
    if graph_id is not None:
        where.among("graph", services.graphs.names_of(graph_id))
    found, user = _ORDERS[order](services, where), _user(call)
    pauses = (_view(services, each) for each in found if not objection(each.pause, user))
    return call.page(
        await services.call(page_of, pauses, limit + 1, offset), Page(limit=limit, offset=offset)
    )


@router.get("/approvals/{thread_id}/{interrupt_id}", response_model=Waiting | Answered | Unanswered)
async def get_approval(
    call: Reader, thread_id: str, interrupt_id: PauseId, run_id: Id | None = None
) -> Response:
    """The pause while it waits, and afterwards what became of it. `run_id` is that of an answer to it."""
    thread = await call.thread(thread_id)
    return call.reply(await call.services.call(_standing, call, thread, interrupt_id, run_id))


async def check_answers(call: Call, thread: ThreadView, given: Json) -> None:
    """By the ids of their questions. One that comes too late, or from someone else, is for its run to refuse."""

    def check() -> None:
        for _, pause in questions.answerable(call.services, thread):
            if pause.id in given and may_answer(call, pause):
                fitting.refuse(fitting.against_schema(pause.response_schema, given[pause.id], ["answer"]))

    await call.services.call(check)


@router.post("/approvals/{thread_id}/{interrupt_id}", response_model=AnswerRun)
async def answer_approval(
    call: Approver, thread_id: str, interrupt_id: PauseId, body: AnswerBody, wait: bool = False
) -> Response:
    """Go on with the config, context and webhook of the run that paused. A second answer gets 409.

    An answer that does not fit the pause's `response_schema` gets 422 with `misfits`, and is not stored.
    With `wait`, the reply comes when the run has ended, and has its status and error.
    """
    reading = await call.to("approvals", "read", {"thread_id": as_id(thread_id)})
    thread = await reading.thread(thread_id)
    await check_answers(call, thread, {interrupt_id: body.answer})
    command = {"command": {"resume": {interrupt_id: body.answer}}}
    run = await runs.start(call, thread_id, command, continues=True, is_approval=True)
    if wait:
        await call.services.dispatcher.wait(run)
        run = await call.run(thread_id, run.run_id)
    still_waits = run.status == "error" and await call.services.call(
        lambda: any(each.pause.id == interrupt_id for each in questions.answerable(call.services, thread))
    )
    return call.reply(_answer_run(call.services, run, still_waits), following.headers(run))

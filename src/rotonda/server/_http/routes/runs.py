"""Starting, listing, cancelling and deleting runs."""

from typing import Annotated, Literal

from fastapi import Body as FromBody
from fastapi import Query, Response
from pydantic import Field, TypeAdapter, ValidationError

from rotonda.server._data.schema import Run, runs
from rotonda.server._data.table import Where
from rotonda.server._http import replies
from rotonda.server._http.routes import following, granting
from rotonda.server._http.routes.common import Call, Deleter, Reader, Runner, Writer, done, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import accepting, views
from rotonda.server._runs.bodies import (
    MAX_PAGE,
    Body,
    Id,
    Json,
    Limit,
    Offset,
    Page,
    RunCreate,
)
from rotonda.server._runs.dispatch import FROM_THE_START

router = new_router("runs")

_ID: TypeAdapter[str] = TypeAdapter(Id)

CancelAction = Literal["interrupt", "rollback"]
RunStatus = Literal["pending", "running", "error", "success", "timeout", "interrupted"]


class BatchRun(RunCreate):
    thread_id: Id | None = None


class RunsCancel(Body):
    thread_id: str | None = None
    run_ids: Annotated[list[str], Field(max_length=MAX_PAGE)] | None = None
    status: Literal["pending", "running", "all"] | None = None


async def _check_new_id(call: Call, thread_id: str) -> None:
    try:
        _ID.validate_python(thread_id)
    except ValidationError:
        if not await call.services.read(call.services.threads.count, call.reach.where(thread_id=thread_id)):
            raise Refusal(
                422, "A new thread's id has 1 to 256 characters, with no slash or control character."
            ) from None


async def start(
    call: Call,
    thread_id: str | None,
    body: Json,
    *,
    continues: bool = False,
    part: str = "",
    is_approval: bool = False,
    key: str | None = None,
) -> Run:
    """Afterwards `call` has the reach that the run was given."""
    key = key or call.request.headers.get("idempotency-key")
    if key is not None and not 0 < len(key) <= 255:
        raise Refusal(422, "An Idempotency-Key has 1 to 255 characters.")
    call.reach, grant = await granting.ask(call, thread_id, body, is_approval)
    if thread_id is not None and body.get("if_not_exists") == "create":
        await _check_new_id(call, thread_id)
    order = accepting.Order(call.reach, thread_id, body, key and key + part, continues, grant=grant)
    return await accepting.accept(call.services, order)


def created(call: Call, run: Run) -> Response:
    return call.reply(views.run(run, call.services.vault), following.headers(run))


@router.post("/threads/{thread_id}/runs", response_model=replies.Run)
async def create_run(call: Runner, thread_id: str, body: RunCreate) -> Response:
    """Start a run in the background. With an `Idempotency-Key` header, a retry starts no second one."""
    return created(call, await start(call, thread_id, body.given()))


@router.post("/threads/{thread_id}/runs/wait")
async def wait_for_run(call: Runner, thread_id: str, body: RunCreate) -> Response:
    """Run, and answer with the final state."""
    run = await start(call, thread_id, body.given())
    return await following.result(call, run, body.on_disconnect == "cancel")


@router.post("/threads/{thread_id}/runs/stream")
async def stream_run(call: Runner, thread_id: str, body: RunCreate) -> Response:
    """Run, and answer with server-sent events."""
    run = await start(call, thread_id, body.given())
    return following.stream(call, run, FROM_THE_START, body.on_disconnect == "cancel")


@router.post("/runs")
async def create_run_without_thread(call: Runner, body: RunCreate) -> Response:
    return created(call, await start(call, None, body.given()))


@router.post("/runs/wait")
async def wait_for_run_without_thread(call: Runner, body: RunCreate) -> Response:
    return await following.result(call, await start(call, None, body.given()), body.on_disconnect == "cancel")


@router.post("/runs/stream")
async def stream_run_without_thread(call: Runner, body: RunCreate) -> Response:
    run = await start(call, None, body.given())
    return following.stream(call, run, FROM_THE_START, body.on_disconnect == "cancel")


@router.post("/runs/batch")
async def create_runs(
    call: Runner, bodies: Annotated[list[BatchRun], FromBody(max_length=MAX_PAGE)]
) -> Response:
    """Start runs in order. If one is refused, those before it stay accepted, and the refusal lists them."""
    started: list[Run] = []
    for at, body in enumerate(bodies):
        try:
            started.append(await start(call, body.thread_id, body.given(), part=f"\n{at}"))
        except Refusal as refusal:
            refusal.body["accepted"] = [{"thread_id": run.thread_id, "run_id": run.run_id} for run in started]
            raise
    return call.reply([views.run(run, call.services.vault) for run in started])


@router.post("/runs/cancel", status_code=204)
async def cancel_runs(call: Writer, body: RunsCancel, action: CancelAction = "interrupt") -> Response:
    if body.run_ids is None and not (body.status or body.thread_id):
        raise Refusal(422, "Say which runs to cancel, with status, thread_id or run_ids.")
    status = None if body.status == "all" else body.status
    which = call.reach.runs(thread_id=body.thread_id, status=status)
    await accepting.cancel(
        call.services,
        which if body.run_ids is None else which.among("run_id", body.run_ids),
        action,
        call.reach.restricted,
    )
    return done()


@router.get("/threads/{thread_id}/runs", response_model=list[replies.Run])
async def list_runs(
    call: Reader,
    thread_id: str,
    limit: Limit = 10,
    offset: Offset = 0,
    status: RunStatus | None = None,
    select: Annotated[list[str] | None, Query()] = None,
) -> Response:
    thread, page = await call.thread(thread_id), Page(limit=limit, offset=offset, select=select)
    where = call.reach.runs(thread_id=thread.thread_id, status=status)
    found = await call.services.read(runs.select, where, page.order, limit + 1, offset)
    return call.page([views.run(run, call.services.vault) for run in found], page)


@router.get("/threads/{thread_id}/runs/{run_id}", response_model=replies.Run)
async def get_run(call: Reader, thread_id: str, run_id: Id) -> Response:
    return call.reply(views.run(await call.run(thread_id, run_id), call.services.vault))


@router.post("/threads/{thread_id}/runs/{run_id}/cancel", status_code=204)
async def cancel_run(
    call: Writer, thread_id: str, run_id: Id, wait: bool = False, action: CancelAction = "interrupt"
) -> Response:
    run = await call.run(thread_id, run_id)
    if not await accepting.cancel(call.services, Where(run_id=run_id), action, call.reach.restricted):
        raise not_found("active run", run_id)
    if wait:
        await call.services.dispatcher.wait(run)
    return done()


@router.delete("/threads/{thread_id}/runs/{run_id}", status_code=204)
async def delete_run(call: Deleter, thread_id: str, run_id: Id) -> Response:
    """Forget a run that has ended. Its checkpoints stay."""
    if (await call.run(thread_id, run_id)).is_active:
        raise Refusal(409, f"Run {run_id!r} has not ended. Cancel it first.")
    await call.services.write(lambda sql: runs.delete(sql, Where(run_id=run_id)))
    return done()

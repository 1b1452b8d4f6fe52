"""The route that retries, goes on from a breakpoint, or forks."""

from dataclasses import replace
from typing import Any

from fastapi import Response
from pydantic import Field

from rotonda.server._data.threads import ThreadView
from rotonda.server._http import replies
from rotonda.server._http.routes import approvals, granting, runs, state
from rotonda.server._http.routes.common import Call, Runner, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import fitting, states, typed, views
from rotonda.server._runs.bodies import Body, Id, Json, StreamMode
from rotonda.studio._face import UnfitEditError, revise
from rotonda.types import Overwrite

router = new_router("runs")


class Continuation(Body):
    checkpoint_id: Id | None = None
    values: Json = Field(default_factory=dict)
    as_node: str | None = None
    answers: Json = Field(default_factory=dict)
    interrupt_before: list[str] | None = None
    stream_mode: list[StreamMode] | None = None
    stream_subgraphs: bool | None = None


@router.post("/threads/{thread_id}/continue", response_model=replies.Run)
async def continue_thread(call: Runner, thread_id: str, body: Continuation) -> Response:
    """Run on with the assistant, config and context of the thread's latest run.

    At an older `checkpoint_id` this forks. `values` replace those keys first, past their reducers and in the
    form that `/diff` shows, as if `as_node` had set them. `answers` are by the ids of pauses.
    """
    call = await call.to_thread("update" if body.values else "read", thread_id)
    thread = await call.thread(thread_id)
    if body.values and body.answers:
        raise Refusal(422, "Give values or answers, not both: an edit drops the questions that wait.")
    address = {"checkpoint_id": body.checkpoint_id} if body.checkpoint_id else {}
    if address or body.values:
        snapshot = await states.state_of(call.services, thread, address)
        if snapshot.created_at is None:
            raise not_found("checkpoint", body.checkpoint_id)
        if body.values:
            reach, _ = await granting.ask(call, thread_id, {})  # or a refused run would leave its edit behind
            await replace(call, reach=reach).thread(thread_id)
            address = await _edit(call, thread, address, snapshot.values, body)
    request = body.model_dump(
        include={"interrupt_before", "stream_mode", "stream_subgraphs"}, exclude_none=True
    )
    request.update(checkpoint=address, multitask_strategy="reject")
    if body.answers:
        await approvals.check_answers(call, thread, body.answers)
        request["command"] = {"resume": body.answers}
    return runs.created(call, await runs.start(call, thread_id, request, continues=True))


async def _edit(call: Call, thread: ThreadView, address: Json, old: Any, body: Continuation) -> Json:
    if not isinstance(old, dict):
        raise Refusal(422, "Only a state with keys can be edited here.")
    call.services.graphs.check_stored(graph_id := states.graph_id_of(thread))
    values = {}
    async with call.services.graphs.open(graph_id, views.config_of(thread.thread_id)) as graph:
        for key, new in body.values.items():
            try:
                revised = revise(old.get(key), new, call.services.graphs.secret_keys)
            except UnfitEditError as unfit:
                fitting.refuse(fitting.of_error(unfit.cause, ["values", key, *unfit.path]))
            values[key] = Overwrite(typed.edited(graph, key, old.get(key), revised, ["values", key]))
    update = state.Update.model_construct(values=values, as_node=body.as_node)
    saved = await state.edit(call, thread, address, [state.Superstep.model_construct(updates=[update])])
    return {"checkpoint_id": saved["configurable"]["checkpoint_id"]}

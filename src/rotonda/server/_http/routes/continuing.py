"""The route that retries, goes on from a breakpoint, or forks."""

from dataclasses import replace

from fastapi import Response
from pydantic import Field

from rotonda.engine.subgraphs import without_ids
from rotonda.errors import NotInHistoryError
from rotonda.observe._face import History
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import replies
from rotonda.server._http.routes import approvals, granting, runs, state
from rotonda.server._http.routes.common import Call, Runner, new_router
from rotonda.server._problems import Refusal, not_found
from rotonda.server._runs import fitting, states, typed, views
from rotonda.server._runs.bodies import Body, Id, Json, StreamMode
from rotonda.server._runs.graphs import Graph
from rotonda.studio._face import UnfitEditError, revise
from rotonda.types import Overwrite

router = new_router("runs")


class Followed(Body):
    """How a page follows its run. `interrupt_before` adds to the graph's own, as `outer:inner` in a subgraph."""

    interrupt_before: list[str] | None = None
    stream_mode: list[StreamMode] | None = None
    stream_subgraphs: bool | None = None

    def as_request(self) -> Json:
        request = self.model_dump(include={"stream_mode", "stream_subgraphs"}, exclude_none=True)
        return {
            **request,
            **dict.fromkeys(("interrupt_before", "interrupt_after")),  # not those of the run before
            "_added_breakpoints": self.interrupt_before or None,
            "multitask_strategy": "reject",
        }


class Continuation(Followed):
    checkpoint_id: Id | None = None
    values: Json = Field(default_factory=dict)
    as_node: str | None = None
    answers: Json = Field(default_factory=dict)


@router.post("/threads/{thread_id}/continue", response_model=replies.Run)
async def continue_thread(call: Runner, thread_id: str, body: Continuation) -> Response:
    """Run on with the assistant, config and context of the thread's latest run.

    At a `checkpoint_id`, which may be a subgraph's, this forks. `values` replace those keys first, past their
    reducers and in the form that `/diff` shows; the last step's routers then choose again, or those of `as_node`.
    A fork or an edit stops at a breakpoint that is next. `answers` are by the ids of pauses.
    """
    call = await call.to_thread("update" if body.values else "read", thread_id)
    thread = await call.thread(thread_id)
    if body.values and body.answers:
        raise Refusal(422, "Give values or answers, not both: an edit drops the questions that wait.")
    address = (
        await call.services.call(_address, call, thread_id, body.checkpoint_id) if body.checkpoint_id else {}
    )
    is_fork = bool(address or body.values) and not body.answers
    if body.values:
        reach, _ = await granting.ask(call, thread_id, {})  # or a refused run would leave its edit behind
        await replace(call, reach=reach).thread(thread_id)
        address = await _edit(call, thread, address, body)
    request = {**body.as_request(), "checkpoint": _for_a_run(address), "_is_fork": is_fork or None}
    if body.answers:
        await approvals.check_answers(call, thread, body.answers)
        request["command"] = {"resume": body.answers}
        if not address:  # an eager run that is still going takes it
            request["multitask_strategy"] = "enqueue"
    return runs.created(call, await runs.start(call, thread_id, request, continues=True))


def _address(call: Call, thread_id: str, checkpoint_id: str) -> Json:
    try:
        rows, stored = History(call.services.saver, thread_id).find(checkpoint_id)
    except NotInHistoryError:
        raise not_found("checkpoint", checkpoint_id) from None
    if not (saved := rows.namespace and rows.load(stored)):
        return {"checkpoint_id": checkpoint_id}
    places = {**saved.step.parents, rows.namespace: checkpoint_id}
    return {"checkpoint_id": checkpoint_id, "checkpoint_ns": rows.namespace, "checkpoint_map": places}


def _for_a_run(address: Json) -> Json:
    """A run starts in the outermost graph."""
    if not (namespace := address.get("checkpoint_ns")):
        return address
    return {"checkpoint_map": {**address["checkpoint_map"], namespace: address["checkpoint_id"]}}


def _graph_at(graph: Graph, namespace: str) -> Graph:
    name = without_ids(namespace)
    for _, inner in graph.get_subgraphs(namespace=name, recurse=True) if name else [("", graph)]:
        return inner
    raise Refusal(422, f"The graph does not declare the subgraph {name!r}, so its state cannot be edited.")


async def _edit(call: Call, thread: ThreadView, address: Json, body: Continuation) -> Json:
    old = (await states.state_of(call.services, thread, address)).values
    if not isinstance(old, dict):
        raise Refusal(422, "Only a state with keys can be edited here.")
    call.services.graphs.check_stored(graph_id := states.graph_id_of(thread))
    values = {}
    async with call.services.graphs.open(graph_id, views.config_of(thread.thread_id)) as outermost:
        graph = _graph_at(outermost, address.get("checkpoint_ns", ""))
        for key, new in body.values.items():
            try:
                revised = revise(old.get(key), new, call.services.graphs.secret_keys)
            except UnfitEditError as unfit:
                fitting.refuse(fitting.of_error(unfit.cause, ["values", key, *unfit.path]))
            values[key] = Overwrite(typed.edited(graph, key, old.get(key), revised, ["values", key]))
    update = state.Update.model_construct(values=values, as_node=body.as_node)
    saved = await state.edit(call, thread, address, [state.Superstep.model_construct(updates=[update])])
    return {**address, "checkpoint_id": saved["configurable"]["checkpoint_id"]}

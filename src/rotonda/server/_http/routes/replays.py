"""The route that tries a served graph on recorded threads."""

from functools import partial
from typing import Annotated, Literal

from fastapi import Response
from pydantic import Field

from rotonda import observe
from rotonda.errors import NotInHistoryError
from rotonda.server._http.routes.common import Searcher, new_router
from rotonda.server._problems import Refusal
from rotonda.server._runs.bodies import MAX_PAGE, Body, Id, Json, Limit

router = new_router("history")


class ReplayRequest(Body):
    graph_id: Id
    run: list[str] = Field([], description="The nodes that run today's code; `outer|inner` in a subgraph.")
    compare: Literal["state", "route"] | list[str] = Field("state", description="What must stay the same.")
    thread_ids: Annotated[list[str], Field(min_length=1, max_length=MAX_PAGE)] | None = None
    limit: Limit = Field(
        100, description="Without `thread_ids`: this many of the graph's threads, the newest."
    )
    status: Literal["running", "interrupted", "failed", "done"] | None = None
    metadata: Json | None = None
    newer_than: Annotated[float, Field(gt=0, le=10**10)] | None = Field(None, description="In seconds.")
    config: Json | None = None
    context: Json | None = None


@router.post("/replays", response_model=observe.ReplayReport)
async def replay(call: Searcher, body: ReplayRequest) -> Response:
    """Take recorded threads again with the served graph, and report those that differ. For admins.

    No model, tool or task is called, and nothing is written. Each difference has all its threads as `examples`,
    each with the `old` and `new` step.
    """
    services = call.services
    if call.caller.role != "admin" or not call.reach.is_whole:
        raise Refusal(
            403, "Only an admin who reads every thread may replay, since that runs the nodes' code."
        )

    def newest() -> list[str]:
        filters = body.model_dump(include={"status", "metadata", "newer_than"})
        names = services.graphs.names_of(services.graphs.id_of(body.graph_id))
        pages = (
            services.saver.threads(graph=name, newest_first=True, limit=body.limit, **filters)
            for name in names
        )
        found = sorted((thread for page in pages for thread in page), key=lambda thread: -thread.changed_at)
        return [thread.thread_id for thread in found[: body.limit]]

    async with services.graphs.open(body.graph_id, body.config) as graph:
        options = body.model_dump(include={"run", "compare", "config", "context"})
        try:
            chosen = iter(await services.call(newest)) if body.thread_ids is None else body.thread_ids
            report = await services.call(
                partial(observe.replay_threads, graph, chosen, examples=None, **options)
            )
        except NotInHistoryError as error:
            raise Refusal(404, str(error)) from None
        except ValueError as error:
            raise Refusal(422, str(error)) from None
    return await services.call(lambda: call.reply(observe.to_json(report)))

"""What routes share. A route takes one of `Reader`, `Writer`, ... and so says what it needs of its caller."""

from collections.abc import Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader
from pydantic import TypeAdapter, ValidationError
from starlette.types import Receive, Scope, Send

from rotonda.server._auth.access import Action, Caller, Reach, reach_of
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, runs
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import paths
from rotonda.server._problems import Refusal, not_found, stopping, unauthenticated
from rotonda.server._runs import views
from rotonda.server._runs.accepting import find_thread
from rotonda.server._runs.bodies import Page, Problem
from rotonda.server._runs.services import Services
from rotonda.server._runs.states import learn_secret_keys


def new_router(tag: str) -> APIRouter:
    refused = {"model": Problem, "description": "Refused"}
    return APIRouter(tags=[tag], responses={"4XX": refused}, route_class=_Route)


class _Route(APIRoute):
    """Calls a route that takes only a `Call`, ids and a body directly, which spares a run much of its cost.

    FastAPI's general handler serves the other routes, and words every refusal of a request's shape.
    """

    def handle(self, scope: Scope, receive: Receive, send: Send) -> Coroutine[Any, Any, None]:
        paths.restore_slashes(scope)
        return super().handle(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        general = super().get_route_handler()
        kinds = get_type_hints(self.endpoint, include_extras=True)
        returns, call = kinds.pop("return", None), kinds.pop("call", None)
        if returns is not Response or not call or not kinds.keys() <= {"body", *self.param_convertors}:
            return general
        needs = call.__metadata__[0].dependency
        checks = {name: TypeAdapter(kind).validate_python for name, kind in kinds.items()}

        async def direct(request: Request) -> Response:
            given = {**request.path_params, "body": request.scope.pop("rotonda.body", None)}
            try:
                arguments = {name: check(given[name]) for name, check in checks.items()}
            except ValidationError:
                return await general(request)
            reply: Response = await self.endpoint(call=await needs(request), **arguments)
            return reply

        return direct


@dataclass
class Call:
    """One request, by a caller who may do what its route needs."""

    request: Request
    services: Services
    caller: Caller
    reach: Reach

    def reply(self, value: Any, headers: Mapping[str, str] | None = None, status: int = 200) -> Response:
        """JSON, with secret keys masked."""
        body = jsonify.encode(value, self.services.graphs.secret_keys)
        return Response(body, status, headers, "application/json")

    def page(self, found: Sequence[views.View], asked: Page) -> Response:
        """`found` may have one more than was asked for, to show that another page follows."""
        more = {"X-Pagination-Next": str(asked.offset + asked.limit)} if len(found) > asked.limit else None
        return self.reply([views.selected(view, asked.select) for view in found[: asked.limit]], more)

    async def thread(self, thread_id: str) -> ThreadView:
        thread = await self.services.read(find_thread, self.services, self.reach, thread_id)
        await self._learn_secret_keys(thread_id, thread.graph)
        return thread

    async def run(self, thread_id: str, run_id: str) -> Run:
        run = await self.services.read(runs.get, run_id)
        if run is None or run.thread_id != thread_id or not self.reach.covers(run.owner):
            raise not_found("run", run_id)
        await self._learn_secret_keys(thread_id, run.graph_id)
        return run

    async def _learn_secret_keys(self, thread_id: str, graph_id: str | None) -> None:
        if graph_id and not self.services.graphs.knows_secrets_of(graph_id):
            await self.services.call(learn_secret_keys, self.services, thread_id, graph_id)


class _Needs(APIKeyHeader):
    """The gate has read the key. The base class only puts it in the OpenAPI document."""

    def __init__(self, action: Action, *, changes: bool = False) -> None:
        super().__init__(name="X-Api-Key", scheme_name="APIKeyHeader")
        self._action = action
        self._changes = changes

    async def __call__(self, request: Request) -> Call:  # type: ignore[override]
        if (caller := request.scope.get("rotonda.caller")) is None:
            raise unauthenticated()
        services = request.app.state.services
        reach = reach_of(caller, self._action, services.settings.runners_may_reroute)
        if self._changes and services.read_only:
            raise Refusal(403, "This server has opened its database read-only.")
        if self._changes and services.stopping:
            raise stopping()
        if services.read_only:
            await services.call(services.learn_secret_keys)
        return Call(request, services, caller, reach)


def done() -> Response:
    return Response(status_code=204)


Reader = Annotated[Call, Depends(_Needs("read"))]
Writer = Annotated[Call, Depends(_Needs("write", changes=True))]
ApprovalReader = Annotated[Call, Depends(_Needs("see approvals"))]
Approver = Annotated[Call, Depends(_Needs("answer approvals", changes=True))]

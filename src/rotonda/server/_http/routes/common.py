"""What routes share.

A route declares its resource and action in the type of `call`: `Annotated[Call, needs("crons", "read")]`, or for
threads `Reader`, `Searcher`, `Writer`, `Deleter` or `Runner`. It then gets records only by `call.thread`, `call.run`,
and queries that begin with `call.reach.where()`, `.runs()` or `.assistants()`. For a further resource or action it
takes `await call.to(resource, action, value)`. It starts runs only by `runs.start`, which asks about each one; until
then a `Runner` reaches nothing.
"""

from collections.abc import Awaitable, Callable, Coroutine, Mapping, Sequence
from dataclasses import dataclass
from functools import wraps
from typing import Annotated, Any, get_type_hints

from fastapi import APIRouter, Depends, Request, Response
from fastapi.routing import APIRoute
from fastapi.security import APIKeyHeader
from pydantic import TypeAdapter, ValidationError
from starlette.types import Receive, Scope, Send

from rotonda.server._auth.access import READING, Action, Caller, Reach, Resource
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, runs
from rotonda.server._data.threads import ThreadView
from rotonda.server._http import paths
from rotonda.server._http.routes import declaring
from rotonda.server._problems import Refusal, not_found, stopping
from rotonda.server._runs import views
from rotonda.server._runs.accepting import find_thread
from rotonda.server._runs.bodies import Body, Page, Problem, RunSettings
from rotonda.server._runs.services import Services
from rotonda.server._runs.states import learn_secret_keys


def new_router(tag: str) -> APIRouter:
    refused = {"model": Problem, "description": "Refused"}
    return APIRouter(tags=[tag], responses={"4XX": refused}, route_class=_Route)


class _Route(APIRoute):
    """Calls a route that takes only a `Call`, ids and a body directly, which spares a run much of its cost.

    FastAPI's general handler serves the other routes, and words every refusal of a request's shape.
    """

    def __init__(self, path: str, endpoint: Callable[..., Any], **options: Any) -> None:
        self.needs = needs_of(endpoint)
        super().__init__(path, self.needs.around(endpoint) if self.needs else endpoint, **options)

    def handle(self, scope: Scope, receive: Receive, send: Send) -> Coroutine[Any, Any, None]:
        paths.restore_slashes(scope)
        return super().handle(scope, receive, send)

    def get_route_handler(self) -> Callable[[Request], Coroutine[Any, Any, Response]]:
        general = super().get_route_handler()
        kinds = get_type_hints(self.endpoint, include_extras=True)
        returns, needs = kinds.pop("return", None), kinds.pop("call", None) and self.needs
        if returns is not Response or not needs or not kinds.keys() <= {"body", *self.param_convertors}:
            return general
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

    async def to(self, resource: Resource, action: Action, value: dict[str, Any] | None = None) -> "Call":
        """The same request, with its reach for this action. `value` is what a handler is shown, and may change."""
        self.check_open_for(action)
        value = {} if value is None else value
        value.setdefault("metadata", {})
        reach = await self.services.policy.reach(self.caller, resource, action, value)
        return Call(self.request, self.services, self.caller, reach)

    async def to_thread(self, action: Action, thread_id: str) -> "Call":
        return await self.to("threads", action, {"thread_id": declaring.as_id(thread_id)})

    def check_open_for(self, action: Action) -> None:
        if action not in READING and self.services.read_only:
            raise Refusal(403, "This server has opened its database read-only.")
        if action not in READING and self.services.stopping:
            raise stopping()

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
        for run in await self.services.read(runs.select, self.reach.runs(run_id=run_id, thread_id=thread_id)):
            await self._learn_secret_keys(thread_id, run.graph_id)
            return run
        raise not_found("run", run_id)

    async def _learn_secret_keys(self, thread_id: str, graph_id: str | None) -> None:
        if graph_id and not self.services.graphs.knows_secrets_of(graph_id):
            await self.services.call(learn_secret_keys, self.services, thread_id, graph_id)


class Needs(APIKeyHeader):
    """The gate has read the key. The base class only puts it in the OpenAPI document."""

    def __init__(self, resource: Resource, action: Action) -> None:
        super().__init__(name="X-Api-Key", scheme_name="APIKeyHeader")
        self.resource = resource
        self.action = action

    async def __call__(self, request: Request) -> Call:  # type: ignore[override]
        if (caller := request.scope.get("rotonda.caller")) is None:
            raise request.scope["rotonda.refusal"]
        services = request.app.state.services
        call = Call(request, services, caller, services.policy.at_most(caller, self.resource, self.action))
        call.check_open_for(self.action)
        if services.read_only or self.action == "search":  # a listing shows threads that it has not looked up
            await services.call(services.learn_secret_keys)
        return call

    def around(self, endpoint: Callable[..., Awaitable[Response]]) -> Callable[..., Awaitable[Response]]:
        """Asks the handlers once the request's shape is checked, and gives the body the metadata that they set."""
        if self.action in ("create_run", "answer") or self.resource == "store":
            return endpoint  # `runs.start` and the store's routes ask, with values of their own

        @wraps(endpoint)
        async def guarded(call: Call, **arguments: Any) -> Response:
            if call.caller.user is not None:
                value, body = declaring.value_of(arguments), arguments.get("body")
                if self.resource == "crons" and isinstance(body, RunSettings):
                    value.update(payload=body.given(), user_id=call.caller.identity)
                call = await call.to(self.resource, self.action, value)
                metadata = declaring.metadata_in(value)
                if (
                    isinstance(body, Body)
                    and self.action in ("create", "update")
                    and hasattr(body, "metadata")
                ):
                    body.metadata = metadata
            return await endpoint(call=call, **arguments)

        return guarded


def needs(resource: Resource, action: Action) -> Any:
    return Depends(Needs(resource, action))


def needs_of(endpoint: Callable[..., Any]) -> Needs | None:
    call = get_type_hints(endpoint, include_extras=True).get("call")
    found: Needs | None = call and call.__metadata__[0].dependency
    return found


def done() -> Response:
    return Response(status_code=204)


Reader = Annotated[Call, needs("threads", "read")]
Searcher = Annotated[Call, needs("threads", "search")]
Writer = Annotated[Call, needs("threads", "update")]
Deleter = Annotated[Call, needs("threads", "delete")]
Runner = Annotated[Call, needs("threads", "create_run")]

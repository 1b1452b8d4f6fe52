"""Health, readiness, metrics, and who the caller is."""

from typing import Annotated

from fastapi import Request, Response
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from rotonda import __version__
from rotonda.server._data.schema import ACTIVE, runs
from rotonda.server._data.table import Where
from rotonda.server._http import replies
from rotonda.server._http.routes.common import Call, Searcher, needs, new_router
from rotonda.server._problems import Refusal, stopping

router = new_router("system")

Anyone = Annotated[Call, needs("server", "read")]


@router.get("/ok")
async def health() -> dict[str, bool]:
    """The process answers. Needs no key."""
    return {"ok": True}


@router.get("/ready")
async def readiness(request: Request) -> dict[str, bool]:
    """The database takes a write, and the server is not stopping. Needs no key."""
    if request.app.state.services.stopping:
        raise stopping()
    await request.app.state.readiness.check()
    return {"ok": True}


@router.get("/info", response_model=replies.Info)
async def info(call: Anyone) -> Response:
    """The server's version and graphs, and the caller's identity and role."""
    services = call.services
    about = {"version": __version__, "graphs": services.graphs.ids, "read_only": services.read_only}
    caller = {"identity": call.caller.identity, "role": call.caller.role}
    return call.reply({**about, "caller": caller, "flags": {"assistants": True, "crons": True}})


@router.get("/metrics")
async def metrics(call: Searcher) -> Response:
    """In Prometheus's text format, for a viewer or an admin."""
    if not call.reach.is_whole or call.caller.role not in ("viewer", "admin"):
        raise Refusal(403, f"The role {call.caller.role!r} may not read metrics.")
    services = call.services
    for status in ("pending", "running"):
        count = await services.read(runs.count, Where(status=status).add(ACTIVE))
        services.metrics.active_runs.labels(status).set(count)
    stored = await services.call(generate_latest, call.request.app.state.totals)
    return Response(generate_latest(services.metrics.registry) + stored, media_type=CONTENT_TYPE_LATEST)

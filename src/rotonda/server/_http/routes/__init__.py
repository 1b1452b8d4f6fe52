"""The HTTP routes, one module for each kind of resource. `common` has what a further router needs."""

from rotonda.server._http.routes import (
    approvals,
    assistants,
    continuing,
    crons,
    history,
    inputs,
    joining,
    mcp,
    overview,
    replays,
    retries,
    runs,
    state,
    store,
    system,
    thread_protocol,
    threads,
)

_PROTOCOL = (runs, crons, joining, thread_protocol, threads, state, assistants, store, approvals, system)
_OWN = (history, overview, inputs, replays, continuing, retries)
ROUTERS = [module.router for module in (*_PROTOCOL, *_OWN, mcp)]

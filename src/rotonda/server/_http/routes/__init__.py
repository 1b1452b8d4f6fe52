"""The HTTP routes, one module for each kind of resource. `common` has what a further router needs."""

from rotonda.server._http.routes import (
    approvals,
    assistants,
    continuing,
    crons,
    history,
    inputs,
    joining,
    overview,
    replays,
    runs,
    state,
    store,
    system,
    threads,
)

_PROTOCOL = (runs, crons, joining, threads, state, assistants, store, approvals, system)
ROUTERS = [module.router for module in (*_PROTOCOL, history, overview, inputs, replays, continuing)]

"""A run's result: from its dispatcher, its row, or its thread's checkpoints, whichever still has it."""

from __future__ import annotations

from rotonda.constants import INTERRUPT
from rotonda.server._data import jsonify
from rotonda.server._data.schema import Run, runs
from rotonda.server._problems import stopping
from rotonda.server._runs import states, views
from rotonda.server._runs.services import Services


async def result_of(services: Services, run: Run) -> bytes:
    if run.is_active and not services.read_only:
        if at_hand := await services.dispatcher.wait(run):
            return at_hand
        if (latest := await services.read(runs.get, run.run_id)) and latest.is_active:
            raise stopping()
        run = latest or run
    if stored := views.stored_result(run, services.vault):
        return stored
    if (thread := await services.read(services.threads.get, run.thread_id)) is None:
        return b"{}"
    head = await services.call(services.ledger.backend.head_of_run, run.thread_id, run.run_id)
    state = await states.state_of(services, thread)
    if head and head != state.config["configurable"].get("checkpoint_id"):
        state = await states.state_of(services, thread, {"checkpoint_id": head})
    values = {**state.values, INTERRUPT: state.interrupts} if state.interrupts else state.values
    return jsonify.encode(values, services.graphs.secret_keys)

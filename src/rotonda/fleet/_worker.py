"""A worker process: the workflows, and the activities that do what is due."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Callable
from contextlib import AbstractAsyncContextManager
from datetime import timedelta
from functools import partial

from temporalio.runtime import PrometheusConfig, Runtime, TelemetryConfig
from temporalio.worker import PollerBehaviorAutoscaling, Worker

from rotonda.fleet import _callers, _crons
from rotonda.fleet._activities import HEARTBEAT, Activities, Activity
from rotonda.fleet._admission import UNLESS_NUDGED, priority_of
from rotonda.fleet._claims import Claims
from rotonda.fleet._dispatcher import TemporalDispatcher
from rotonda.fleet._nodes import NodeRunner
from rotonda.fleet._pulse import run_pulse
from rotonda.fleet._runner import Runner, next_in_line
from rotonda.fleet._shift import Shift
from rotonda.fleet._sweep import keep_sweeping
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._versions import ever_more_slowly
from rotonda.fleet._workflows import CALL, CANCEL, CRON, ENDING, NODES, RUN, TIMER, WITHDRAW, WORKFLOWS
from rotonda.server._runs import ACTIVE, Services, Where, add_default_assistants, log, runs, schedules


class WorkerError(RuntimeError):
    """Temporal did not answer when a worker started, or turned it away."""


def export_metrics(address: str) -> None:
    """Serve Temporal's own metrics of this process to Prometheus. Call it before connecting."""
    metrics = PrometheusConfig(bind_address=address)
    Runtime.set_default(Runtime(telemetry=TelemetryConfig(metrics=metrics)))


async def work(
    services: Services,
    db: str,
    schema: str | None,
    address: str,
    task_queue: str,
    node_queue: str | None,
    stop: asyncio.Event,
    around: Callable[[Services, TemporalDispatcher], AbstractAsyncContextManager[None]],
) -> None:
    """Until `stop` is set, and the runs under way have been handed over."""
    services.relays_webhooks = True
    dispatcher = services.dispatcher = TemporalDispatcher(address, task_queue, lazy=False)
    claims = Claims(services)
    pulse = asyncio.create_task(_keep_pulse(claims.worker, db, schema))
    try:
        await dispatcher.start(services)
        await add_default_assistants(services)
        async with around(services, dispatcher):
            await _serve(services, dispatcher.temporal, Shift(services, claims), node_queue, stop)
    except (RuntimeError, OSError) as error:
        raise WorkerError(
            f"The worker cannot work for Temporal at {address}: {error}\n"
            "Check the address, and the namespace, TLS and API key in the TEMPORAL_* variables."
        ) from error
    finally:
        pulse.cancel()
        await asyncio.wait([pulse])
    await dispatcher.stop()


async def _keep_pulse(worker: str, db: str, schema: str | None) -> None:
    while True:
        status = await run_pulse(worker, db, schema)
        log.warning("The process that says this worker lives ended with status %s, and is replaced.", status)


async def _serve(
    services: Services, temporal: Temporal, shift: Shift, node_queue: str | None, stop: asyncio.Event
) -> None:
    runner = (
        NodeRunner(services, temporal, shift, node_queue) if node_queue else Runner(services, temporal, shift)
    )
    duties = {NODES: runner.advance} if node_queue else {RUN: runner.advance, **_chores(services, temporal)}
    activities = Activities()

    def give_up() -> None:
        services.stopping = True
        activities.cancel()

    worker = Worker(
        temporal.client,
        task_queue=temporal.task_queue_for(node_queue),
        workflows=WORKFLOWS,
        activities=[activities.define(name, do) for name, do in duties.items()],
        max_concurrent_activities=services.settings.max_concurrent_runs,
        # Few, since each poll that a frozen worker has open swallows one offer until that times out.
        activity_task_poller_behavior=PollerBehaviorAutoscaling(minimum=2, initial=2),
        max_heartbeat_throttle_interval=HEARTBEAT / 2,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        disable_eager_activity_execution=True,  # or a run that it leaves to another would come straight back
        graceful_shutdown_timeout=timedelta(seconds=services.settings.drain_seconds),
    )
    async with worker:
        log.info("Running %s from the task queue %r.", ", ".join(services.graphs.ids), worker.task_queue)
        sweeping = asyncio.create_task(keep_sweeping(services, temporal))
        try:
            await stop.wait()
        finally:
            sweeping.cancel()
            shift.end()
            asyncio.get_running_loop().call_later(services.settings.drain_seconds, give_up)
        log.info("Stopping: runs are handed over as their nodes finish.")
    runner.close()


def _chores(services: Services, temporal: Temporal) -> dict[str, Activity]:
    return {
        TIMER: partial(_wake, services, temporal),
        CRON: partial(_crons.fire, services, temporal),
        CANCEL: partial(_mark_cancelled, services),
        CALL: partial(_callers.store, services),
        ENDING: partial(_callers.ending, services),
        WITHDRAW: partial(_callers.withdraw, services),
    }


async def _mark_cancelled(services: Services, run_id: str) -> None:
    this = Where(run_id=run_id).add(f"{ACTIVE} AND cancel IS NULL")
    await services.write(lambda sql: runs.update(sql, this, cancel="interrupt"))


async def _wake(services: Services, temporal: Temporal, thread_id: str) -> float | None:
    await _callers.nudge(services, temporal, thread_id)  # an edit or a deletion may have ended it
    if (first := await services.read(next_in_line, thread_id)) and first.status == "pending":
        # The one before it may have been rolled back.
        await temporal.nudge(RUN, first.run_id, priority=priority_of(services, first))
    thread = await services.call(services.ledger.backend.thread, thread_id)
    if thread is None or thread.wake_at is None:
        return None
    if (early := thread.wake_at - time.time()) > 0:
        return early
    if thread.graph not in services.graphs:  # another worker may have it
        return None if early < -3600 else ever_more_slowly(-early)
    if first:
        return UNLESS_NUDGED
    await schedules.wake_thread(services, thread_id, thread.wake_at)
    return None

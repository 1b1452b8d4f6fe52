"""A worker process: the workflows, and the activities that do what is due."""

from __future__ import annotations

import asyncio
import time
from collections.abc import Awaitable, Callable
from datetime import timedelta
from functools import partial
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError
from temporalio.worker import Worker

from rotonda.fleet import _callers, _sweep
from rotonda.fleet._dispatcher import TemporalDispatcher
from rotonda.fleet._nodes import NodeRunner
from rotonda.fleet._runner import AT_ONCE, UNLESS_NUDGED, Runner, next_in_line
from rotonda.fleet._temporal import Temporal
from rotonda.fleet._workflows import (
    CALL,
    CRON,
    NODE,
    RUN,
    TIMER,
    CronWorkflow,
    NodeWorkflow,
    RunWorkflow,
    TimerWorkflow,
)
from rotonda.server import _assistants, _schedules
from rotonda.server._data.schema import crons
from rotonda.server._services import Services, log

_HEARTBEAT = timedelta(seconds=1)


class UnreachableError(RuntimeError):
    """Temporal did not answer when a worker started."""


async def work(
    services: Services, address: str, task_queue: str, node_queue: str | None, stop: asyncio.Event
) -> None:
    """Until `stop` is set, and the runs under way have been handed over."""
    services.relays_webhooks = True
    dispatcher = services.dispatcher = TemporalDispatcher(address, task_queue, lazy=False)
    try:
        await dispatcher.start(services)
    except RuntimeError as error:
        raise UnreachableError(f"The worker could not join the fleet at {address}: {error}") from error
    defaults = [_assistants.default_assistant(graph_id) for graph_id in services.graphs.ids]
    await services.write(lambda sql: [_assistants.add(sql, assistant) for assistant in defaults])
    temporal, settings = dispatcher.temporal, services.settings
    runner = NodeRunner(services) if node_queue else Runner(services, temporal)
    activities: dict[str, Callable[[Any], Awaitable[Any]]] = {NODE: runner.advance}
    if not node_queue:
        activities = {
            RUN: runner.advance,
            TIMER: partial(_wake, services, temporal),
            CRON: partial(_fire, services),
            CALL: partial(_callers.call, services, temporal),
        }
    worker = Worker(
        temporal.client,
        task_queue=temporal.task_queue_for(node_queue),
        workflows=[RunWorkflow, NodeWorkflow, TimerWorkflow, CronWorkflow],
        activities=[_activity(name, do) for name, do in activities.items()],
        max_concurrent_activities=settings.max_concurrent_runs,
        max_heartbeat_throttle_interval=_HEARTBEAT * 2,
        sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
        disable_eager_activity_execution=True,  # or a run that it leaves to another would come straight back
        graceful_shutdown_timeout=timedelta(seconds=settings.drain_seconds),
    )
    async with worker:
        log.info("Running %s from the task queue %r.", ", ".join(services.graphs.ids), worker.task_queue)
        sweeping = asyncio.create_task(_keep_sweeping(services, temporal))
        try:
            await stop.wait()
        finally:
            sweeping.cancel()
            runner.drain()
            log.info("Stopping: runs are handed over as their nodes finish.")
    runner.close()
    await dispatcher.stop()


async def _keep_sweeping(services: Services, temporal: Temporal) -> None:
    while True:
        try:
            await _sweep.sweep(services, temporal)
        except Exception as error:
            log.warning("Waiting work could not be passed on to Temporal, and will be tried again: %r", error)
        await asyncio.sleep(_sweep.SECONDS)


def _activity(name: str, do: Callable[[Any], Awaitable[Any]]) -> Callable[..., Any]:
    async def beat() -> None:
        while True:
            await asyncio.sleep(_HEARTBEAT.total_seconds())
            activity.heartbeat()

    @activity.defn(name=name)
    async def heartbeating(subject: Any) -> Any:
        beating = asyncio.create_task(beat())
        try:
            return await do(subject)
        except ApplicationError:
            raise
        except Exception as error:
            log.warning("%s failed, and will be tried again.", activity.info().workflow_id, exc_info=error)
            kind = type(error).__name__
        finally:
            beating.cancel()
        # Only its type, since an error's message may quote state, and Temporal would keep it.
        raise ApplicationError("The worker's log has the traceback.", type=kind)

    return heartbeating


async def _wake(services: Services, temporal: Temporal, thread_id: str) -> float | None:
    await _callers.answer(services, temporal, thread_id)  # an edit or a deletion may have ended it
    thread = await services.call(services.ledger.backend.thread, thread_id)
    if thread is None or thread.wake_at is None:
        return None
    if (early := thread.wake_at - time.time()) > 0:
        return early
    if thread.graph not in services.graphs:  # another worker may have it
        return None if early < -3600 else min(0.2 - early / 10, UNLESS_NUDGED)
    if await services.read(next_in_line, thread_id):
        return UNLESS_NUDGED
    await _schedules.wake_thread(services, thread_id, thread.wake_at)
    return None


async def _fire(services: Services, cron_id: str) -> float | None:
    cron = await services.read(crons.get, cron_id)
    if cron is None or cron.next_run_date is None:
        return None
    if (early := cron.next_run_date - time.time()) > 0:
        return early
    await _schedules.fire_cron(services, cron)
    return AT_ONCE

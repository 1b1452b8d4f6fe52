"""All that runs as a Temporal workflow. Except for `run_graph`, a history holds one id and some delays.

Runs, carriers of placed nodes, timers and crons are followed alike: an activity does what the tables say is
due, and answers in how many seconds to ask again, or None if nothing is left. So a workflow may be started or
nudged any number of times. Open workflows replay this code: change its commands only under `workflow.patched`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy
from temporalio.exceptions import ApplicationError, is_cancelled_exception

TASK_QUEUE = "rotonda"
# Each names a workflow and its activity.
RUN, NODES, TIMER, CRON = "rotonda.run", "rotonda.nodes", "rotonda.timer", "rotonda.cron"
CALL = "rotonda.call"
# Local activities, which need none of the slots that runs may have taken.
CANCEL, ENDING, WITHDRAW = "rotonda.cancel", "rotonda.ending", "rotonda.withdraw"
NUDGE = "nudge"
AT_ONCE = 0.0

_SILENCE = timedelta(seconds=8)  # after which its work is offered to others, who ask if it still lives
_UNTIL_IT_WORKS = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=3))
_ROUNDS = 100  # of about a dozen events each, in a history that may have 51,200
_RECHECK_SECONDS = 60.0  # whoever ends a thread nudges its callers, unless that is a program without a fleet


def workflow_id(task_queue: str, kind: str, name: str) -> str:
    return f"{task_queue}/{kind.rpartition('.')[2]}/{name}"


class _Follower:
    def __init__(self) -> None:
        self._nudged = False

    @workflow.signal(name=NUDGE)
    def nudge(self) -> None:
        self._nudged = True

    async def rest(self, seconds: float) -> None:
        with suppress(asyncio.TimeoutError):
            await workflow.wait_condition(lambda: self._nudged, timeout=seconds)

    async def follow(self, subject: str) -> None:
        for _ in range(_ROUNDS):
            self._nudged = False
            delay = await workflow.execute_activity(
                workflow.info().workflow_type,
                subject,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=_SILENCE,
                retry_policy=_UNTIL_IT_WORKS,
            )
            if delay is None and not self._nudged:
                return
            if delay:
                await self.rest(delay)
        workflow.continue_as_new(subject)


def _locally(name: str, argument: Any) -> workflow.ActivityHandle[Any]:
    patience = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=30))
    return workflow.start_local_activity(
        name, argument, start_to_close_timeout=timedelta(seconds=60), retry_policy=patience
    )


@workflow.defn(name=RUN, sandboxed=False)
class RunWorkflow(_Follower):
    @workflow.run
    async def run(self, run_id: str) -> None:
        try:
            await self.follow(run_id)
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                await _locally(CANCEL, run_id)
                await self.follow(run_id)
            raise


@workflow.defn(name=NODES, sandboxed=False)
class CarrierWorkflow(_Follower):
    @workflow.run
    async def run(self, carrier: str) -> None:
        await self.follow(carrier)


@workflow.defn(name=TIMER, sandboxed=False)
class TimerWorkflow(_Follower):
    @workflow.run
    async def run(self, thread_id: str) -> None:
        await self.follow(thread_id)


@workflow.defn(name=CRON, sandboxed=False)
class CronWorkflow(_Follower):
    @workflow.run
    async def run(self, cron_id: str) -> None:
        await self.follow(cron_id)


@workflow.defn(name=CALL, sandboxed=False)
class CallWorkflow(_Follower):
    """The child of a user's workflow. `call` has a key, a thread's id and, until the run is stored, a body."""

    @workflow.run
    async def run(self, call: dict[str, Any]) -> Any:
        names = {"key": call["key"], "thread_id": call["thread_id"]}
        storing = _locally(CALL, call) if "body" in call else None
        try:
            if storing:
                await asyncio.shield(storing)
            return await self._result(names)
        except (Exception, asyncio.CancelledError) as error:
            if is_cancelled_exception(error):
                if storing:
                    await storing  # or the run might be stored after all
                await _locally(WITHDRAW, names)
            raise

    async def _result(self, names: dict[str, Any]) -> Any:
        for _ in range(_ROUNDS):
            self._nudged = False
            if ending := await _locally(ENDING, names):
                if "error" in ending:
                    raise ApplicationError(ending["message"], type=ending["error"], non_retryable=True)
                return ending["values"]
            await self.rest(_RECHECK_SECONDS)
        return workflow.continue_as_new(names)


WORKFLOWS = [RunWorkflow, CarrierWorkflow, TimerWorkflow, CronWorkflow, CallWorkflow]


async def run_graph(
    graph: str,
    input: Any,
    *,
    thread_id: str | None = None,
    config: Mapping[str, Any] | None = None,
    context: Mapping[str, Any] | None = None,
    task_queue: str = TASK_QUEUE,
) -> Any:
    """In a Temporal workflow: run a graph on the fleet, and return its final state once no pause is left.

    The arguments and the result are JSON, and enter Temporal's history. Cancelling this cancels the run.
    """
    key = str(workflow.uuid4())
    body = {"assistant_id": graph, "input": input, "config": config, "context": context}
    return await workflow.execute_child_workflow(
        CALL,
        {"key": key, "thread_id": thread_id or key, "body": body},
        id=workflow_id(task_queue, CALL, key),
        task_queue=task_queue,
        parent_close_policy=workflow.ParentClosePolicy.REQUEST_CANCEL,
    )

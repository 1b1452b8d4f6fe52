"""All that runs as a Temporal workflow. The fleet's histories hold one id and some delays, never state.

Runs, placed nodes, timers and crons are followed alike: an activity does what the tables say is due, and
answers in how many seconds to ask again, or None if nothing is left. So a workflow may be started or nudged
any number of times. Open workflows replay this code: change its commands only under `workflow.patched`.
"""

from __future__ import annotations

import asyncio
from collections.abc import Mapping
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import workflow
from temporalio.common import RetryPolicy

TASK_QUEUE = "rotonda"
# Each names a workflow and its activity.
RUN, NODE, TIMER, CRON = "rotonda.run", "rotonda.node", "rotonda.timer", "rotonda.cron"
CALL = "rotonda.call"
NUDGE = "nudge"
SILENCE = timedelta(seconds=8)  # after which a worker counts as dead
UNTIL_IT_WORKS = RetryPolicy(timedelta(seconds=0.2), maximum_interval=timedelta(seconds=3))

_ROUNDS = 100  # of about a dozen events each, in a history that may have 51,200


class _Follower:
    def __init__(self) -> None:
        self._nudged = False

    @workflow.signal(name=NUDGE)
    def nudge(self) -> None:
        self._nudged = True

    async def follow(self, subject: str) -> None:
        for _ in range(_ROUNDS):
            self._nudged = False
            delay = await workflow.execute_activity(
                workflow.info().workflow_type,
                subject,
                start_to_close_timeout=timedelta(days=365),
                heartbeat_timeout=SILENCE,
                retry_policy=UNTIL_IT_WORKS,
            )
            if delay is None and not self._nudged:
                return
            if delay:
                with suppress(asyncio.TimeoutError):
                    await workflow.wait_condition(lambda: self._nudged, timeout=delay)
        workflow.continue_as_new(subject)


@workflow.defn(name=RUN, sandboxed=False)
class RunWorkflow(_Follower):
    @workflow.run
    async def run(self, run_id: str) -> None:
        await self.follow(run_id)


@workflow.defn(name=NODE, sandboxed=False)
class NodeWorkflow(_Follower):
    @workflow.run
    async def run(self, call_id: str) -> None:
        await self.follow(call_id)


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

    The arguments and the result are JSON, and enter the calling workflow's history.
    """
    key = str(workflow.uuid4())
    body = {"assistant_id": graph, "input": input, "config": config, "context": context}
    return await workflow.execute_activity(
        CALL,
        {"key": key, "thread_id": thread_id or key, "body": body},
        task_queue=task_queue,
        # Whoever ends the thread completes the activity. Asking again is for when that was not a worker.
        start_to_close_timeout=timedelta(seconds=60),
        retry_policy=UNTIL_IT_WORKS,
    )

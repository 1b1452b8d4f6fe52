"""Work as Temporal activities that only this worker can stop.

Temporal cancels an activity whose heartbeats it has missed, and its SDK does so while Temporal is away. Such work
is healthy, so it goes on and keeps its slot. A user's cancel reaches it through the run's row.
"""

from __future__ import annotations

import asyncio
from collections.abc import Callable, Coroutine
from contextlib import suppress
from datetime import timedelta
from typing import Any

from temporalio import activity
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory

from rotonda.server._runs import log

HEARTBEAT = timedelta(seconds=2)

Activity = Callable[[Any], Coroutine[Any, Any, Any]]


class Activities:
    def __init__(self) -> None:
        self._under_way: set[asyncio.Task[Any]] = set()

    def define(self, name: str, do: Activity) -> Activity:
        @activity.defn(name=name)
        async def heartbeating(subject: Any) -> Any:
            self._under_way.add(work := asyncio.create_task(do(subject)))
            work.add_done_callback(self._under_way.discard)
            while not work.done():
                with suppress(asyncio.CancelledError):
                    await asyncio.wait([work], timeout=HEARTBEAT.total_seconds())
                if not (work.done() or activity.is_cancelled()):
                    activity.heartbeat()
            return _result(work)

        return heartbeating

    def cancel(self) -> None:
        for work in self._under_way:
            work.cancel()


def _result(work: asyncio.Task[Any]) -> Any:
    if work.cancelled():
        raise ApplicationError("The worker has stopped.", category=ApplicationErrorCategory.BENIGN)
    if (error := work.exception()) is None or isinstance(error, ApplicationError):
        return work.result()
    log.warning("%s failed, and will be tried again.", activity.info().workflow_id, exc_info=error)
    # Only its type, since an error's message may quote state, and Temporal would keep it.
    raise ApplicationError("The worker's log has the traceback.", type=type(error).__name__)

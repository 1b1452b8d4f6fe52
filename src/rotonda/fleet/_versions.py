"""Leaving a thread to a worker with newer code."""

from __future__ import annotations

from typing import TypeVar

from rotonda.engine.drivers import Job
from rotonda.engine.observer import Observer
from rotonda.engine.run import Run
from rotonda.errors import GraphVersionError
from rotonda.server._runs import executing

T = TypeVar("T")


class TooOld(executing.Handover):
    """This worker's code is older than what the thread has met."""


class VersionGuard(Observer):
    """Turns a checkpoint that is too new, the graph's or any subgraph's, from a failure into a handover."""

    def around_opening(self, run: Run, job: Job[T]) -> Job[T]:
        try:
            return (yield from job)
        except GraphVersionError as error:
            if error._is_too_new and run.outermost.settings.lease_owner:
                raise TooOld(str(error)) from None
            raise


def ever_more_slowly(waited: float) -> float:
    """The seconds until work is offered again, in case no worker can do it."""
    return min(0.2 + max(waited, 0) / 10, 10.0)

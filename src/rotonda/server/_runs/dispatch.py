"""The one interface between the routes and whatever carries runs out.

The tables are the truth, and a dispatcher is told only after they have changed. So `start` must pick up
every active run and timer that it finds there. Of crons it is never told: it follows their table.
An implementation builds on:

- `executing.mark_running`, `attempt`, `settle` and `tidy`, to carry a run out;
- `schedules.fire_cron` and `wake_thread`, each of which starts one run however often it is called.
"""

from __future__ import annotations

from collections.abc import AsyncIterator
from typing import TYPE_CHECKING, NamedTuple, Protocol

if TYPE_CHECKING:
    from rotonda.server._data.schema import Run
    from rotonda.server._runs.services import Services

FROM_THE_START = "-1"


class Event(NamedTuple):
    name: str  # such as "values" or "updates|approval:<task id>"
    data: bytes  # JSON, already masked
    id: str | None = None


class Dispatcher(Protocol):
    async def start(self, services: Services) -> None:
        """Go on with what the tables hold."""

    async def stop(self) -> None:
        """Let runs reach a step boundary, and end every `wait` and `events`."""

    async def submit(self, run: Run) -> None:
        """Carry out a stored run: not before `start_at`, and after earlier ones on its thread."""

    async def cancel(self, run: Run) -> None:
        """Stop a run whose `cancel` has been stored. One that had not begun is settled on return."""

    async def wait(self, run: Run) -> bytes | None:
        """Return once the run is settled or this dispatcher stops; with the run's result, if at hand."""

    def events(self, run: Run, after: str | None, idle: float) -> AsyncIterator[list[Event]]:
        """The run's events in order, until it is settled. An empty list after `idle` seconds of silence.

        `after` is an event's id, `FROM_THE_START`, or None for new events only. Where events are missing,
        a `gap` event says so.
        """

    async def thread_changed(self, thread_id: str) -> None:
        """A thread was edited, copied or deleted outside a run, so its `wake_at` may differ."""

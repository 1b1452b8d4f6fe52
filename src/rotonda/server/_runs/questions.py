"""The questions of threads: which of them wait for a person, and what became of the others. These calls block."""

from __future__ import annotations

import heapq
import time
from collections.abc import Iterator
from typing import NamedTuple

from rotonda import observe
from rotonda.checkpoint.base import Thread
from rotonda.engine.answers import waiting
from rotonda.errors import NotInHistoryError
from rotonda.server._data.schema import answers
from rotonda.server._data.table import Where
from rotonda.server._data.threads import ThreadView
from rotonda.server._runs.services import Services
from rotonda.server._runs.states import learn_secret_keys
from rotonda.types import Interrupt

_MAY_ASK = """(run_status IN ('interrupted', 'running') OR run_status = 'failed'
    AND thread_id IN (SELECT thread_id FROM @threads WHERE status = 'failed' AND interrupts IS NOT NULL))"""


class Asked(NamedTuple):
    thread: ThreadView
    pause: Interrupt


def unanswered(services: Services, thread: Thread | None) -> dict[str, Interrupt]:
    """By id. While one branch runs, the questions of the others are only on their tasks."""
    pauses = thread.interrupts if thread else ()
    if thread and thread.head and thread.status == "running":
        latest = services.ledger.read(thread.thread_id, "", checkpoint_id=thread.head, lenient=True)
        pauses = tuple(pause for saved in latest for pause in waiting(saved.tasks.values()).values())
    return {pause.id: pause for pause in pauses if not pause.is_timer}


def answerable(services: Services, thread: ThreadView) -> Iterator[Asked]:
    """Those that have time left, and whose answer is not on its way."""
    learn_secret_keys(services, thread.thread_id, thread.graph)
    pauses = unanswered(services, services.ledger.thread(thread.thread_id))
    claimed = Where(thread_id=thread.thread_id).add("settled_at IS NULL")
    taken = {answer.interrupt_id for answer in answers.select(services.query, claimed)}
    for pause in pauses.values():
        if pause.id not in taken and (pause.deadline is None or pause.deadline > time.time()):
            yield Asked(thread, pause)


def oldest_first(services: Services, where: Where) -> Iterator[Asked]:
    for thread in services.threads.scan(services.query, where.copy().add(_MAY_ASK), None, "state_updated_at"):
        yield from answerable(services, thread)


def most_urgent_first(services: Services, where: Where) -> Iterator[Asked]:
    """No question is due before its thread wakes, so a page reads few threads. A running one has no such time."""
    timed = where.copy().add(_MAY_ASK).add("(wake_at IS NOT NULL OR run_status = 'running')")
    due: list[tuple[float, str, str, Asked]] = []
    for thread in services.threads.scan(services.query, timed, None, "coalesce(wake_at, 0), thread_id"):
        while due and due[0][0] <= (thread.wake_at or 0):
            yield heapq.heappop(due)[-1]
        for each in answerable(services, thread):
            if each.pause.deadline is not None:
                heapq.heappush(due, (each.pause.deadline, thread.thread_id, each.pause.id, each))
    yield from (entry[-1] for entry in sorted(due))
    yield from (each for each in oldest_first(services, where) if each.pause.deadline is None)


def in_history(
    services: Services, thread_id: str, pause_id: str
) -> tuple[observe.Visit, observe.Pause] | None:
    """The latest record of a question, and the task that asked it."""
    before, limit = None, 10
    while True:
        try:
            page = observe.trail(
                services.saver, thread_id, limit=limit, before=before, forks=True, subgraphs=False
            )
        except NotInHistoryError:
            return None
        for visit in (visit for step in reversed(page.steps) for visit in step.visits):
            if pause := next((each for each in visit.pauses if each.id == pause_id), None):
                return visit, pause
        if page.earlier is None:
            return None
        before, limit = page.earlier, 1000

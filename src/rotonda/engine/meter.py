"""Counting what tasks, runs and threads spend. A run with no thread and no budget has no meter."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import TYPE_CHECKING, Any

from rotonda._base.context import CURRENT_TASK
from rotonda._records import Amounts
from rotonda.constants import START

if TYPE_CHECKING:
    from rotonda._records.keeping import Lease
    from rotonda.engine.replies import ModelCall
    from rotonda.engine.task import Task


NO_USAGE: Amounts = {"calls": 0, "input_tokens": 0, "output_tokens": 0, "cost": 0.0, "unpriced_calls": 0}
NO_SPEND: Amounts = {**NO_USAGE, "steps": 0, "seconds": 0.0}

ASKING: ContextVar[ModelCall | None] = ContextVar("rotonda_model_call", default=None)
COUNTING = threading.RLock()  # so that parallel tasks cannot both take a budget's last step


class Meter:
    """What one call has spent. A subgraph without a budget of its own uses its caller's meter."""

    check: Callable[[Task, bool], None] | None = None  # raises if a budget is spent
    limits_usage = False  # that budget is on tokens or money
    lease: Lease | None = None  # set if this call keeps the thread's account
    before = NO_SPEND  # that account, when the call began
    usage = NO_USAGE
    steps = 0
    unpriced_model: str | None = None  # the latest that used tokens at no known price

    def __init__(self, outer: Meter | None) -> None:
        self._outer = outer.chain if outer else ()
        self._began = time.monotonic()

    @property
    def chain(self) -> tuple[Meter, ...]:
        """Not stored, since a meter that held itself would wait for the garbage collector."""
        return self, *self._outer

    def count_attempt(self, task: Task) -> None:
        if task.name != START and not task.cached:
            with COUNTING:
                self.check_budgets(task, starting=True)
                for meter in self.chain:
                    meter.steps += 1

    def check_budgets(self, task: Task, starting: bool) -> None:
        for meter in self.chain:
            if meter.check:
                meter.check(task, starting)

    def open_account(self, lease: Lease) -> None:
        self.lease, self._began = lease, time.monotonic()  # the wait for the thread is not spent time
        if lease.thread and lease.thread.spend:
            self.before = {**NO_SPEND, **lease.thread.spend}

    def save_with_every_commit(self) -> None:
        """Until then the account is written only when the run stops."""
        if self.lease:
            self.lease.spend = self.of_thread

    def of_call(self) -> Amounts:
        return {**self.usage, "steps": self.steps, "seconds": time.monotonic() - self._began}

    def of_thread(self) -> Amounts:
        return added(self.of_call(), self.before)


def added(amounts: Amounts, more: Amounts, sign: int = 1) -> dict[str, float]:
    total = {key: amount + sign * more[key] for key, amount in amounts.items()}
    if total["cost"]:  # so that eight calls at 0.10 have spent a budget of 0.80
        total["cost"] = round(total["cost"], 10)
    return total


def enclosing(task: Any) -> Iterator[Task]:
    """Those who pay for a task. Unlike answers, costs also reach a node that runs a graph on another thread."""
    while task:
        task = task.whole
        yield task
        task = task.caller or task.run.context.get(CURRENT_TASK)


def charge(task: Task, usage: Amounts, unpriced_model: str | None) -> None:
    with COUNTING:
        if call := ASKING.get():
            call.usage = added(call.usage or NO_USAGE, usage)
        for payer in enclosing(task):
            payer.note({"usage": added((payer.notes or {}).get("usage", NO_USAGE), usage)})
        for meter in task.run.meter.chain if task.run.meter else ():
            meter.usage = added(meter.usage, usage)
            meter.unpriced_model = unpriced_model or meter.unpriced_model
            meter.save_with_every_commit()

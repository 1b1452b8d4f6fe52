"""Sending the changed model requests of a replay: what that may cost, and the replies that are known already."""

from __future__ import annotations

import os
import threading
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from rotonda._records import Amounts, TaskRecord
from rotonda.engine.call_book import RETURN, reply_in
from rotonda.engine.requests import Prompt
from rotonda.engine.script import Cut
from rotonda.errors import BudgetExceededError, UnloadableValueError
from rotonda.usage import Budget, Usage
from rotonda.usage._face import Call, cost_of

_CHARACTERS_A_TOKEN = 4
_USUAL_REPLY = 250  # tokens, where no recorded reply says better


class OverBudget(Cut):
    """`args[0]` is the error for the caller."""


class Account:
    """What all threads of one replay spend. While `estimate` is set, nothing is sent."""

    estimate: Usage | None = None

    def __init__(self, budget: Budget | None, cache: str | os.PathLike[str] | None, serde: Any) -> None:
        if budget is not None and not isinstance(budget, Budget):
            raise TypeError(f"budget= takes a rotonda.usage.Budget, as in Budget(cost=2.0), not {budget!r}.")
        self.spent, self.lock = Usage(), threading.Lock()
        self._limits = budget._limits() if budget else {}
        self._sent, self._began = 0, 0.0
        self._unpriced: str | None = None
        self.cache: Any = None
        if cache is not None:
            from rotonda.cache.sqlite import SqliteCache

            self.cache = SqliteCache(path=cache, serde=serde)
            # A file that cannot be used is refused before anything is paid.
            self.cache.get([(("replay",), "")])

    def admit(self, prompt: Prompt, instead: Sequence[TaskRecord]) -> bool:
        with self.lock:
            if self.estimate is not None:
                self.estimate += _estimated(prompt, instead)
                return False
            self._began = self._began or time.monotonic()
            self._check()
            self._sent += 1
        return True

    def add(self, model: str | None, usage: Usage) -> None:
        with self.lock:
            self.spent += usage
            self._unpriced = (model or "unnamed") if usage.unpriced_calls else self._unpriced

    def _check(self) -> None:
        seconds = time.monotonic() - self._began
        used = {
            "steps": self._sent,
            "tokens": self.spent.tokens,
            "cost": self.spent.known_cost,
            "seconds": seconds,
        }
        for name, limit in self._limits.items():
            if name == "cost" and self._unpriced:
                problem = (
                    f"A budget in dollars cannot be kept, because the cost of model {self._unpriced!r} is unknown. "
                    "Set its price with rotonda.usage.set_price(), or limit tokens instead."
                )
            elif used[name] >= limit:
                problem = f"The replay has spent its budget: {name} {used[name]:g} of {limit:g}."
            else:
                continue
            raise OverBudget(BudgetExceededError(problem, name, limit, used[name]))


class LiveThread:
    """One thread's part of an account."""

    def __init__(self, account: Account, thread_id: str) -> None:
        self._account, self._namespace = account, ("replay", thread_id)
        self.admit, self.spent = account.admit, Usage()

    def earlier(self, key: str) -> TaskRecord | None:
        if self._account.cache:
            with suppress(UnloadableValueError):
                for reply, seconds, notes in self._account.cache.get([(self._namespace, key)]).values():
                    return TaskRecord("", "", [(RETURN, reply)], done=True, seconds=seconds, notes=notes)
        return None

    def keep(self, key: str, record: TaskRecord) -> None:
        if self._account.cache:
            entry = reply_in(record), record.seconds, record.notes
            self._account.cache.set({(self._namespace, key): (entry, None)})

    def spend(self, model: str | None, usage: Amounts) -> None:
        self._account.add(model, amount := Usage.of(usage))
        with self._account.lock:
            self.spent += amount


def usage_of(records: Sequence[TaskRecord]) -> Usage:
    return sum((Usage.of((record.notes or {}).get("usage", {})) for record in records), Usage())


def _estimated(prompt: Prompt, instead: Sequence[TaskRecord]) -> Usage:
    """This request with a reply as long as the recorded one, and the task's later calls as they were."""
    tokens = (
        sum(map(len, prompt.texts)) // _CHARACTERS_A_TOKEN,
        usage_of(instead[:1]).output_tokens or _USUAL_REPLY,
    )
    cost = cost_of(Call(prompt.model, None, *tokens))
    return Usage(1, *tokens, cost or 0.0, int(cost is None)) + usage_of(instead[1:])

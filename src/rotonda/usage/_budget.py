"""Budgets, and the observer that holds a run to them."""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import timedelta
from itertools import count
from typing import TYPE_CHECKING, Any, Literal, TypeVar

from rotonda._base.diagnostics import brief
from rotonda._records import Amounts, Marks, interrupt_id
from rotonda.engine.drivers import Job
from rotonda.engine.meter import COUNTING, NO_SPEND, Meter, added, enclosing
from rotonda.engine.observer import Observer
from rotonda.errors import BudgetExceededError, GraphInterrupt
from rotonda.types import Interrupt
from rotonda.usage._calls import check_amount
from rotonda.usage._reporting import running_task

if TYPE_CHECKING:
    from rotonda._records.keeping import Standing
    from rotonda.engine.run import Run
    from rotonda.engine.task import Task

T = TypeVar("T")

_STOP = "stop"


@dataclass(frozen=True, slots=True, kw_only=True)
class Budget:
    """Limits on a run or a thread. Once one is reached, no further node starts.

    A step is one attempt of one node. `cost` is in US dollars, and `seconds` leaves out pauses. A run lasts
    from its input to its end, through pauses, failures and restarts.

    New input or a replay starts a new run. A thread's spend only grows: replays add to it, and edits
    leave it alone. A limit that an answer raised lasts as `per` says.
    """

    steps: int | None = None
    tokens: int | None = None
    cost: float | None = None
    seconds: float | timedelta | None = None
    per: Literal["run", "thread"] = "run"
    on_spent: Literal["raise", "pause"] = "raise"

    def __post_init__(self) -> None:
        for name, limit in self._limits().items():
            check_amount(f"A budget's {name}", limit, whole=name in ("steps", "tokens"))
        if self.per not in ("run", "thread"):
            raise ValueError(f"A budget is per 'run' or per 'thread', not {self.per!r}.")
        if self.on_spent not in ("raise", "pause"):
            raise ValueError(f"on_spent must be 'raise' or 'pause', not {self.on_spent!r}.")

    def _limits(self) -> dict[str, float]:
        seconds = self.seconds.total_seconds() if isinstance(self.seconds, timedelta) else self.seconds
        given = {"steps": self.steps, "tokens": self.tokens, "cost": self.cost, "seconds": seconds}
        return {name: limit for name, limit in given.items() if limit is not None}


Budgets = Budget | Sequence[Budget]


def check_budget() -> None:
    """Stop here if a budget is spent, as happens before each node. For a node that loops by itself."""
    if (task := running_task()) and task.run.meter:
        with COUNTING:
            task.run.meter.check_budgets(task, starting=False)


def as_budgets(given: Any) -> tuple[Budget, ...]:
    budgets = tuple(given) if isinstance(given, (list, tuple)) else (given,)
    if not all(isinstance(budget, Budget) for budget in budgets):
        raise TypeError(
            f"budget= takes a rotonda.usage.Budget or a list of them, as in Budget(cost=2.0), not {brief(given)}."
        )
    return budgets


@dataclass(slots=True)
class _Limit:
    budget: Budget
    name: str
    amount: float
    refused: str = ""  # why the latest answer did not raise it
    stopped: bool = False  # this call brought the answer to stop
    question: Interrupt | None = None

    @property
    def mark(self) -> Literal["run_limits", "thread_limits"]:
        return "run_limits" if self.budget.per == "run" else "thread_limits"


class Guard(Observer):
    """The outermost run keeps where its count began, and the limits that were raised, in its checkpoints.

    A subgraph keeps its count on the task that calls it, which also holds the answers that raised its limits.
    """

    def __init__(self, run: Run, given: Budgets) -> None:
        budgets = as_budgets(given)
        if not run.settings.saver and any(
            each.per == "thread" or each.on_spent == "pause" for each in budgets
        ):
            raise ValueError(
                "A budget with per='thread' or on_spent='pause' needs a checkpointer. Compile the graph with "
                "checkpointer=InMemorySaver() or a SqliteSaver, and give a thread_id."
            )
        run.count_spend(own=True)
        assert run.meter is not None
        self._run, self._meter = run, run.meter
        self._limits = [_Limit(each, *limit) for each in budgets for limit in each._limits().items()]
        self._limits.sort(key=lambda limit: limit.budget.on_spent == "pause")  # no question is asked in vain
        self._earlier = NO_SPEND  # what the run spent before this call
        self._meter.check = self._check
        self._meter.limits_usage = any(limit.name in ("tokens", "cost") for limit in self._limits)

    def around_opening(self, run: Run, job: Job[T]) -> Job[T]:
        outcome = yield from job
        for meter in self._meter.chain:
            meter.save_with_every_commit()
        if run.parent:
            notes = run.parent.whole.notes or {}
            self._earlier = notes.get("budgets", {}).get(run.namespace, NO_SPEND)
            self._take_answers()
        elif run.recorder and self._meter.lease:
            self._take_up(run, self._meter.lease.thread)
        return outcome

    def _take_up(self, run: Run, thread: Standing | None) -> None:
        is_replay = thread and run.resumption.named.get("", thread.head) != thread.head
        if is_replay or "run_began" not in run.marks:
            run.mark({"run_began": dict(self._meter.before)}, without=["run_limits"])
        self._earlier = added(self._meter.before, run.marks["run_began"], -1)
        for limit in self._raisable():
            limit.amount = max(limit.amount, run.marks.get(limit.mark, {}).get(limit.name, 0))
        self._raise_limits(run)

    def took_answers(self, run: Run) -> None:
        with COUNTING:
            answers = self._answers()
            for limit in self._limits:
                if limit.question and limit.question.id in answers:
                    limit.question = None
            self._raise_limits(run)

    def _raise_limits(self, run: Run) -> None:
        for limit in self._take_answers():
            raised: Marks = {}
            raised[limit.mark] = {**run.marks.get(limit.mark, {}), limit.name: limit.amount}
            run.mark(raised)

    def around_run(self, run: Run, job: Job[T]) -> Job[T]:
        return self._leaving_count(run.parent.whole, job) if run.parent else job

    def _leaving_count(self, caller: Task, job: Job[T]) -> Job[T]:
        try:
            return (yield from job)
        except Exception:
            with COUNTING:
                counts = (caller.notes or {}).get("budgets", {})
                caller.note({"budgets": {**counts, self._run.namespace: self._spent("run")}})
            raise

    # Checking

    def _spent(self, per: str) -> Amounts:
        if per == "run":
            return added(self._meter.of_call(), self._earlier)
        account: Meter = next((meter for meter in self._meter.chain if meter.lease), self._meter)
        return account.of_thread()

    def _check(self, task: Task, starting: bool) -> None:
        for limit in self._limits:
            spent = self._spent(limit.budget.per)
            used = (
                spent["input_tokens"] + spent["output_tokens"]
                if limit.name == "tokens"
                else spent[limit.name]
            )
            if limit.name == "cost" and (model := self._meter.unpriced_model):
                problem = (
                    f"A budget in dollars cannot be kept, because the price of model {model!r} is unknown. Set it "
                    f"with rotonda.usage.set_price({model!r}, input=..., output=...), which is 0 for a model of "
                    "your own, or install the 'prices' extra for those of the large providers."
                )
                raise self._stop(task, limit, used, problem)
            if used >= limit.amount and (starting or limit.name != "steps"):
                problem = (
                    f"This {limit.budget.per} has spent its budget: {_shown(limit.name, used)} "
                    f"of {_shown(limit.name, limit.amount)}."
                )
                if limit.budget.on_spent == "pause" and not limit.stopped and self._owns(task):
                    pause = GraphInterrupt((self._question(limit, used, problem),))
                    if not starting:
                        task.calls.stand(pause)
                    raise pause
                raise self._stop(task, limit, used, problem)

    def _owns(self, task: Task) -> bool:
        """A graph that a node runs on another thread spends this budget too, but cannot pause this thread."""
        run = task.run
        while run.parent and run is not self._run:
            run = run.parent.run
        return run is self._run

    def _stop(self, task: Task, limit: _Limit, used: float, problem: str) -> BudgetExceededError:
        message = f"{problem} The run stopped at node {task.name!r}."
        if self._run.settings.saver:
            larger = ", budget=<a larger one>" * (used >= limit.amount)
            message += f" Thread {self._run.thread_id!r} goes on with invoke(None, config{larger})."
        error = BudgetExceededError(message, limit.name, limit.amount, used)
        task.keep_error(error)
        return error

    # Asking for more

    def _raisable(self) -> list[_Limit]:
        return [limit for limit in self._limits if limit.budget.on_spent == "pause"]

    def _question(self, limit: _Limit, used: float, problem: str) -> Interrupt:
        """Tasks that stop side by side share one question, so that one answer lets them all go on."""
        if limit.question is None:
            answers = self._answers()
            limit.question = Interrupt(
                {
                    "question": f"{limit.refused}{problem} Answer with a higher limit to go on, or {_STOP!r}.",
                    "budget": limit.name,
                    "per": limit.budget.per,
                    "limit": limit.amount,
                    "spent": used,
                },
                next(pause_id for pause_id in self._pause_ids(limit) if pause_id not in answers),
                response_schema={"anyOf": [{"type": "number", "exclusiveMinimum": used}, {"const": _STOP}]},
            )
        return limit.question

    def _pause_ids(self, limit: _Limit) -> Iterator[str]:
        run = self._run
        step = run.step.marks.get("carried_from", run.step.id) if run.step else ""  # the same after an edit
        place = run.parent.whole.id + run.namespace if run.parent else step
        return (interrupt_id(f"{place} {limit.mark} {limit.name}", number) for number in count())

    def _answers(self) -> Mapping[str, Any]:
        holders: list[Any] = [*self._run.records.values(), *enclosing(self._run.parent)]
        return {key: answer for holder in holders for key, answer in (holder.answers or {}).items()}

    def _take_answers(self) -> list[_Limit]:
        """Raise the limits that a person has raised at this step, and return them."""
        answers, raised = self._answers(), []
        for limit in self._raisable():
            for pause_id in self._pause_ids(limit):
                if pause_id not in answers:
                    break
                answer = answers[pause_id]
                if type(answer) in (int, float) and limit.amount < answer < math.inf:
                    limit.amount, limit.refused = answer, ""
                    raised.append(limit)
                elif isinstance(answer, str) and answer == _STOP:  # a later call asks again
                    runs = [self._run, *(task.run for task in enclosing(self._run.parent))]
                    given = [(*run.resumption.answered, *run.resumption.answered_live) for run in runs]
                    limit.stopped, limit.refused = any(pause_id in each for each in given), ""
                else:
                    limit.refused = f"{brief(answer)} is not a number above the limit. "
        return raised


def _shown(name: str, amount: float) -> str:
    if name == "cost":
        return f"${amount:,.2f}" if amount == round(amount, 2) else f"${amount:,.6f}".rstrip("0")
    return f"{amount:,.2f} s" if name == "seconds" else f"{amount:,.0f} {name}"

"""Putting a model's call on the account of the node that made it."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from rotonda._base.context import CURRENT_TASK, ambient_config, task_of
from rotonda._base.diagnostics import warn
from rotonda.engine.meter import COUNTING, charge, enclosing
from rotonda.usage._calls import Call, check_amount, read_call
from rotonda.usage._prices import cost_of

if TYPE_CHECKING:
    from rotonda.engine.task import Task


@dataclass(frozen=True, slots=True)
class Usage:
    """Calls of models, added up. Money is in US dollars."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    known_cost: float = 0.0  # of the calls that have a price
    unpriced_calls: int = 0

    @classmethod
    def of(cls, stored: Mapping[str, Any]) -> Usage:
        """From a thread's `spend` or a task's stored usage."""
        names = "calls", "input_tokens", "output_tokens", "cost", "unpriced_calls"
        return cls(*(stored.get(name, 0) for name in names))

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    @property
    def cost(self) -> float | None:
        """None if the cost of any call is unknown."""
        return None if self.unpriced_calls else self.known_cost

    def __add__(self, other: Usage) -> Usage:
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            round(self.known_cost + other.known_cost, 10),
            self.unpriced_calls + other.unpriced_calls,
        )

    def __str__(self) -> str:
        money = f"${self.known_cost:.4f}"
        if self.unpriced_calls:
            money = f"{money} and {self.unpriced_calls} unpriced" if self.known_cost else "cost unknown"
        calls = f"{self.calls} call{'s' * (self.calls != 1)}"
        return f"{calls}, {self.input_tokens:,} tokens in, {self.output_tokens:,} out, {money}"


@dataclass
class UsageTracker:
    """What `track_usage` has seen so far. In `by_node` a subgraph's nodes are named `outer|inner`."""

    total: Usage = field(default_factory=Usage)
    by_node: dict[str, Usage] = field(default_factory=dict)


_TRACKERS: ContextVar[tuple[UsageTracker, ...]] = ContextVar("rotonda_usage_trackers", default=())


@contextmanager
def track_usage() -> Iterator[UsageTracker]:
    """Add up the usage of the runs that start inside the block. It needs no checkpointer."""
    tracker = UsageTracker()
    token = _TRACKERS.set((*_TRACKERS.get(), tracker))
    try:
        yield tracker
    finally:
        _TRACKERS.reset(token)


def report_usage(
    response: Any = None,
    *,
    model: str | None = None,
    input_tokens: int | None = None,
    output_tokens: int | None = None,
    cost: float | None = None,
) -> Usage:
    """Count one call of a model or a paid service, for the running node, and return what was counted.

    Give a client's response, or the numbers; a keyword overrides the response. LangChain's models and
    `recorded` clients report themselves. Outside a run nothing is counted, so that a node can still be
    called as a plain function.

    A fake LangChain model is counted if its messages have `usage_metadata`, and a `model_name` in
    `response_metadata`. A run with no budget and no usage stores its steps and seconds only when it
    stops.
    """
    given: dict[str, Any] = {
        "model": model,
        "input_tokens": input_tokens,
        "output_tokens": output_tokens,
        "cost": cost,
    }
    call = read_call(response)
    if call is None and input_tokens is None and output_tokens is None and cost is None:
        raise TypeError(
            f"report_usage() found no usage in a {type(response).__name__}. Give it a finished response (of a "
            "stream, the final message or last chunk), or input_tokens=, output_tokens= and model=, or cost=."
        )
    call = replace(call or Call(), **{name: value for name, value in given.items() if value is not None})
    check_amount("input_tokens", call.input_tokens, whole=True)
    check_amount("output_tokens", call.output_tokens, whole=True)
    check_amount("cost", call.cost)
    task = running_task()
    if task and _is_counted(task, response, call):
        return Usage()
    return record(task, call, finished=sys.exc_info()[1] is None)  # else it is a stream that broke off


def _is_counted(task: Task, response: Any, call: Call) -> bool:
    """Whether the node reports a reply that counted itself, in this attempt or in the one that recorded it."""
    calls, tokens = task.whole.calls, (call.input_tokens or 0, call.output_tokens or 0)
    with COUNTING:
        if is_known := tokens in calls.counted_tokens and (call.has_tokens or call.cost is None):
            calls.counted_tokens.remove(tokens)
    return is_known or getattr(response, "id", None) in calls.counted


def running_task() -> Task | None:
    task: Any = CURRENT_TASK.get() or task_of(ambient_config())
    return task  # type: ignore[no-any-return]


def record(task: Task | None, call: Call, finished: bool) -> Usage:
    cost = cost_of(call)
    stored = {
        "calls": 1,
        "input_tokens": call.input_tokens or 0,
        "output_tokens": call.output_tokens or 0,
        "cost": cost or 0.0,
        "unpriced_calls": int(cost is None),
    }
    usage, trackers = Usage.of(stored), _TRACKERS.get()
    if task:
        charge(task, stored, (call.model or "unnamed") if cost is None and call.has_tokens else None)
        for observer in task.run.observers:
            observer.used(task, call.model, call.provider, stored)
        trackers = trackers or task.run.context.get(_TRACKERS, ())
        if finished and not call.has_tokens and call.cost is None:
            _warn_if_budgeted(task)
    for tracker in trackers:
        with COUNTING:
            tracker.total += usage
            if task:
                node = "|".join(reversed([payer.name for payer in enclosing(task)]))
                tracker.by_node[node] = tracker.by_node.get(node, Usage()) + usage
    return usage


def _warn_if_budgeted(task: Task) -> None:
    if task.run.meter and any(meter.limits_usage for meter in task.run.meter.chain):
        warn(
            f"A model in node {task.name!r} did not say how many tokens it used, so the budget cannot count them. "
            "A stream often has to ask: stream_usage=True in LangChain, or "
            "stream_options={'include_usage': True} with the openai client."
        )

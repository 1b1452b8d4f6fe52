"""What a node's retry, timeout and cache policies do."""

from __future__ import annotations

import time
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from rotonda._base.diagnostics import add_note
from rotonda._base.makeup import makeup, unique
from rotonda.engine.drivers import Action, Job, sleep
from rotonda.errors import NodeTimeoutError, SerializationError
from rotonda.types import RetryPolicy
from rotonda.types._face import retry_after

if TYPE_CHECKING:
    from rotonda.engine.plan import NodePlan
    from rotonda.engine.task import Task

CacheKey = tuple[tuple[str, ...], str]

_NAP_SECONDS = 0.2  # a wait between attempts looks this often at whether its run was abandoned
_SALVAGE_SECONDS = 5.0  # that a subgraph has, once it has timed out, to store the work that it finished


def wait_for_retry(task: Task, error: Exception) -> Job[bool]:
    """Whether to try again, once the time for that has come."""
    policy = next((policy for policy in task.node.retry if _covers(policy, error)), None)
    if policy is None or task.attempts >= policy.max_attempts:
        return False
    try:
        delay = min(
            policy.max_interval, policy.initial_interval * policy.backoff_factor ** (task.attempts - 1)
        )
    except OverflowError:
        delay = policy.max_interval
    if (asked := retry_after(error)) is not None:
        if asked > policy.max_interval:
            add_note(
                error, f"The server asks for a wait of {asked:g} s, which is over the policy's max_interval."
            )
            return False
        delay = max(delay, asked)
    if policy.jitter:
        import random

        delay += random.uniform(0, 1)
    due = time.monotonic() + delay
    while (left := due - time.monotonic()) > 0:
        yield sleep(min(left, _NAP_SECONDS))
        task.run.check_wanted()
    return True


def _covers(policy: RetryPolicy, error: Exception) -> bool:
    wanted = policy.retry_on
    if isinstance(wanted, (type, Sequence)):
        return isinstance(error, wanted if isinstance(wanted, type) else tuple(wanted))
    if not callable(wanted):
        raise TypeError(f"retry_on must be an exception class, a list of them or a function, not {wanted!r}.")
    return wanted(error)


def sync_timeout_error(node: str) -> ValueError:
    return ValueError(
        f"Node timeouts are only supported for async nodes, because a thread cannot be stopped. Node {node!r} "
        "is sync: make it `async def` and run the graph with ainvoke(), or set a timeout on its own calls."
    )


def timed(task: Task) -> Action:
    """The node's action, under the task's timeout."""
    policy: Any = task.timeout
    call = task.node.action.async_
    began = task.last_progress = time.monotonic()

    def seconds_left() -> float:
        limits: list[tuple[float, Any]] = []
        if policy.run_timeout:
            limits.append((began + policy.run_timeout, "run"))
        if policy.idle_timeout:
            limits.append((task.last_progress + policy.idle_timeout, "idle"))
        (due, kind), now = min(limits), time.monotonic()
        if due > now:
            return due - now
        raise NodeTimeoutError(
            task.name,
            now - began,
            kind=kind,
            idle_timeout=policy.idle_timeout,
            run_timeout=policy.run_timeout,
        )

    def grace() -> float:
        return _SALVAGE_SECONDS if task.has_graphs else 0

    def refuse(_: Any) -> Any:
        raise sync_timeout_error(task.name)

    def watched(argument: Any) -> Any:
        from rotonda.engine.drivers.aio import watch

        return watch(call(argument), seconds_left, grace) if call else refuse(argument)

    return Action(refuse, watched)


def cache_namespace(node: NodePlan) -> tuple[str, ...]:
    source = getattr(node.source, "func", None) or node.source  # a partial, or a RunnableLambda
    owner = source if hasattr(source, "__qualname__") else type(source)
    return "rotonda", f"{owner.__module__}.{owner.__qualname__}", node.name


def _makeup(task: Task) -> str:
    """Nodes share results only if they are made of the same, and write to the same keys."""
    keys = () if task.parent else sorted(task.run.plan.keys.writable)
    return makeup((task.node.source, task.node.cache and task.node.cache.key_func, keys))


def look_up(task: Task) -> Job[CacheKey | None]:
    """Give the task its node's cached result, or else return the key to keep one under. Its routers still run."""
    cache, policy = task.run.settings.cache, task.node.cache
    if cache is None or policy is None or task.writes is not None:
        return None
    from rotonda._codec import fingerprint

    args, kwargs = task.input if task.parent else ((task.input,), {})
    try:
        digest = fingerprint(policy.key_func(*args, **kwargs), generated_ids=True)
    except SerializationError as error:
        add_note(error, "The node's input is its cache key. Choose another with CachePolicy(key_func=...).")
        raise
    known = task.node.cached_as
    known[:] = known or [_makeup(task)]
    key = cache_namespace(task.node), f"{digest} {known[-1]}"
    found = yield Action(cache.get, cache.aget), [key], None
    if key in found:
        writes, task.goto = found[key]
        task.writes, task.cached = [(key, value) for key, value in writes], True
        task.note({"cached": True})
        return None
    return key


def remember(task: Task, key: CacheKey) -> Job[None]:
    """A result that rests on a person's answer is that thread's alone."""
    cache, policy = task.run.settings.cache, task.node.cache
    was_stopped = task.earlier or (task.has_graphs and task.run.continuing)  # at a breakpoint, say
    if policy and not task.sent_up and not (was_stopped or (task.inside and task.inside.has_answer)):
        known = task.node.cached_as
        if len(known) == 1 and known[0] != _makeup(task):  # what it captured changes, so it is like no other
            known.append(unique())
        key = key[0], f"{key[1].split()[0]} {known[-1]}"
        yield Action(cache.set, cache.aset), {key: ((task.writes, task.commanded), policy.ttl)}, None

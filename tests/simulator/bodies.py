"""What nodes, tasks and tools do. Each gives a list of results: those that it gathered, and last its own.

It is written once, as coroutines. Off the loop nothing in them suspends, and `at_once` runs them.
"""

import asyncio
import contextvars
import inspect
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

from rotonda.errors import GraphInterrupt
from rotonda.func import task
from rotonda.runtime import get_runtime
from rotonda.types import RetryPolicy, interrupt
from simulator.ledger import is_within, unit_of
from simulator.programs import Ask, Call, Gather, Model, Work
from simulator.world import WORLD, Failure

ADDED = "added"  # ends the name of a question that a deploy brought


def at_once(coroutine):
    try:
        coroutine.send(None)
    except StopIteration as end:
        return end.value
    raise AssertionError("sync code waited for the loop")


def as_function(function, on_loop):
    """An async function as it is, or else a plain one with the same parameters."""

    def plain(*arguments, **named):
        return at_once(function(*arguments, **named))

    plain.__signature__, plain.__annotations__ = inspect.signature(function), function.__annotations__
    return function if on_loop else plain


@dataclass(frozen=True)
class Setting:
    """What a body's surroundings settle when the graph is built."""

    on_loop: bool
    in_async_run: bool
    change: str | None  # what the deploy did to the questions
    compile: object  # makes a graph of a `Graph` and a `Setting`
    may_fail: bool = True  # not under an error handler, which would end the run another way


def retry_policy(work):
    """It also tells the ledger what the next attempt may do again."""
    if not work.retry:
        return None

    def retry_on(error):
        if not isinstance(error, Failure):
            return False
        [failed] = error.args
        above, name, below = failed.partition(f"/{work.name}@")
        unit = above + name + below.partition("/")[0]
        error.ledger.failed(unit)
        for restarted in [unit] if work.subgraph else _paths(work, unit):
            error.ledger.retried(restarted)
        return True

    return RetryPolicy(initial_interval=0, jitter=False, max_attempts=2, retry_on=retry_on)


def _paths(work, unit):
    """The units of the subgraphs that this work calls, itself or through tasks."""
    for part in _flat(work.body):
        if isinstance(part, Call):
            yield f"{unit}/{part.name}@"
        elif isinstance(part, Work):
            yield from _paths(part, f"{unit}/{part.name}@")


def _flat(body):
    for part in body:
        yield from _flat(sum(part.chains, ())) if isinstance(part, Gather) else [part]


class Body:
    def __init__(self, work, setting, *, fragile=False, keyed=True):
        self.work, self.setting, self.keyed = work, setting, keyed
        self.fragile = fragile or setting.on_loop != setting.in_async_run
        self.parts = _reworded(work, setting.change)
        self.callees = {part.name: self._callee(part) for part in _flat(work.body)}

    def _callee(self, part):
        if isinstance(part, Call):
            return self.setting.compile(part.graph, self.setting)
        if not isinstance(part, Work):
            return None
        body = Body(part, self.setting)

        async def job(unit):  # all tasks have this name, so that only their arguments tell them apart
            return await body.run(unit)

        return task(as_function(job, self.setting.on_loop), name="job", retry_policy=retry_policy(part))

    async def run(self, unit, amount=None):
        ledger = WORLD.get().ledger
        ledger.began(unit, get_runtime().execution_info.idempotency_key if self.keyed else None)
        await self.moment(unit, "start")
        attempt = _Attempt(self, unit, amount)
        try:
            await attempt.chain(self.parts)
        except GraphInterrupt:
            if not self.work.catches:
                raise
            return [ledger.gave_up(unit)]
        if self.parts:
            await self.moment(unit, "end")
        gathered = [result for name in sorted(attempt.results) for result in attempt.results[name]]
        return [*gathered, ledger.finished(unit, fragile=self.fragile or self.is_left_behind())]

    def is_left_behind(self):
        """Whether the run may have gone on without this code, as it does when it cannot wait for it."""
        world, setting = WORLD.get(), self.setting
        return setting.in_async_run and (world.cancelled or (bool(world.failed) and not setting.on_loop))

    def moment(self, unit, place):
        return WORLD.get().moment(unit, place, on_loop=self.setting.on_loop, may_fail=self.setting.may_fail)


def _reworded(work, change):
    parts = [*work.body]
    asks = [place for place, part in enumerate(parts) if isinstance(part, Ask)]
    if change == "add" and asks:
        parts.insert(asks[0], Ask(f"{work.name}{ADDED}"))
    elif change == "reorder":
        for place, question in zip(asks, [parts[place] for place in reversed(asks)], strict=True):
            parts[place] = question
    return parts


class _Attempt:
    """One pass through a body."""

    def __init__(self, body, unit, amount):
        self.body, self.unit, self.amount = body, unit, amount
        self.on_loop = body.setting.on_loop
        self.ledger = WORLD.get().ledger
        self.results = {}  # by the part's name
        self.replies = []

    def unit_of(self, part):
        priced = isinstance(part, Work) and part.priced
        return f"{self.unit}/{part.name}@" + (f"${self.amount}" if priced else "")

    async def chain(self, parts, first=None):
        """`first` is the future of the first part, if that has been started."""
        for part in parts:
            if isinstance(part, Gather):
                await self.gather(part)
            elif isinstance(part, Ask):
                self.ask(part)
            else:
                results = await self.call(part, first)
                if not self.body.is_left_behind():
                    self.ledger.received(self.unit_of(part), results)
                self.results[part.name], first = results, None

    def ask(self, part):
        question = {"unit": self.unit_of(part), "drafts": sorted(self.replies)}
        if part.priced:
            question["amount"] = self.amount
        answer = interrupt(question)
        self.ledger.acted(question, answer, self.replies)
        if not part.name.endswith(ADDED):
            self.results[part.name] = [str(answer)]

    def start(self, part):
        return self.body.callees[part.name](self.unit_of(part))

    async def call(self, part, future):
        unit = self.unit_of(part)
        if isinstance(part, Work):
            future = future or self.start(part)
            return await future if self.on_loop else future.result()
        if isinstance(part, Model):
            from simulator.chat import model

            reply = (await self.invoke(model, unit)).content
            self.replies.append(reply)
            return [reply]
        log = (await self.invoke(self.body.callees[part.name], {"at": unit}))["log"]
        if not part.graph.memory:
            return log
        own = [result for result in log if is_within(unit_of(result), unit)]
        return [*own, f"{unit}/remembers {len(log) - len(own)}"] if own else []

    async def invoke(self, runnable, input):
        return await runnable.ainvoke(input) if self.on_loop else runnable.invoke(input)

    async def gather(self, gather):
        if self.on_loop:
            errors = await asyncio.gather(*map(self.chain, gather.chains), return_exceptions=gather.patient)
        elif gather.patient:
            with ThreadPoolExecutor() as pool:
                threads = [
                    pool.submit(contextvars.copy_context().run, at_once, self.chain(chain))
                    for chain in gather.chains
                ]
            errors = [thread.exception() for thread in threads]
        else:
            firsts = [self.start(chain[0]) for chain in gather.chains]
            errors = [await self.chain(*pair) for pair in zip(gather.chains, firsts, strict=True)]
        for error in filter(None, errors):
            raise error

"""Runs that keep checkpoints. Every contender commits each step before the next one."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import (
    AbstractAsyncContextManager,
    AsyncExitStack,
    asynccontextmanager,
    closing,
    contextmanager,
)
from typing import Any, TypedDict

from harness import Library, Row, Setup, Size, expect, postgres, thread, workload
from workloads.engine import counts_to, loop

DURABLE_PEERS = ("langgraph", "burr", "dbos")  # pydantic-graph stores nothing
SHORT_RUN = 3  # steps


class Report(TypedDict, total=False):
    amount: int
    risky: bool
    decision: str
    paid: bool


@contextmanager
def postgres_saver(lib: Library, url: str) -> Iterator[Any]:
    with lib("checkpoint.postgres").PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        yield saver


@workload(
    Row("a step with `InMemorySaver`", "µs", 20, per_item=True),
    size=Size(1000, "steps"),
    beside=("langgraph", "burr"),
)
def memory_step(lib: Library) -> Setup:
    # A new saver each time, or whoever does more jobs would collect garbage in a larger heap.
    builder, saver = loop(lib, lib.size), lib("checkpoint.memory").InMemorySaver
    yield lambda number: counts_to(lib.size, builder.compile(saver()))(number)


@workload(
    Row("a step on SQLite", "µs", 5, per_item=True),
    size=Size(200, "steps"),
    beside=("commit", *DURABLE_PEERS),
)
def sqlite_step(lib: Library) -> Setup:
    with lib.sqlite() as saver:
        yield counts_to(lib.size, loop(lib, lib.size).compile(saver), durability="sync")


@workload(
    Row("a step on PostgreSQL", "µs", 3, per_item=True),
    size=Size(200, "steps"),
    beside=("commit", *DURABLE_PEERS),
)
def postgres_step(lib: Library) -> Setup:
    with postgres() as url, postgres_saver(lib, url) as saver:
        yield counts_to(lib.size, loop(lib, lib.size).compile(saver), durability="sync")


@workload(
    Row("submit, pause and resume on SQLite", "ms", 4, per_item=True),
    size=Size(10, "threads"),
    beside=DURABLE_PEERS,
)
def approval(lib: Library) -> Setup:
    types = lib.types
    builder = lib.graph.StateGraph(Report).add_sequence(
        [
            ("review", lambda report: {"risky": report["amount"] > 5000}),
            ("ask", lambda report: {"decision": types.interrupt({"amount": report["amount"]})}),
            ("pay", lambda report: {"paid": report["decision"] == "approve"}),
        ]
    )
    with lib.sqlite() as saver:
        graph = builder.set_entry_point("review").compile(saver)

        def run(number: int) -> None:
            for config in (thread(f"{number}.{report}") for report in range(lib.size)):
                expect(len(graph.invoke({"amount": 8000}, config, durability="sync")["__interrupt__"]), 1)
                expect(graph.invoke(types.Command(resume="approve"), config, durability="sync")["paid"], True)

        yield run


def all_at_once(lib: Library, opened: AbstractAsyncContextManager[Callable[[str], Awaitable[int]]]) -> Setup:
    """`opened` gives a function that does a short run under a name, and returns its count."""

    async def job(number: int) -> None:
        counts = await asyncio.gather(*(run(f"{number}.{index}") for index in range(lib.size)))
        expect(counts, [SHORT_RUN] * lib.size)

    with closing(asyncio.new_event_loop()) as runner:
        stack = AsyncExitStack()
        try:
            run = runner.run_until_complete(stack.enter_async_context(opened))
            runner.run_until_complete(run("first"))  # the tables exist from here on
            before = lib.commits()
            yield lambda number: runner.run_until_complete(job(number))
            return [lib.commits() - before]
        finally:
            runner.run_until_complete(stack.aclose())


@workload(
    Row(f"{{size}} concurrent async runs of {SHORT_RUN} steps, one SQLite file", "ms"),
    Row("commits of those concurrent runs", "commits"),
    size=Size(1000, "runs"),
    beside=DURABLE_PEERS,
)
def concurrent_runs(lib: Library) -> Setup:
    @asynccontextmanager
    async def opened() -> AsyncIterator[Any]:
        async with lib("checkpoint.sqlite.aio").AsyncSqliteSaver.from_conn_string(str(lib.database)) as saver:
            graph = loop(lib, SHORT_RUN, is_async=True).compile(saver)

            async def run(name: str) -> int:
                return (await graph.ainvoke({"count": 0}, thread(name), durability="sync"))["count"]

            yield run

    return (yield from all_at_once(lib, opened()))


@workload(
    Row("latest state and newest ten snapshots of a {size}-step thread, SQLite", "ms"),
    size=Size(10_000, "steps", power=0, grow_from=1000),
)
def recent_history(lib: Library) -> Setup:
    steps = max(lib.size, 10)
    with lib.sqlite() as saver:
        graph = loop(lib, steps).compile(saver)
        graph.invoke({"count": 0}, thread(0))

        def read(_: int) -> None:
            expect(graph.get_state(thread(0)).values, {"count": steps})
            newest = graph.get_state_history(thread(0), limit=10)
            expect([snapshot.values["count"] for snapshot in newest], [*range(steps, steps - 10, -1)])

        yield read

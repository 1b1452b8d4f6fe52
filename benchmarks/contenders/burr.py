"""The workloads in Burr, with no tracker. A graph is built once, and a run is an application made from it."""

from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from itertools import pairwise
from typing import Any

from burr.core import ApplicationBuilder, GraphBuilder, State, action, when
from burr.core.parallelism import MapStates, RunnableGraph
from burr.core.persistence import InMemoryPersister, SQLitePersister
from harness import Job, Library, Setup, expect, postgres
from workloads.chats import plain, script
from workloads.engine import INNER_STEPS, awaiting, prints_cba
from workloads.savers import SHORT_RUN, all_at_once

# Burr leaves SQLite's rollback journal on. WAL is as durable, much faster, and what the others use.
WAL = "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL"

SMALL_PROGRAM = """
from burr.core import ApplicationBuilder, action

@action(reads=["text"], writes=["text"])
def shout(state):
    return state.update(text=state["text"].upper())

@action(reads=["text"], writes=["text"])
def flip(state):
    return state.update(text=state["text"][::-1])

builder = ApplicationBuilder().with_actions(shout, flip).with_transitions(("shout", "flip"))
print(builder.with_state(text="abc").with_entrypoint("shout").build().run(halt_after=["flip"])[2]["text"])
"""


@action(reads=["count"], writes=["count"])
def add(state: State) -> State:
    return state.update(count=state["count"] + 1)


@action(reads=["count"], writes=["count"])
async def async_add(state: State) -> State:
    return state.update(count=state["count"] + 1)


def loop(steps: int, step: Any = add) -> Any:
    """The last step is an action of its own, since a run halts at a name."""
    builder = GraphBuilder().with_actions(step=step, last=step)
    return builder.with_transitions(("step", "step", when(count__lt=steps - 1)), ("step", "last")).build()


def chain(**actions: Any) -> Any:
    return GraphBuilder().with_actions(**actions).with_transitions(*pairwise(actions)).build()


def application(graph: Any, persister: Any = None, **state: Any) -> Any:
    builder = (
        ApplicationBuilder().with_graph(graph).with_entrypoint(graph.actions[0].name).with_state(**state)
    )
    if persister:
        builder.with_state_persister(persister).with_identifiers(partition_key="benchmark")
    return builder


def finish(builder: Any) -> State:
    return builder.build().run(halt_after=["last"])[2]


def counts_to(steps: int, graph: Any, persister: Any = None) -> Job:
    return lambda _: expect(finish(application(graph, persister, count=0))["count"], steps)


@contextmanager
def sqlite(lib: Library) -> Iterator[Any]:
    with SQLitePersister.from_values(str(lib.database)) as persister:
        persister.connection.executescript(WAL)
        persister.initialize()
        yield persister


class Branches(MapStates):
    """Runs `branch` once for each of `counts`, and gathers the counts that they end with."""

    reads, writes = property(lambda self: []), property(lambda self: ["results"])

    def __init__(self, branch: Any, counts: list[int]) -> None:
        super().__init__()
        self.branch, self.counts = branch, counts

    def action(self, state: State, inputs: Any) -> Any:
        return self.branch

    def states(self, state: State, context: Any, inputs: Any) -> Iterator[State]:
        return (state.update(count=count) for count in self.counts)

    def reduce(self, state: State, states: Iterator[State]) -> State:
        return state.update(results=[each["count"] for each in states])


def start_up(lib: Library) -> Setup:
    yield prints_cba(lib, SMALL_PROGRAM)


def sync_step(lib: Library) -> Setup:
    yield counts_to(lib.size, loop(lib.size))


def async_step(lib: Library) -> Setup:
    graph = loop(lib.size, async_add)

    async def run(_: int) -> None:
        *_, state = await application(graph, count=0).build().arun(halt_after=["last"])
        expect(state["count"], lib.size)

    yield from awaiting(run)


def one_node(lib: Library) -> Setup:
    graph = chain(last=add)

    def run(_: int) -> None:
        for count in range(lib.size):
            expect(finish(application(graph, count=count))["count"], count + 1)

    yield run


def long_chain(lib: Library) -> Setup:
    def run(number: int) -> None:
        counts_to(lib.size, chain(**{f"node{index}": add for index in range(lib.size - 1)}, last=add))(number)

    yield run


def fan_out(lib: Library) -> Setup:
    @action(reads=["count"], writes=["count"])
    def double(state: State) -> State:
        return state.update(count=2 * state["count"])

    graph = chain(last=Branches(RunnableGraph.create(double), list(range(lib.size))))
    yield lambda _: expect(finish(application(graph))["results"], list(range(0, 2 * lib.size, 2)))


def subgraphs(lib: Library) -> Setup:
    graph = chain(last=Branches(RunnableGraph(loop(INNER_STEPS), "step", ["last"]), [0] * lib.size))
    yield lambda _: expect(
        finish(application(graph, InMemoryPersister()))["results"], [INNER_STEPS] * lib.size
    )


def nesting(lib: Library) -> Setup:
    def around(inner: Any) -> Any:
        @action(reads=["count"], writes=["count"])
        def descend(state: State) -> State:
            return state.update(count=finish(application(inner, count=state["count"]))["count"])

        return chain(step=add, last=descend)

    graph = chain(last=add)
    for _ in range(lib.size):
        graph = around(graph)
    yield counts_to(lib.size + 1, graph)


def memory_step(lib: Library) -> Setup:
    graph = loop(lib.size)
    yield lambda number: counts_to(lib.size, graph, InMemoryPersister())(number)


def sqlite_step(lib: Library) -> Setup:
    with sqlite(lib) as persister:
        yield counts_to(lib.size, loop(lib.size), persister)


def postgres_step(lib: Library) -> Setup:
    import psycopg2
    from burr.integrations.persisters.b_psycopg2 import PostgreSQLPersister

    with postgres() as url, PostgreSQLPersister(psycopg2.connect(url)) as persister:
        persister.initialize()
        yield counts_to(lib.size, loop(lib.size), persister)


def approval(lib: Library) -> Setup:
    @action(reads=["amount"], writes=["risky"])
    def review(state: State) -> State:
        return state.update(risky=state["amount"] > 5000)

    @action(reads=[], writes=["decision"])
    def ask(state: State, decision: str) -> State:
        return state.update(decision=decision)

    @action(reads=["decision"], writes=["paid"])
    def pay(state: State) -> State:
        return state.update(paid=state["decision"] == "approve")

    graph = chain(review=review, ask=ask, pay=pay)
    with sqlite(lib) as persister:

        def load(name: str) -> Any:
            builder = ApplicationBuilder().with_graph(graph).with_identifiers(app_id=name)
            builder.initialize_from(persister, True, {"amount": 8000}, "review")
            return builder.with_state_persister(persister).build()

        def run(number: int) -> None:
            for name in (f"{number}.{report}" for report in range(lib.size)):
                expect(load(name).run(halt_before=["ask"])[0].name, "ask")
                expect(load(name).run(halt_after=["pay"], inputs={"decision": "approve"})[2]["paid"], True)

        yield run


def concurrent_runs(lib: Library) -> Setup:
    from burr.integrations.persisters.b_aiosqlite import AsyncSQLitePersister

    graph = loop(SHORT_RUN, async_add)

    @asynccontextmanager
    async def opened() -> AsyncIterator[Any]:
        async def run(name: str) -> int:
            app = await application(graph, persister, count=0).with_identifiers(app_id=name).abuild()
            return (await app.arun(halt_after=["last"]))[2]["count"]

        async with await AsyncSQLitePersister.from_values(str(lib.database)) as persister:
            await persister.connection.executescript(WAL)
            await persister.initialize()
            yield run

    return (yield from all_at_once(lib, opened()))


def plain_chat(lib: Library) -> Setup:
    """The application stays in memory between turns, and a turn is one action, so one commit."""
    texts: list[str] = []

    @action(reads=["messages"], writes=["messages"])
    def reply(state: State, question: str) -> State:
        answer = texts[len(state["messages"]) + 1]
        return state.extend(messages=[plain("user", question), plain("assistant", answer)])

    graph = GraphBuilder().with_actions(reply).with_transitions(("reply", "reply")).build()
    with sqlite(lib) as persister:

        def run(number: int) -> None:
            texts[:] = script(number, lib.size)
            app = application(graph, persister, messages=[]).build()
            for question in texts[::2]:
                app.run(halt_after=["reply"], inputs={"question": question})
            expect([message["content"] for message in app.state["messages"]], texts)

        yield run
    return [lib.disk_bytes()]

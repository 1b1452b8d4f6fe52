"""A run shares its event loop, and keeps its context variables to itself."""

import asyncio
import contextvars
import threading
import time

from support.graphs import chain, logs, one_node

from rotonda.engine.drivers import aio
from rotonda.graph import END
from rotonda.types import Command


def test_a_stream_of_nodes_that_never_wait_shares_the_loop(monkeypatch):
    turns, steps = [], []
    monkeypatch.setattr(aio, "monotonic", lambda: len(steps) / 1000)

    async def step(state):
        steps.append(1)
        return {"value": len(turns)}

    async def again(state):
        return "__end__" if state["value"] else "work"

    async def main():
        asyncio.get_running_loop().call_soon(turns.append, 1)
        graph = one_node(step).add_conditional_edges("work", again).compile()
        return [event async for event in graph.astream({})]

    assert len(asyncio.run(main())) < 10


def test_a_context_variable_does_not_leak_to_the_next_node_or_the_caller():
    user = contextvars.ContextVar("user", default="caller")

    async def sets(state):
        user.set("node")
        await asyncio.sleep(0)
        return {"log": [user.get()]}

    async def reads(state):
        return {"log": [user.get()]}

    async def main():
        return await chain(sets=sets, reads=reads).compile().ainvoke({}), user.get()

    assert asyncio.run(main()) == ({"log": ["node", "caller"]}, "caller")
    assert (
        chain(sets=lambda _: user.set("node") and None, reads=lambda _: {"value": user.get()})
        .compile()
        .invoke({})["value"]
        == "caller"
    )


def test_plain_functions_run_off_the_event_loop():
    threads = []
    builder = chain(a=lambda _: threads.append(threading.get_ident()))
    builder.add_conditional_edges("a", lambda _: threads.append(threading.get_ident()) or END)
    asyncio.run(builder.compile().ainvoke({}))
    assert len(threads) == 2
    assert threading.get_ident() not in threads


def test_a_loop_of_async_nodes_that_never_wait_lets_others_run():
    async def main():
        other = asyncio.create_task(asyncio.sleep(0))

        async def spin(state):
            return Command(goto=END if other.done() else "work")

        await one_node(spin).compile().ainvoke({}, {"recursion_limit": 10**6})
        return other.done()

    assert asyncio.run(main())


def test_a_cancellation_waits_for_the_database(saver, monkeypatch):
    inside, ended = threading.Event(), []

    def slow_listing(**query):
        inside.set()
        time.sleep(0.1)
        ended.append(True)
        return []

    async def main():
        running = asyncio.create_task(one_node(logs("a")).compile(saver).arecover())
        await asyncio.to_thread(inside.wait, 20)
        running.cancel()
        await asyncio.wait([running])
        assert ended

    monkeypatch.setattr(saver, "threads", slow_listing)
    asyncio.run(main())

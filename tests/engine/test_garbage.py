import asyncio
import gc
from collections import Counter
from typing import TypedDict

import pytest

from rotonda.checkpoint.memory import InMemorySaver
from rotonda.graph import StateGraph


class State(TypedDict):
    n: int


async def count(state):
    return {"n": state["n"] + 1}


def line(*nodes):
    return StateGraph(State).add_sequence([*zip("abc", nodes, strict=False)]).set_entry_point("a")


@pytest.mark.parametrize("saver", [lambda: None, InMemorySaver], ids=["no saver", "saver"])
@pytest.mark.parametrize("nested", [False, True], ids=["flat", "nested"])
def test_a_streamed_run_leaves_nothing_for_the_garbage_collector(saver, nested):
    graph = line(count, line(count).compile() if nested else count).compile(saver())

    async def stream(thread):
        config = {"configurable": {"thread_id": thread}}
        events = graph.astream({"n": 0}, config, stream_mode=["updates", "values"], subgraphs=nested)
        assert [event async for event in events][-1][-1] == {"n": 2}

    async def garbage():
        await stream("first")  # which imports and caches
        gc.collect()
        gc.set_debug(gc.DEBUG_SAVEALL)
        try:
            await stream("second")
            gc.collect()
            return Counter(type(each).__name__ for each in gc.garbage)
        finally:
            gc.set_debug(0)
            gc.garbage.clear()

    assert asyncio.run(garbage()) == {}

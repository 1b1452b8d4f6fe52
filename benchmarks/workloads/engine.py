"""The engine by itself."""

import asyncio
import compileall
import operator
import resource
import subprocess
import sys
from pathlib import Path
from typing import Annotated, Any, TypedDict

from harness import Library, Row, expect, thread, timed, workload


class Count(TypedDict):
    count: int


class Gathered(TypedDict, total=False):
    results: Annotated[list[int], operator.add]


def step(state: Count) -> dict[str, int]:
    return {"count": state["count"] + 1}


def loop(lib: Library, steps: int, *, is_async: bool = False) -> Any:
    def route(state: Count) -> str:
        return "step" if state["count"] < steps else "__end__"

    async def async_step(state: Count) -> dict[str, int]:
        return {"count": state["count"] + 1}

    async def async_route(state: Count) -> str:
        return "step" if state["count"] < steps else "__end__"

    builder = lib.graph.StateGraph(Count).add_node("step", async_step if is_async else step)
    return builder.set_entry_point("step").add_conditional_edges("step", async_route if is_async else route)


def per_step(graph: Any, steps: int, **options: Any) -> list[float]:
    def run(number: int) -> None:
        expect(graph.invoke({"count": 0}, thread(number), **options), {"count": steps})

    return [timed(run) / steps]


def per_async_step(graph: Any, steps: int) -> list[float]:
    runner = asyncio.new_event_loop()

    def run(number: int) -> None:
        expect(runner.run_until_complete(graph.ainvoke({"count": 0}, thread(number))), {"count": steps})

    return [timed(run) / steps]


SMALL_PROGRAM = """
from typing import TypedDict
from {name}.graph import END, START, StateGraph

class State(TypedDict):
    text: str

builder = StateGraph(State)
builder.add_node("shout", lambda state: {{"text": state["text"].upper()}})
builder.add_node("flip", lambda state: {{"text": state["text"][::-1]}})
builder.add_edge(START, "shout").add_edge("shout", "flip").add_edge("flip", END)
assert builder.compile().invoke({{"text": "abc"}}) == {{"text": "CBA"}}
"""


@workload(Row("start Python, import, build and run a small graph", "ms", 10))
def start_up(lib: Library) -> list[float]:
    compileall.compile_dir(
        Path(lib.graph.__file__).parents[1], quiet=1
    )  # as an install does, but no editable one
    command = [sys.executable, "-c", SMALL_PROGRAM.format(name=lib.name)]
    return [timed(lambda _: subprocess.run(command, check=True))]


@workload(Row("one step of a loop", "µs", 30))
def sync_step(lib: Library) -> list[float]:
    steps = 1000 * lib.scale
    return per_step(loop(lib, steps).compile(), steps)


@workload(Row("one step of a loop, `async def` under `ainvoke`", "µs", 30))
def async_step(lib: Library) -> list[float]:
    steps = 1000 * lib.scale
    return per_async_step(loop(lib, steps, is_async=True).compile(), steps)


@workload(Row("one step of a loop, plain `def` under `ainvoke`", "µs"))
def threaded_step(lib: Library) -> list[float]:
    steps = 500 * lib.scale
    return per_async_step(loop(lib, steps).compile(), steps)


@workload(Row("`invoke` of a one-node graph", "µs", 20))
def one_node(lib: Library) -> list[float]:
    graph, calls = lib.graph.StateGraph(Count).add_node(step).set_entry_point("step").compile(), 500

    def run(_: int) -> None:
        for count in range(calls):
            expect(graph.invoke({"count": count}), {"count": count + 1})

    return [timed(run) / calls]


@workload(Row("build and run a chain of 500 nodes", "ms", 30))
def long_chain(lib: Library) -> list[float]:
    length, graph = 500 * lib.scale, lib.graph

    def run(number: int) -> None:
        builder, previous = graph.StateGraph(Count), graph.START
        for index in range(length):
            builder.add_node(f"node{index}", step).add_edge(previous, f"node{index}")
            previous = f"node{index}"
        expect(builder.compile().invoke({"count": 0}, thread(number)), {"count": length})

    return [timed(run)]


@workload(Row("1,000 `Send`s", "ms", 10))
def fan_out(lib: Library) -> list[float]:
    width, send = 1000 * lib.scale, lib.types.Send
    builder = lib.graph.StateGraph(Gathered).add_node("double", lambda number: {"results": [2 * number]})
    graph = builder.set_conditional_entry_point(lambda _: [send("double", n) for n in range(width)]).compile()
    return [timed(lambda _: expect(graph.invoke({}), {"results": list(range(0, 2 * width, 2))}))]


@workload(Row("100 parallel subgraphs of 12 steps, `InMemorySaver`", "ms", 10))
def subgraphs(lib: Library) -> list[float]:
    width, send, inner = 100 * lib.scale, lib.types.Send, loop(lib, 12).compile()
    builder = lib.graph.StateGraph(Gathered).add_node(
        "work", lambda job: {"results": [inner.invoke(job)["count"]]}
    )
    builder.set_conditional_entry_point(lambda _: [send("work", {"count": 0}) for _ in range(width)])
    graph = builder.compile(lib("checkpoint.memory").InMemorySaver())
    return [timed(lambda number: expect(graph.invoke({}, thread(number)), {"results": [12] * width}), 5)]


@workload(Row("peak memory gained between step 10,000 and step 1,000,000, no checkpointer", "kB"))
def flat_memory(lib: Library) -> list[float]:
    if lib.name != "rotonda":
        return [0]  # a million steps take the peer minutes

    def peak_after(steps: int) -> int:
        expect(loop(lib, steps).compile().invoke({"count": 0}, thread(0)), {"count": steps})
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024)

    before = peak_after(10_000)
    return [peak_after(1_000_000) - before]

"""The engine by itself."""

import asyncio
import compileall
import operator
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, TypedDict

from harness import Job, Library, Row, Setup, Size, expect, peak_memory, thread, workload

GRAPH_PEERS = ("langgraph", "burr", "pydantic_graph")  # DBOS runs nothing without a database
INNER_STEPS = 12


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


def counts_to(steps: int, graph: Any, **options: Any) -> Job:
    return lambda number: expect(graph.invoke({"count": 0}, thread(number), **options), {"count": steps})


def awaiting(job: Job) -> Setup:
    """An async job, on one event loop."""
    with closing(asyncio.new_event_loop()) as runner:
        yield lambda number: runner.run_until_complete(job(number))


def counts_async_to(steps: int, graph: Any) -> Setup:
    async def run(number: int) -> None:
        expect(await graph.ainvoke({"count": 0}, thread(number)), {"count": steps})

    return awaiting(run)


def prints_cba(lib: Library, program: str) -> Job:
    command = [sys.executable, "-c", program]
    return lambda _: expect(subprocess.check_output(command, cwd=lib.folder, text=True), "CBA\n")


SMALL_PROGRAM = """
from typing import TypedDict
from {name}.graph import END, START, StateGraph

class State(TypedDict):
    text: str

builder = StateGraph(State)
builder.add_node("shout", lambda state: {{"text": state["text"].upper()}})
builder.add_node("flip", lambda state: {{"text": state["text"][::-1]}})
builder.add_edge(START, "shout").add_edge("shout", "flip").add_edge("flip", END)
print(builder.compile().invoke({{"text": "abc"}})["text"])
"""


@workload(
    Row("start Python, import, build and run a small graph", "ms", 25),
    beside=(*GRAPH_PEERS, "dbos", "python"),
)
def start_up(lib: Library) -> Setup:
    # An install compiles the package, but an editable one does not.
    compileall.compile_dir(Path(lib.graph.__file__).parents[1], quiet=1)
    yield prints_cba(lib, SMALL_PROGRAM.format(name=lib.name))


@workload(
    Row("one step of a loop", "µs", 50, per_item=True),
    size=Size(1000, "steps"),
    beside=(*GRAPH_PEERS, "python"),
)
def sync_step(lib: Library) -> Setup:
    yield counts_to(lib.size, loop(lib, lib.size).compile())


@workload(
    Row("one step of a loop, `async def` under `ainvoke`", "µs", 40, per_item=True),
    size=Size(1000, "steps"),
    beside=(*GRAPH_PEERS, "python"),
)
def async_step(lib: Library) -> Setup:
    yield from counts_async_to(lib.size, loop(lib, lib.size, is_async=True).compile())


@workload(
    Row("one step of a loop, plain `def` under `ainvoke`", "µs", per_item=True),
    size=Size(500, "steps"),
    beside=("langgraph", "python"),  # the other peers would block the event loop
)
def threaded_step(lib: Library) -> Setup:
    yield from counts_async_to(lib.size, loop(lib, lib.size).compile())


@workload(
    Row("`invoke` of a one-node graph", "µs", 30, per_item=True), size=Size(100, "runs"), beside=GRAPH_PEERS
)
def one_node(lib: Library) -> Setup:
    graph = lib.graph.StateGraph(Count).add_node(step).set_entry_point("step").compile()

    def run(_: int) -> None:
        for count in range(lib.size):
            expect(graph.invoke({"count": count}), {"count": count + 1})

    yield run


@workload(Row("build and run a chain of {size} nodes", "ms", 40), size=Size(500, "nodes"), beside=GRAPH_PEERS)
def long_chain(lib: Library) -> Setup:
    graph = lib.graph

    def run(number: int) -> None:
        builder, previous = graph.StateGraph(Count), graph.START
        for index in range(lib.size):
            builder.add_node(f"node{index}", step).add_edge(previous, f"node{index}")
            previous = f"node{index}"
        counts_to(lib.size, builder.compile())(number)

    yield run


@workload(Row("{size} `Send`s", "ms", 40), size=Size(1000, "branches"), beside=GRAPH_PEERS)
def fan_out(lib: Library) -> Setup:
    width, send = lib.size, lib.types.Send
    builder = lib.graph.StateGraph(Gathered).add_node("double", lambda number: {"results": [2 * number]})
    graph = builder.set_conditional_entry_point(lambda _: [send("double", n) for n in range(width)]).compile()
    yield lambda _: expect(graph.invoke({}), {"results": list(range(0, 2 * width, 2))})


@workload(
    Row(f"{{size}} parallel subgraphs of {INNER_STEPS} steps, `InMemorySaver`", "ms", 15),
    size=Size(100, "subgraphs"),
    beside=("langgraph", "burr"),
)
def subgraphs(lib: Library) -> Setup:
    send, inner, saver = (
        lib.types.Send,
        loop(lib, INNER_STEPS).compile(),
        lib("checkpoint.memory").InMemorySaver,
    )
    builder = lib.graph.StateGraph(Gathered).add_node(
        "work", lambda job: {"results": [inner.invoke(job)["count"]]}
    )
    builder.set_conditional_entry_point(lambda _: [send("work", {"count": 0}) for _ in range(lib.size)])
    wanted = {"results": [INNER_STEPS] * lib.size}
    yield lambda number: expect(builder.compile(saver()).invoke({}, thread(number)), wanted)


@workload(Row("subgraphs nested {size} deep", "ms"), size=Size(10, "levels"), beside=GRAPH_PEERS)
def nesting(lib: Library) -> Setup:
    graph = lib.graph.StateGraph(Count).add_node(step).set_entry_point("step").compile()
    for _ in range(lib.size):
        builder = lib.graph.StateGraph(Count).add_sequence([("step", step), ("inner", graph)])
        graph = builder.set_entry_point("step").compile()
    yield counts_to(lib.size + 1, graph)


@workload(Row("peak memory gained between step 10,000 and step 1,000,000, no checkpointer", "kB"), beside=())
def flat_memory(lib: Library) -> list[float]:
    def peak_after(steps: int) -> int:
        counts_to(steps, loop(lib, steps).compile())(0)
        return peak_memory()

    before = peak_after(10_000)
    return [peak_after(1_000_000) - before]
